"""One flipped bit in the downlink core, in the first of three frames."""

import re
from collections import Counter

import numpy as np
import pytest

from hw_flow.ccsds123 import Params
from hw_flow.downlink import Acquisition, DownlinkSettings, decode
from hw_flow.downlink.packets import WORD
from hw_flow.downlink.segments import DESCRIPTOR_BYTES
from hw_flow.eda.upsets import Upset, injectable
from hw_flow.errors import HwFlowError
from hw_flow.gateware import Downlink, Frame

LINES = 12


class Trial:
    def __init__(self, policy="in-loop", rate=None, cloud_shares=(0.5, 0.5, 0.5), **params):
        params = Params(nx=24, nz=4, dynamic_range=10, signed=False, **params)
        settings = DownlinkSettings(policy=policy, segment_lines=4, error_bits=5)
        self.downlink = downlink = Downlink(params, settings, clock_mhz=40)
        self.design, draw = injectable(downlink.rtl), np.random.default_rng(0)
        self.frames = [
            Frame(
                500 + draw.integers(-20, 21, (4, LINES, 24)).cumsum(2),
                (draw.random((LINES, 6)) < share).repeat(4, axis=1),
                Acquisition(number=number, max_error=1, cloud_error=7, rate=rate),
            )
            for number, share in enumerate(cloud_shares, 1)
        ]
        beats = np.array([downlink.beats(frame) for frame in self.frames])
        beats[:, -1] |= 1 << downlink.beat["last"].offset
        self.beats, self.controls = (
            beats.ravel(),
            downlink.controls(self.frames[0].acquisition, LINES),
        )
        self.controls["acquisition"] = np.repeat([1, 2, 3], beats.shape[1])
        self.undisturbed = downlink.simulate_beats(self.beats, self.controls, rtl=self.design.rtl)

    def stream(self, upset):
        rtl = self.design.struck_by(upset)
        return self.downlink.simulate_beats(self.beats, self.controls, rtl=rtl).output.tobytes()

    def outcome(self, upset):
        if (stream := self.stream(upset)) == self.undisturbed.output.tobytes():
            return "harmless"
        found = [judged(stream, frame) for frame in self.frames]
        if "silent" in found:
            return "silent"
        return (
            "stuck" if found[2] != "harmless" else "flagged" if "flagged" in found else "harmless"
        )

    def upsets(self, count, seed=0, within="", memories=False):
        draw, states = np.random.default_rng(seed), self.design.states
        sizes = np.array(
            [
                each.bits * each.words * (each.is_memory == memories)
                if re.search(within, each.path)
                else 0
                for each in states
            ]
        )
        for number in draw.choice(len(states), count, p=sizes / sizes.sum()).tolist():
            ends = self.undisturbed.cycles // 3, states[number].words, states[number].bits
            clock, word, bit = draw.integers(ends).tolist()
            yield Upset(clock, number, word, bit)

    def outcomes(self, *arguments, **options):
        return Counter(map(self.outcome, self.upsets(*arguments, **options)))


def judged(stream, frame):
    try:
        cube, mask, lost = decode(stream, acquisition=frame.acquisition.number)
    except HwFlowError:
        return "flagged"
    kept = [y for y in range(len(mask)) if not any(y in lines for lines in lost)]
    if kept and (kept[-1] >= LINES or cube.shape[::2] != frame.cube.shape[::2]):
        return "silent"
    limits = np.where(mask[kept], frame.acquisition.cloud_error, frame.acquisition.max_error)
    if (abs(cube[:, kept].astype(int) - frame.cube[:, kept]) > limits).any():
        return "silent"
    return "harmless" if len(kept) == LINES else "flagged"


@pytest.fixture(scope="module")
def trial():
    return Trial()


@pytest.mark.parametrize("block", ["entry", "segmenter", "coding", "queue", "assembler"])
def test_an_upset_is_flagged_or_harmless(trial, block):
    outcomes = trial.outcomes(25, within=block)
    assert outcomes["flagged"]
    assert outcomes.keys() <= {"flagged", "harmless"}


@pytest.mark.parametrize("word", range(1, DESCRIPTOR_BYTES // WORD))
def test_an_upset_of_a_waiting_descriptor_costs_just_its_segment(trial, word):
    (queue,) = (
        number
        for number, each in enumerate(trial.design.states)
        if each.is_memory and "samples_queue.words.queue.exit" in each.path
    )
    stream = trial.stream(Upset(clock=300, state=queue, word=word, bit=26))
    assert decode(stream, acquisition=1).lost == [range(4)]
    assert [judged(stream, frame) for frame in trial.frames] == ["flagged", "harmless", "harmless"]


def test_a_queue_that_slips_among_equal_words_does_not_spoil_a_later_frame():
    trial = Trial(cloud_shares=(0, 0, 0.5))
    outcomes = trial.outcomes(60, within=r"mask_queue.*\.(o_valid|head|tail)$")
    assert outcomes["flagged"] > 20
    assert outcomes.keys() <= {"flagged", "harmless"}


@pytest.mark.parametrize("bands", [3, pytest.param(0, marks=pytest.mark.slow)])
def test_no_copy_of_a_limit_can_widen_an_error_unnoticed(bands):
    outcomes = Trial(prediction_bands=bands).outcomes(200, within="indices.*(ceiling|limit|held)")
    assert outcomes["flagged"] > 20
    assert outcomes.keys() <= {"flagged", "harmless"}


@pytest.mark.slow
def test_no_upset_of_the_hybrid_coders_tables_costs_a_sample():
    trial = Trial(entropy_coder="hybrid")
    assert trial.outcomes(300, within="low_entropy", memories=True) == {"harmless": 300}


def test_the_judge_sees_one_wrong_sample(trial):
    stream, frame = trial.undisturbed.output.tobytes(), trial.frames[0]
    other = frame.cube.copy()
    other[1, 2, 3] += 15
    assert [judged(stream, each) for each in (frame, frame._replace(cube=other))] == [
        "harmless",
        "silent",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["in-loop", "standard"])
@pytest.mark.parametrize("memories", [False, True])
def test_at_most_one_in_a_thousand_is_silent_and_none_is_stuck(policy, memories):
    outcomes = Trial(policy, rate=6).outcomes(2000, memories=memories)
    assert (outcomes["silent"] <= 2, outcomes["stuck"]) == (True, 0), outcomes
