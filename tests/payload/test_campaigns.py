"""Campaigns of upsets on a whole payload, with its aligner and its raw delay in external memory."""

import re

import pytest

from hw_flow.downlink import receiver, segment_decoder
from hw_flow.eda.upsets import Upset, injectable
from hw_flow.eda.verilator import NO_STALLS
from hw_flow.flow.cores import make_core
from hw_flow.flow.designs import Design
from hw_flow.flow.verify import verify
from hw_flow.gateware.payload.driver import Driver

LINES = 12
FRAME_ENDS = r"aligner\.(tracker\.(ahead|is_|fsm)|writer\.(ending|fsm))"


@pytest.fixture(scope="module")
def design(four_band_design):
    """Its counters wrap by themselves at this width, which lets more upsets go unseen."""
    design = four_band_design(
        downlink={"segment_lines": 2},
        sensor={"order": "bil", "line_offsets": [0, 1, 3, 2]},
        memory={"raw_delay": True, "latency_clocks": 10, "base": 0x1234_5000},
    )
    return Design.from_dict(dict(design) | {"width": 16})


@pytest.fixture(scope="module")
def core(design):
    return make_core(design)


@pytest.fixture(scope="module")
def struck(core):
    """The Verilog with each bit of some registers flipped in turn, at each of some clocks."""
    design = injectable(core.rtl())

    def each_upset(pattern, clocks):
        found = [
            design.struck_by(Upset(clock, number, 0, bit))
            for number, state in enumerate(design.states)
            if re.search(pattern, state.path)
            for bit in range(state.bits)
            for clock in clocks
        ]
        assert found
        return found

    return each_upset


def without(core, folder, *signals):
    """Its Verilog, with these checks never failing."""
    text = core.rtl().verilog.read_text()
    for signal in signals:
        text, edits = re.subn(rf"(\b{signal} <= )[^;]*;", r"\g<1>1'b0;", text)
        assert edits
    (folder / "unchecked.v").write_text(text)
    return folder / "unchecked.v"


def test_no_upset_is_silent_or_stuck(design):
    campaign = verify(design, lines=LINES, upsets=300, stall_percent=10).upsets
    assert (campaign.silent, campaign.stuck) == (0, 0)
    assert campaign.registers.flagged > 15
    assert campaign.memories.flagged > 3


def test_upsets_are_silent_if_the_ground_ignores_the_checks(design, monkeypatch):
    class Agreeable(int):
        __ne__ = lambda *_: False  # noqa: E731

    monkeypatch.setattr(segment_decoder, "checksum", lambda *_: Agreeable())
    monkeypatch.setattr(receiver, "UPSET", 0)
    result = verify(design, lines=LINES, upsets=100)
    assert result.upsets.silent > 1
    assert result.fails


def test_a_frame_that_ends_too_soon_in_the_aligner_is_not_padded_unnoticed(design, aim_at):
    aim_at(FRAME_ENDS)
    campaign = verify(design, lines=LINES, upsets=100).upsets
    assert (campaign.silent, campaign.stuck) == (0, 0)
    assert campaign.flagged > 5


def test_nor_is_one_that_a_false_start_of_the_next_frame_ends(design, aim_at):
    aim_at(r"gate\.buffer\.spare$")
    campaign = verify(design, lines=LINES, upsets=120).upsets
    assert (campaign.silent, campaign.stuck) == (0, 0)
    assert campaign.flagged > 5


@pytest.mark.parametrize(
    ("pattern", "last_clocks", "upsets"),
    [
        (r"reader\.walk\.place$", None, 40),  # it turns a line's bands round
        (r"reader\.bursts\.bursts\.(head|tail)$", None, 400),
        # These strike as the second frame enters, while the first is still being sent.
        (r"delay\.writer\.place\.word$", 40, 40),  # the surplus samples start a false frame
        (r"intake\.check\.check\.signer\.queue\.head$", 40, 40),
        (r"aligner\.writer\.column", 40, 40),
        (r"into_pixels\.reader\.place$", 40, 40),
        (r"gate\.ends$", 40, 40),
        (r"the_table\.", 40, 200),  # as it copies the offsets
        (r"entry\.buffer\.(o_valid|i_ready)$", 80, 40),  # a false beat starts a false frame
        (r"segmenter\.(phase|is_open)", 120, 80),
    ],
)
def test_an_upset_that_a_signature_can_miss_is_neither_silent_nor_stuck(
    design, aim_at, pattern, last_clocks, upsets
):
    aim_at(pattern, last_clocks)
    campaign = verify(design, lines=LINES, upsets=upsets).upsets
    assert (campaign.silent, campaign.stuck) == (0, 0)
    assert campaign.flagged


@pytest.mark.slow
def test_upsets_are_silent_if_the_front_half_ignores_its_checks(core, design, aim_at, tmp_path):
    rtl = without(core, tmp_path, "fault")
    for pattern in FRAME_ENDS, r"aligner\.writer\.bursts\.word$":
        aim_at(pattern)
        assert verify(design, rtl=rtl, lines=LINES, upsets=200).upsets.silent


def test_no_upset_of_an_address_reaches_outside_the_payloads_memory(core, design, struck):
    trial = core.trial(core.example(16, 4), 4)
    size = 1000 * core.memory_use(lines_per_second=1).kilobytes
    addresses = r"master\.writes\.place_copy1|writer.*memory_requests_payload"
    for rtl in struck(addresses, clocks=[100]):
        with core.bench(NO_STALLS, rtl) as bench:
            bench.set_memory(range(10, 11), stall_percent=90)  # so that an address is waiting
            trial.run(bench, core.registers)
            written = bench.set_memory(range(1))
        assert design.memory.base <= written.start < written.stop <= design.memory.base + size


def test_a_write_that_lacks_its_words_is_padded_though_no_frame_follows(core, struck):
    trial, found = core.trial(core.example(16, 4), 4), 0
    for rtl in struck(r"aligner.writer.*memory_requests_payload", clocks=[100])[-4:]:  # its length
        with core.bench(NO_STALLS, rtl) as bench:
            bench.set_memory(range(10, 11), stall_percent=90)
            trial.run(bench, core.registers)
            host = Driver(bench, core.registers)
            assert host["status.idle"]
            found += host["status.upset"]
    assert found


def test_no_upset_hangs_the_register_bus(core, struck):
    trial = core.trial(core.example(16, 4), 4)
    for rtl in struck(r"registers\.access_copy0", clocks=[100]):
        with core.bench(NO_STALLS, rtl) as bench:
            trial.run(bench, core.registers)
            assert Driver(bench, core.registers)["frames"] == 1


@pytest.mark.slow
def test_with_correction_no_upset_of_a_memory_costs_a_sample(design):
    corrected = Design.from_dict(dict(design) | {"protection": "correct"})
    campaign = verify(corrected, lines=LINES, upsets=400).upsets
    assert campaign.memories.harmless == 200
    assert not campaign.fails
