# amaranth: UnusedElaboratable=no
"""Our own mapping rules for Lattice's cells, proved against the Verilog that went in."""

import json

import numpy as np
import pytest
from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.eda.yosys import run_script, synthesise, to_rtl
from hw_flow.errors import ToolError
from hw_flow.streams import Rom
from hw_flow.targets import find_family


class Sums(wiring.Component):
    a: In(9)
    b: In(9)
    c: In(3)
    y: Out(200)

    def elaborate(self, platform):
        m, a, b, c = Module(), self.a, self.b, self.c
        results = [a[:n] + b[-n:] for n in (4, 5, 8)]
        results += [a[:n] - (b[:n] ^ c[0].replicate(n)) for n in (4, 7)]
        results += [Mux(c[1], a, 0) + Mux(c[2], b, 0), a + Mux(c[0], b, b[::-1]), a + 1, 77 - b]
        results += [a < b, a[:6] >= b[:6], a[1:] > 99, (a[2:] - b[:7])[-1], a[1:] + b[1:] + c[0]]
        results += [(a ^ c[1].replicate(9)) + (b ^ c[2].replicate(9)), (a[::-1] + b)[3:8]]
        for number, words in enumerate((20, 64)):
            contents = np.random.default_rng(0).integers(0, 8, words).tolist()
            m.submodules[f"table{number}"] = rom = Rom(contents, 3, block=False)
            address = Signal(6, reset_less=True)
            m.d.comb += address.eq(a[:6] if words == 64 else Mux(a[4], Cat(a[:2], 0, 0, 1), a[:4]))
            m.d.comb += rom.read.addr.eq(address)
            results.append(rom.read.data)
        m.d.comb += self.y.eq(Cat(results))
        return m


def prove(rtl, netlist, family, folder):
    """An open carry input may have any value."""
    (folder / "design.v").write_bytes(rtl.verilog.read_bytes())
    (folder / "netlist.json").write_text(json.dumps(netlist))
    script = [
        "read_json netlist.json",
        "delete =$paramod*",
        family.cell_models.read_logic,
        "hierarchy -top sums",
        "setundef -anyseq sums",
        "proc; flatten -wb; async2sync; rename sums mapped; design -stash mapped",
        "read_verilog -sv design.v; proc; flatten; memory; hierarchy -top sums",
        "design -copy-from mapped mapped",
        "miter -equiv -flatten sums mapped both",
        "sat -verify -seq 2 -prove-skip 1 -prove trigger 0 both",
    ]
    run_script(script, folder)


@pytest.mark.parametrize("name", ["ECP5", "Certus-NX"])
def test_repacked_chains_and_tables_compute_what_the_verilog_does(name, tmp_path):
    family = find_family(name)
    rtl = to_rtl(Sums(), "sums", family=family)
    netlist = json.loads(synthesise(rtl, family).json.read_bytes())
    prove(rtl, netlist, family, tmp_path)

    cells = netlist["modules"]["sums"]["cells"].values()
    first = next(cell for cell in cells if cell["connections"].get("CIN") == ["x"])
    first["parameters"]["INIT0"] = {"ECP5": "1" * 16, "Certus-NX": "0xFFFF"}[name]
    with pytest.raises(ToolError, match="proof did fail"):
        prove(rtl, netlist, family, tmp_path)


def test_lut_contents_that_look_like_bits_stay_hexadecimal_text_on_certus_nx():
    """Yosys and nextpnr would read "0x1000" in a netlist as six bits, of which one is undefined."""
    family = find_family("Certus-NX")
    netlist = json.loads(
        synthesise(to_rtl(Sums(), "sums", family=family), family).json.read_bytes()
    )
    cells = netlist["modules"]["sums"]["cells"].values()
    texts = [text for cell in cells for text in cell["parameters"].values() if text[:2] == "0x"]
    ambiguous = [text for text in texts if set(text) <= set("01x ")]
    assert ambiguous
    assert all(text.endswith(" ") for text in ambiguous)


class AddOrSubtract(wiring.Component):
    a: In(4)
    b: In(4)
    inverts: In(1)
    y: Out(5)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.y.eq(self.a + (self.b ^ self.inverts.replicate(4)))
        return m


@pytest.mark.parametrize("name", ["ECP5", "Certus-NX"])
def test_a_sum_of_five_bits_takes_six_luts_with_its_inverters(name):
    family = find_family(name)
    assert synthesise(to_rtl(AddOrSubtract(), "sum", family=family), family).resources.lut == 6
