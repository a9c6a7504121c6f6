# amaranth: UnusedElaboratable=no
"""What each level of protection costs, in synthesis.

python benchmarks/protection.py lossless camera --levels none detect correct

No design has the level "none". It is "detect" with every check cut out, so that synthesis removes
whatever only a check needs, and merges the copies that vote.
"""

import argparse
import re
from contextlib import ExitStack
from itertools import product
from unittest.mock import patch

from amaranth import Module
from upsets import design_of

from hw_flow.eda.rtl import Rtl
from hw_flow.eda.yosys import synthesise, to_rtl
from hw_flow.flow.cores import make_core
from hw_flow.flow.cores.compressor import CompressorCore
from hw_flow.flow.cores.payload import PayloadCore
from hw_flow.gateware.downlink.monitors import Entry
from hw_flow.gateware.front_end.aligner.ledger import AlignedLineCheck
from hw_flow.gateware.payload.frame_gate import FrameGate
from hw_flow.gateware.payload.top import PayloadTop
from hw_flow.gateware.protection.line_check import LineCheck
from hw_flow.hls import Core
from hw_flow.hls.lowering import lower
from hw_flow.hls.scheduling import schedule
from hw_flow.streams import link
from hw_flow.targets import Resources

# The registers and wires through which the checks have their effect.
FINDINGS = (
    *("fault", "finds_upset", "is_upset", "is_damaged", "is_lost", "has_changed", "corrects"),
    *("spoils", "spoils_packet", "aborts", "checksum", "descriptor_parity", "parity", "injects"),
)


def as_wire(block: Entry | FrameGate, platform: object) -> Module:
    link(m := Module(), block.i, block.o)
    if isinstance(block, FrameGate):
        m.d.sync += block.resets.eq(0)
        m.d.comb += block.idle.eq(1)
    return m


def as_nothing(check: LineCheck | AlignedLineCheck, platform: object) -> Module:
    m = Module()
    m.d.comb += [getattr(check, tap).room.eq(1) for tap in ("sent", "seen") if hasattr(check, tap)]
    return m


def bare_compressor(core: CompressorCore) -> Rtl:
    """Without the guard, nothing reads the kernel's checks."""
    guarded = core.compressor.core
    bare = Core(guarded.kernel, guarded.clock_mhz, guarded.family)
    bare.schedule = schedule(lower(bare.graph, checks_tables=False), bare.clock_mhz, bare.family)
    return bare.rtl


def bare_payload(core: PayloadCore) -> Rtl:
    stand_ins = {Entry: as_wire, FrameGate: as_wire, LineCheck: as_nothing}
    with ExitStack() as stack:
        for block, stand_in in (stand_ins | {AlignedLineCheck: as_nothing}).items():
            stack.enter_context(patch.object(block, "elaborate", stand_in))
        circuit = PayloadTop(core.blueprint, core.downlink.block(), core.registers)
        text = to_rtl(circuit, core.top, family=core.family).verilog.read_text()
    guarded = core.rtl().verilog.read_text()
    for name in FINDINGS:
        driver = re.compile(rf"(?m)^( +(assign )?{name} <?= )[^;]*;")
        assert driver.search(guarded), f"no signal is called {name}"
        text = driver.sub(r"\g<1>0;", text)
    return Rtl.of(core.top, re.sub(r"\(\* syn_preserve.*?\*\)", "", text).encode())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("designs", nargs="+")
    parser.add_argument("--levels", nargs="+", default=["none", "detect", "correct"])
    options = parser.parse_args()
    for name, level in product(options.designs, options.levels):
        core = make_core(design_of(name, "detect" if level == "none" else level))
        if level == "none":
            rtl = (bare_payload if isinstance(core, PayloadCore) else bare_compressor)(core)
        else:
            rtl = core.rtl()
            print(name, level, "estimated:", sum(core.estimate().values(), Resources()))
        print(name, level, "synthesised:", synthesise(rtl, core.family).resources, flush=True)


if __name__ == "__main__":
    main()
