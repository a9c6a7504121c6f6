"""Synthesised netlists in simulation, with our models of the multiplier and the block RAM."""

import re

import numpy as np
import pytest
from amaranth import Cat, Module, ResetSignal, Signal
from amaranth.lib.memory import Memory

from hw_flow.eda import beats, netlists
from hw_flow.eda.verilator import simulate
from hw_flow.eda.yosys import to_rtl
from hw_flow.flow.cores import make_core
from hw_flow.flow.verify import verify
from hw_flow.streams import AxiStreamTop, Block


def test_the_netlist_of_lossless_passes_with_its_multipliers_and_block_rams_in_place():
    verilog = netlists.synthesised(make_core("lossless").rtl()).verilog.read_text()
    cells = re.findall(r"^  (MULT18X18D|DP16KD) ", verilog, re.MULTILINE)
    assert (cells.count("MULT18X18D"), cells.count("DP16KD")) == (6, 10)
    result = verify("lossless", lines=6, stall_percent=20, netlist=True)
    assert (result.mismatches, result.basis) == (0, "simulated netlist")
    assert result.compared > 30_000


class EveryShape(Block):
    """Block RAMs of each width, with contents, and products of each signedness."""

    SHAPES = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))

    def __init__(self):
        super().__init__(64, 70 + 2 * 36)

    def elaborate(self, platform):
        m, word, random = Module(), Signal(64), np.random.default_rng(0)
        m.d.sync += [word.eq(self.i.payload), self.o.valid.eq(self.i.valid)]
        outputs = [word[:18] * word[18:36], word[:18].as_signed() * word[18:36].as_signed()]
        writes = self.o.valid & ~ResetSignal()  # until a reset, `valid` is random
        for depth, bits in self.SHAPES:
            contents = random.integers(1 << bits, size=depth).tolist()
            memory = Memory(shape=bits, depth=depth, init=contents)
            m.submodules += memory
            write, read = memory.write_port(), memory.read_port()
            m.d.comb += [write.addr.eq(word[36:]), write.data.eq(word), write.en.eq(writes)]
            m.d.comb += read.addr.eq(self.i.payload[50:])
            outputs.append(read.data)
        m.d.comb += [self.o.payload.eq(Cat(outputs)), self.i.ready.eq(1)]
        return m


@pytest.mark.slow
def test_the_models_agree_with_the_rtl_in_every_mode_and_a_wrong_model_would_show(tmp_path):
    rtl = to_rtl(AxiStreamTop(EveryShape()), "shapes")
    words = beats.pack(np.random.default_rng(1).integers(1 << 63, size=30_000) * 2, 64)
    netlist = netlists.synthesised(rtl)
    text = netlist.verilog.read_text()
    assert set(re.findall(r"DATA_WIDTH_A\(32'd(\d+)", text)) == {"1", "2", "4", "9", "18", "36"}

    def output(design):
        return simulate(design, words, len(words)).output[:, :17]

    np.testing.assert_array_equal(output(netlist), output(rtl))
    (tmp_path / "wrong.v").write_text(text.replace("SIGNEDB & B17", "1'b0"))
    assert (output(type(rtl)(rtl.top, tmp_path / "wrong.v")) != output(rtl)).any()
