"""How much of a payload's Verilog runs in the scenarios of a mission, each of which is checked."""

from dataclasses import replace

import numpy as np
import pytest

from hw_flow.downlink import decode
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.flow.cores import make_core
from hw_flow.gateware.payload.driver import LAST, LOST, Driver
from hw_flow.gateware.payload.formats import Injection
from hw_flow.gateware.payload.register_map import Access

UNKNOWN = 1 << 24  # as the bytes to expect, it means "until nothing more comes"


def scene_of(core, lines):
    """It has cloud, no-data and saturated samples."""
    scene = core.example(core.design.width, max(lines, 16))
    cube = scene.cube.copy()
    cube[:, 1, :3], cube[1, 2, 4:7], cube[:, 0, 8:10] = 0, 0, (1 << core.swath.sample_bits) - 1
    return replace(scene, cube=cube[:, :lines])


def noise_of(core, lines):
    scene, top = scene_of(core, lines), (1 << core.swath.sample_bits) - 1
    noise = np.random.default_rng(0).random(scene.cube.shape) ** 3  # dark enough for reflectance
    return replace(scene, cube=(top * noise).astype("u2"))


def send(bench, trial, part=np.s_[:]):
    return bench.stream(trial.beats[part], trial.marks[part], UNKNOWN).data.tobytes()


def assert_decodes_as_expected(data, trial, number=None):
    got, wanted = decode(data, number), decode(trial.expected.data.tobytes())
    np.testing.assert_array_equal(got.cube, wanted.cube)
    np.testing.assert_array_equal(got.mask, wanted.mask)


def frames_under_each_kind_of_loss(core, bench, host):
    tall = core.swath.segment_lines + 5
    losses = [
        (scene_of(core, tall), {"max_error": 1, "cloud_error": 255}),
        (scene_of(core, 9), {"rate": 1.5}),
        (scene_of(core, 3), {"rate": 0.05, "max_error": 2}),
        (noise_of(core, 3), {"rate": 12}),
        (noise_of(core, 3), {"cloud_error": 0}),
        (replace(noise_of(core, 3), nodata=5000), {"max_error": 200}),
    ]
    if "discard_cloud" in core.registers:
        losses.append((scene_of(core, 8), {"discard_cloud": True}))
    for scene, limits in losses:
        trial = core.trial(scene, scene.height, limits)
        assert trial.run(bench, core.registers).packets == trial.expected.packets
        assert host["packets"] == len(trial.expected.packets)
        bench.reset()


def every_register(core, bench, host):
    fields, random = core.registers, np.random.default_rng(0)
    after_reset = {name: host[name] for name in fields}
    assert after_reset["build_id"] == core.design.build_id
    settings = {
        name: field.decode(int(random.integers(1 << 32)))
        for name, field in fields.items()
        if field.access in (Access.SETTING, Access.NUMBER) and name != "inject"
    }
    host.update(settings)
    assert {name: host[name] for name in settings} == settings


def frames_that_end_early_or_have_no_stated_height(core, bench, host):
    trial = core.trial(scene_of(core, 3), 3)
    host.update(trial.settings[-1] | {"interrupt.short_frame": 1})
    send(bench, trial, np.s_[5:9])
    for last_mark in (0, LAST, LAST | LOST):
        marks = trial.marks[:-7].copy()
        marks[-1] |= last_mark
        data = bench.stream(trial.beats[:-7], marks, UNKNOWN).data.tobytes() + send(bench, trial)
        assert_decodes_as_expected(data, trial, host["acquisition"] - 1)
    assert (host["status.stray"], host["status.short_frame"], bench.irq) == (1, 1, True)
    host.update(dict.fromkeys(core.registers.flags, 1) | {"lines": 0, "bypass": 1})
    marks = trial.marks.copy()
    marks[-1] |= LAST
    got = decode(bench.stream(trial.beats, marks, UNKNOWN).data.tobytes())
    np.testing.assert_array_equal(got.cube, trial.sent)
    assert not bench.irq


def a_sensor_whose_second_frame_overflows(core, bench, host):
    def sense(trial, period, is_blocked):
        samples = np.pad(trial.beats.view("<u2").ravel(), 50)
        is_open = np.pad(np.ones(len(trial.beats), int), 50)
        host.update(trial.settings[-1])
        blocked = range(len(samples) * is_blocked)
        return bench.sense(samples, is_open, is_open, period, blocked).data.tobytes()

    trial = core.trial(scene_of(core, 3), 3)
    assert sense(trial, 3.7, False) == trial.expected.data.tobytes()
    lines = 3 * core.swath.segment_lines if core.design.width < 100 else 30
    sense(core.trial(noise_of(core, lines), lines), 0.5, True)
    assert host["status.overflow"] == 1
    assert_decodes_as_expected(sense(trial, 3.7, False), trial)


def a_watchdog_that_expires(core, bench, host):
    """The frame is too short to fill the network, whose first score is therefore late."""
    trial = core.trial(scene_of(core, 1), 1)
    offsets = {name: 0 for name in core.registers if name.startswith("line_offset")}
    host.update(trial.settings[-1] | offsets | {"watchdog_clocks": 4})
    send(bench, trial)
    assert host["status.watchdog"] == 1
    np.testing.assert_array_equal(decode(send(bench, trial)).cube, trial.cube)


def injected_errors(core, bench, host):
    trial = core.trial(scene_of(core, 3), 3)
    host.update(trial.settings[-1] | {"inject": Injection.SETTING})
    send(bench, trial, np.s_[:20])
    host["inject"] = Injection.SAMPLE
    send(bench, trial, np.s_[20:])
    assert (host["corrected_errors"], host["status.upset"]) == (1, 1)
    assert_decodes_as_expected(send(bench, trial), trial)


def errors_of_the_external_memory(core, bench, host):
    trial = core.trial(scene_of(core, 20), 20)
    for failure in ("failing_write", "failing_read") if core.design.memory else ():
        host.update(trial.settings[-1] | {"status.bus_error": 1})
        bench.set_memory(range(50), 10, **{failure: 9})
        send(bench, trial)
        assert host["status.bus_error"] == 1
        assert_decodes_as_expected(send(bench, trial), trial)


SCENARIOS = {
    frames_under_each_kind_of_loss: Stalls(10, 60),
    every_register: NO_STALLS,
    frames_that_end_early_or_have_no_stated_height: Stalls(10, 10),
    a_sensor_whose_second_frame_overflows: NO_STALLS,
    a_watchdog_that_expires: NO_STALLS,
    injected_errors: NO_STALLS,
    errors_of_the_external_memory: Stalls(10, 10),
}


def run_scenarios(core, folder):
    rtl = replace(core.rtl(), coverage=folder)
    for scenario, stalls in SCENARIOS.items():
        with core.bench(stalls, rtl) as bench:
            scenario(core, bench, Driver(bench, core.registers))
    return rtl


def test_95_percent_of_a_small_payloads_lines_run(four_band_design, assert_covered, tmp_path):
    assert_covered(run_scenarios(make_core(four_band_design()), tmp_path))


@pytest.mark.slow
def test_so_they_do_with_staggered_bands_in_external_memory(
    four_band_design, assert_covered, tmp_path
):
    sensor = {"order": "bil", "line_offsets": (3, 0, 7, 5)}
    design = four_band_design(sensor=sensor, memory={"raw_delay": True})
    assert_covered(run_scenarios(make_core(design), tmp_path))


@pytest.mark.slow
def test_so_they_do_in_the_shipped_payload(assert_covered, tmp_path):
    assert_covered(run_scenarios(make_core("payload"), tmp_path))
