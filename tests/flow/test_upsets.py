import re

import pytest

from hw_flow.errors import InputError
from hw_flow.flow.cores import compressor, make_core
from hw_flow.flow.cores.upsets import Outcome, Tally
from hw_flow.flow.designs import Design
from hw_flow.flow.verify import verify

SAMPLES = {"nz": 4, "dynamic_range": 12, "signed": False}
LOSSY = Design.from_dict(
    {"width": 16, "clock_mhz": 50, "compressor": SAMPLES | {"absolute_error_limit": 3}}
)


def edited(design, folder, pattern, replacement):
    text, edits = re.subn(pattern, replacement, make_core(design).rtl().verilog.read_text())
    assert edits
    (folder / "edited.v").write_text(text)
    return folder / "edited.v"


def test_no_upset_of_a_compressor_is_silent_or_stuck():
    campaign = verify(LOSSY, upsets=300, stall_percent=10).upsets
    assert (campaign.silent, campaign.stuck, campaign.fails) == (0, 0, False)
    for kind in (campaign.registers, campaign.memories):
        assert kind.runs == 150
        assert kind.flagged > 10
    assert sum(block.runs for block in campaign.blocks.values()) == 300
    assert campaign.blocks["compressor.predictor"].flagged


def test_no_copy_of_the_limit_can_widen_an_error_unnoticed(aim_at):
    aim_at(r"limits_held|max_error|lowest|highest")
    campaign = verify(LOSSY, upsets=500).upsets
    assert (campaign.silent, campaign.stuck) == (0, 0)
    assert campaign.flagged > 100


def test_upsets_of_the_limit_are_silent_if_errors_are_not_checked(aim_at, tmp_path):
    rtl = edited(LOSSY, tmp_path, r"(assign breaks_limit\w* =)[^;]*;", r"\1 1'b0;")
    aim_at(r"limits_held|max_error|lowest|highest")
    assert verify(LOSSY, rtl=rtl, upsets=500).upsets.silent


def test_with_correction_no_upset_of_a_memory_costs_a_sample():
    design = Design.from_dict(dict(LOSSY) | {"protection": "correct"})
    campaign = verify(design, upsets=200).upsets
    assert campaign.memories.harmless == 100
    assert not campaign.fails


def test_a_campaign_is_seeded():
    first, again, other = (verify(LOSSY, upsets=20, seed=seed).upsets for seed in (1, 1, 2))
    assert first == again != other


def test_upsets_are_silent_if_the_ground_ignores_the_checksum(monkeypatch):
    class Agreeable(int):
        __eq__, __hash__ = (lambda *_: True), int.__hash__

    real = compressor.checksum
    monkeypatch.setattr(compressor, "checksum", lambda *image: Agreeable(real(*image)))
    result = verify(LOSSY, upsets=100)
    assert result.upsets.silent > 5
    assert result.fails
    assert {escape.outcome for escape in result.upsets.escapes} == {Outcome.SILENT}


def test_a_compressor_sticks_if_it_is_not_reset_between_images(tmp_path):
    # Only the design's own reset now reaches the compressor.
    instance = r"(?s)(_core_compressor compressor \(.*?\.\w*rst\w*)\(\w+\)"
    assert verify(LOSSY, rtl=edited(LOSSY, tmp_path, instance, r"\1(rst)"), upsets=100).upsets.stuck


def test_with_no_escape_in_3000_runs_the_bound_is_one_in_1000():
    assert Tally.of([Outcome.FLAGGED] * 3000, []).silent_bound == pytest.approx(1e-3, rel=0.01)


@pytest.mark.parametrize(
    ("is_wrong", "is_whole", "outcome"),
    [
        ([0, 0, 0], [1, 1, 1], "harmless"),
        ([0, 0, 0], [0, 0, 1], "flagged"),
        ([1, 0, 0], [0, 1, 1], "silent"),
        ([1, 0, 0], [0, 1, 0], "stuck"),
        ([0, 0, 1], [1, 1, 1], "stuck"),
    ],
)
def test_each_run_has_its_worst_outcome(is_wrong, is_whole, outcome):
    assert Outcome.of(is_wrong=is_wrong, is_whole=is_whole) == outcome


def test_a_waveform_holds_the_ports_and_coverage_misses_what_cannot_run(tmp_path):
    dead = "if (lines == 17'd99999) begin\n  checked <= 1'b1;\nend\n"
    block = f"reg checked;\nalways @(posedge clk) begin\n{dead * 50}end\n"
    rtl = edited(LOSSY, tmp_path, r"(?s)\A(.*?)endmodule", rf"\1{block}endmodule")
    result = verify(LOSSY, lines=4, rtl=rtl, waveform=tmp_path / "run.vcd", coverage=True)
    assert 0.5 < result.coverage < 0.95
    waves = (tmp_path / "run.vcd").read_text()
    assert re.search(r"\$var wire +1 \S+ m_axis_tlast", waves)
    assert waves.count("\n#") > 2 * result.cycles


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"upsets": -1}, "upsets must be"),
        ({"upsets": 1, "cpp": True}, "need the Verilog"),
        ({"coverage": True, "netlist": True}, "neither"),
        ({"waveform": "run.fst"}, r"end in \.vcd"),
    ],
)
def test_what_cannot_be_recorded_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        verify(LOSSY, **options)
