"""A model that is loaded through the registers."""

from dataclasses import replace

import numpy as np
import pytest

from hw_flow.downlink import decode
from hw_flow.eda.verilator import Stalls
from hw_flow.flow.build import build
from hw_flow.flow.cores import make_core
from hw_flow.flow.designs import Design
from hw_flow.flow.verify import verify
from hw_flow.gateware.payload.driver import Driver

LINES = 20


@pytest.fixture(scope="module")
def loadable(four_band_design, tiny_model):
    def make(*model):
        screen = {"model": tiny_model(*model), "weights": "loadable", "threshold": 0.52}
        return make_core(four_band_design(screen=screen))

    return make


@pytest.fixture(scope="module")
def old(loadable):
    return loadable()


@pytest.fixture(scope="module")
def new(loadable):
    """Other weights, which look at other bands."""
    return loadable(1, ("B4", "B3"))


@pytest.fixture
def bench(old):
    with old.bench(Stalls(20, 30)) as bench:
        yield bench


@pytest.fixture
def host(old, bench):
    return Driver(bench, old.registers)


def trial_of(core):
    """It loads nothing, and leaves the model's registers as they are."""
    trial = core.trial(core.example(20, LINES), LINES)
    own = {name for name, _ in core.model_load}
    settings = {name: value for name, value in trial.settings[-1].items() if name not in own}
    return replace(trial, settings=[settings])


def load(host, writes):
    for name, value in writes:
        host[name] = value


def assert_gives_packets_of(core, bench):
    trial = trial_of(core)
    got, wanted = (
        decode(each.data.tobytes()) for each in (trial.run(bench, core.registers), trial.expected)
    )
    assert 0 < wanted.mask.mean() < 1
    np.testing.assert_array_equal(got.mask, wanted.mask)
    np.testing.assert_array_equal(got.cube, wanted.cube)


def assert_lossless(core, bench):
    trial = trial_of(core)
    got = decode(trial.run(bench, core.registers).data.tobytes())
    np.testing.assert_array_equal(got.cube, trial.cube)
    assert not got.mask.any()


def test_weights_loaded_between_two_frames_give_the_new_models_packets(old, new, bench, host):
    assert_gives_packets_of(old, bench)
    load(host, new.model_load)
    assert (host["status.model_ready"], host["status.bad_weights"]) == (1, 0)
    assert_gives_packets_of(new, bench)
    assert host["model_hash_high"] << 32 | host["model_hash_low"] == new.model_hash
    masks = [decode(trial_of(core).expected.data.tobytes()).mask for core in (old, new)]
    assert (masks[0] != masks[1]).mean() > 0.1


@pytest.mark.parametrize("protection", ["detect", pytest.param("correct", marks=pytest.mark.slow)])
def test_the_designs_own_weights_outlast_any_state_at_power_up(old, protection):
    core = make_core(Design.from_dict(dict(old.design) | {"protection": protection}))
    trial = trial_of(core)
    for seed in range(32):
        with core.bench(Stalls(0, 0, seed)) as bench:
            assert trial.run(bench, core.registers).packets == trial.expected.packets


def test_the_file_of_a_build_loads_a_model_and_gives_its_very_bytes(new, bench, tmp_path):
    build(new.design, tmp_path / "new", target="verilog")
    for address, word in np.fromfile(tmp_path / "new/model.bin", "<u4").reshape(-1, 2).tolist():
        bench.write(address, word)
    trial = trial_of(new)
    assert trial.run(bench, new.registers).packets == trial.expected.packets


def test_verify_loads_a_retrained_model_into_the_old_verilog(old, new):
    assert verify(new.design, lines=LINES, rtl=old.rtl().verilog).mismatches == 0


def flipped(writes, name):
    at = [each for each, _ in writes].index(name)
    return [*writes[:at], (name, writes[at][1] ^ 1), *writes[at + 1 :]]


@pytest.mark.parametrize(
    "damage",
    [
        *(
            pytest.param(lambda writes, name=name: flipped(writes, name), id=name)
            for name in ("load.start", "load.table", "load.word", "load.crc", "input1.gain")
        ),
        pytest.param(lambda writes: writes[:-2] + writes[-1:], id="a word is missing"),
        pytest.param(lambda writes: writes[1:], id="the start is missing"),
    ],
)
def test_a_bad_load_leaves_the_payload_lossless_and_flagged(new, bench, host, damage):
    host["interrupt.bad_weights"] = 1
    load(host, damage(new.model_load))
    assert (host["status.model_ready"], host["status.bad_weights"], bench.irq) == (0, 1, True)
    host["status.bad_weights"] = 1  # which clears the flag, and vouches for nothing
    assert_lossless(new, bench)
    load(host, new.model_load)
    assert_gives_packets_of(new, bench)


def test_a_model_of_another_layout_is_refused_despite_its_right_crc(old, loadable, bench, host):
    other = loadable(0, ("B2", "B8"), (3,))
    for address, word in [(other.registers[n].address, v % 2**32) for n, v in other.model_load]:
        bench.write(address, word)
    assert host["status.bad_weights"]
    assert_lossless(old, bench)


@pytest.mark.parametrize("writes", [20, None])
def test_after_a_reset_only_the_designs_own_weights_are_trusted(old, new, bench, host, writes):
    bench.reset()
    assert_gives_packets_of(old, bench)
    load(host, new.model_load[:writes])
    bench.reset()
    assert (host["status.model_ready"], host["status.bad_weights"]) == (0, 1)
    assert_lossless(old, bench)


def test_a_load_in_mid_frame_leaves_the_rest_of_that_frame_clear(old, new, bench, host):
    trial = trial_of(old)
    host.update(trial.settings[0])
    half = len(trial.beats) // 2
    data = bench.stream(trial.beats[:half], trial.marks[:half], 1 << 20).data.tobytes()
    load(host, new.model_load)
    data += bench.stream(trial.beats[half:], trial.marks[half:], 1 << 20).data.tobytes()
    got, wanted = decode(data), decode(trial.expected.data.tobytes())
    assert got.mask.any()
    assert not (got.mask > wanted.mask).any()
    np.testing.assert_array_equal(got.cube[:, LINES // 2 :], trial.cube[:, LINES // 2 :])
    assert_gives_packets_of(new, bench)
