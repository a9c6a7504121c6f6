"""The compressor's estimate against synthesis, on a core that no price was fitted to."""

import pytest

from hw_flow.ccsds123 import Params
from hw_flow.eda import nextpnr, yosys
from hw_flow.flow.cores import make_core
from hw_flow.flow.designs import Design
from hw_flow.gateware import Compressor
from hw_flow.targets import FAMILIES, PARTS, Resources

SMALL = Params(nx=700, nz=7, dynamic_range=11, signed=False, prediction_bands=1)


def estimated(core):
    return sum(core.estimate().values(), Resources())


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "PolarFire")) for name in FAMILIES],
)
def test_a_small_compressor_synthesises_to_what_was_estimated(name):
    core = Compressor(SMALL, 100, FAMILIES[name]).core
    estimate, found = estimated(core), yosys.synthesise(core.rtl, core.family).resources
    assert estimate.lut == pytest.approx(found.lut, rel=0.1)
    assert (estimate.bram_kbit, estimate.dsp) == (found.bram_kbit, found.dsp)
    larger = Compressor(SMALL.replace(prediction_bands=3), 100, core.family).core
    assert estimated(larger).lut != pytest.approx(found.lut, rel=0.1)


@pytest.mark.parametrize("part", ["ecp5-evn", pytest.param("xczu3eg", marks=pytest.mark.slow)])
def test_the_estimate_counts_the_voters_that_correction_adds(part):
    samples = {"nz": 5, "dynamic_range": 10, "signed": False, "prediction_bands": 1}
    design = Design.from_dict({"width": 128, "protection": "correct", "compressor": samples})
    core = make_core(design, part)
    found = yosys.synthesise(core.rtl(), core.family).resources
    assert core.estimated_row().lut == pytest.approx(found.lut, rel=0.1)
    assert core.estimate()["voters"].lut > found.lut / 10


def test_a_faster_family_is_scheduled_in_fewer_stages_and_a_long_line_takes_its_ultra_ram():
    wide = SMALL.replace(nx=8192, dynamic_range=16)
    slow, fast = (Compressor(wide, 150, PARTS[name].family).core for name in ("ulx3s", "xczu7ev"))
    assert fast.schedule.stages < slow.schedule.stages
    assert fast.schedule.limit_mhz > slow.schedule.limit_mhz
    assert (estimated(slow).uram_kbit, estimated(fast).uram_kbit) == (0, 4 * 288)


@pytest.mark.slow
def test_a_certus_nx_route_has_the_cells_of_synthesis():
    part = PARTS["lfd2nx-40"]
    netlist = yosys.synthesise(Compressor(SMALL, 100, part.family).core.rtl, part.family)
    routed = nextpnr.place_and_route(netlist, part, 100)
    assert routed.fmax_mhz > 100
    assert routed.resources.lut == pytest.approx(netlist.resources.lut, rel=0.02)
    assert routed.resources.bram_kbit == netlist.resources.bram_kbit
    assert routed.bitstream is None  # test_build.py packs one, with pins
