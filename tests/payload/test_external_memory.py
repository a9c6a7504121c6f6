"""Payloads with external memory: staggered bands, and the raw delay."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hw_flow.downlink import decode
from hw_flow.eda.verilator import Stalls
from hw_flow.errors import InputError
from hw_flow.flow.build import build
from hw_flow.flow.compress import compress
from hw_flow.flow.cores import make_core
from hw_flow.flow.estimate import estimate
from hw_flow.flow.verify import verify
from hw_flow.gateware.payload.driver import Driver
from hw_flow.scenes import write_mask, write_scene
from hw_flow.scenes.alignment import staggered

OFFSETS = (3, 0, 200, 41)
UNKNOWN = 1 << 24


@pytest.fixture(autouse=True)
def in_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def staggering(four_band_design):
    def make(offsets=OFFSETS, **tables):
        sensor = {"order": "bil", "line_offsets": offsets} | tables.pop("sensor", {})
        return four_band_design(**{"sensor": sensor, "memory": {"raw_delay": True}} | tables)

    return make


@pytest.fixture(scope="module")
def core(staggering):
    return make_core(staggering())


def test_staggered_bands_reach_the_ground_aligned_as_compress_sends_them(core):
    ground = core.example(20, 460)
    write_scene(staggered(ground, OFFSETS), "raw.tif")
    options = {"cloud_error": 0, "lines": 260, "stall_percent": 30, "output": "up.ccsds"}
    assert verify(core.design, "raw.tif", **options).mismatches == 0
    compress("raw.tif", "down.ccsds", design=core.design)
    got, wanted = (decode(Path(name).read_bytes()) for name in ("up.ccsds", "down.ccsds"))
    np.testing.assert_array_equal(got.cube, wanted.cube)
    np.testing.assert_array_equal(got.mask, wanted.mask)
    np.testing.assert_array_equal(got.cube[:, 200:260], ground.cube[:, 200:260])
    assert np.count_nonzero(got.cube) == 4 * 260 * 20
    np.testing.assert_array_equal(got.mask[210:250], core.finder.mask(ground)[210:250])
    assert got.mask[210:250].any()


def test_the_offsets_and_the_memorys_place_are_registers(core, staggering):
    offsets = (0, 9, 2, 255)
    trial = make_core(staggering(offsets)).trial(core.example(20, 30), 30)
    changes = {f"line_offset{z}": offset for z, offset in enumerate(offsets)} | {"memory_page": 77}
    with core.bench() as bench:
        seen = replace(trial, settings=[*trial.settings, changes]).run(bench, core.registers)
        written = bench.set_memory(range(1))
    assert seen.packets == trial.expected.packets
    size = 1000 * core.estimated_row().external_memory.kilobytes
    assert 77 * 4096 <= written.start < written.stop <= 77 * 4096 + size


def test_a_very_slow_memory_only_stalls_the_input(core):
    trial = core.trial(core.example(20, 210), 210)
    with core.bench() as bench:
        host = Driver(bench, core.registers)
        bench.set_memory(range(2 * host["watchdog_clocks"]), stall_percent=50)
        assert trial.run(bench, core.registers).packets == trial.expected.packets
        assert not any(host[flag] for flag in core.registers.flags if flag.startswith("status"))


@pytest.mark.parametrize("burst", [150, 151, 152, 333, 334])
@pytest.mark.parametrize("way", ["failing_write", "failing_read"])
def test_a_bus_error_costs_a_segment_and_sets_a_flag(core, way, burst):
    trial = core.trial(core.example(20, 230), 230, {"cloud_error": 0})
    with core.bench(Stalls(10, 10)) as bench:
        host = Driver(bench, core.registers)
        host.update(trial.settings[-1] | {"interrupt.bus_error": 1})
        bench.set_memory(range(50), 10, **{way: burst})
        frames = [bench.stream(trial.beats, trial.marks, UNKNOWN).data.tobytes() for _ in range(2)]
        assert (host["status.bus_error"], host["status.overflow"], bench.irq) == (1, 0, True)
    damaged, whole, wanted = map(decode, [*frames, trial.expected.data.tobytes()])
    (lost,) = damaged.lost
    assert len(lost) <= 16 + 1  # a burst of the raw delay may reach into the next segment
    kept = np.setdiff1d(range(430), lost)
    np.testing.assert_array_equal(damaged.cube[:, kept], wanted.cube[:, kept])
    np.testing.assert_array_equal(whole.cube, wanted.cube)
    np.testing.assert_array_equal(whole.mask, wanted.mask)


def test_a_mask_from_outside_moves_with_the_first_band(staggering):
    design = staggering((3, 0, 7, 5), screen=None, memory={}, sensor={"order": "bip"})
    scene, mask = make_core(design).example(20, 30), np.random.default_rng(0).random((30, 20)) < 0.4
    write_scene(scene, "raw.tif")
    write_mask(mask, scene, "mask.tif")
    assert not verify(design, "raw.tif", mask="mask.tif", output="up.ccsds").mismatches
    compress("raw.tif", "down.ccsds", design=design, mask="mask.tif", cloud_error=15)
    got, wanted = (decode(Path(name).read_bytes()) for name in ("up.ccsds", "down.ccsds"))
    np.testing.assert_array_equal(got.mask[4:34], mask)
    np.testing.assert_array_equal(got.cube, wanted.cube)


def test_the_stated_rate_is_the_simulated_one(core):
    cycles = []
    for lines in (240, 400):
        with core.bench() as bench:
            cycles.append(
                core.trial(core.example(20, lines), lines).run(bench, core.registers).cycles
            )
    assert 0.8 < (cycles[1] - cycles[0]) / (160 * core.clocks_per_line) < 1.01


def test_a_memory_that_is_too_slow_for_the_sensor_is_named_and_refused(staggering):
    sensor = {"lines_per_second": 20_000}
    (row,) = estimate(staggering(sensor=sensor)).rows
    needed = row.external_memory.megabytes_per_second
    assert row.line_rate_margin > 0
    assert 1 <= needed / (4 * 20_000 * 80 * 14 / 8e6) < 1.5  # twice written, and twice read
    slow = staggering(sensor=sensor, memory={"raw_delay": True, "megabytes_per_second": needed / 2})
    assert estimate(slow).rows[0].line_rate_margin == pytest.approx(-0.5)
    with pytest.raises(InputError, match=r"cannot keep up.*external memory sets the rate"):
        build(slow, "ip", target="verilog")


def test_no_bitstream_is_made_for_a_board_whose_memory_has_no_controller(core):
    with pytest.raises(InputError, match="use --target verilog"):
        build(core.design, "out")
