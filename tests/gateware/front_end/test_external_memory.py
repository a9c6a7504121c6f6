# amaranth: UnusedElaboratable=no
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hw_flow.errors import InputError
from hw_flow.gateware.front_end.aligner.top import Aligner
from hw_flow.gateware.front_end.axi_master import AxiMaster
from hw_flow.gateware.front_end.bus import MemoryBus
from hw_flow.gateware.payload.formats import Swath

OFFSETS = (3, 15, 0)
ROUGH = {"stalls": (20, 40), "latency": (0, 200), "pauses": 30}
SHAPES = [
    ("bil", 74, 3, 32),  # two tiles, and two bursts to a strip
    ("bip", 144, 3, 64),
    pytest.param(("bil", 17, 3, 256), marks=pytest.mark.slow),
    pytest.param(("bip", 251, 3, 128), marks=pytest.mark.slow),
]


@pytest.fixture(params=SHAPES, ids=str)
def front(request, make_front_end):
    return make_front_end(*request.param)


def lost_segments(front, frame, expected):
    """Those with any sample missing. Every sample that came must be right."""
    seen = np.full(expected.shape, -1)
    seen[:, : frame.cube.shape[1]] = frame.cube
    assert_array_equal(seen[seen >= 0], expected[seen >= 0])
    return set(np.flatnonzero((seen < 0).any(axis=(0, 2))) // front.SEGMENT_LINES)


@pytest.mark.parametrize("weather", [{}, ROUGH, {"stalls": (0, 90)}, {"pauses": 90}])
def test_frames_come_aligned_each_by_its_own_offsets(front, weather):
    plans = [(50, OFFSETS, 50), (9, (7, 7, 7), 0), (10, (14, 2, 9), 10), (41, (0, 1, 15), 0)]
    cubes = [front.cube(lines, lines) for lines, *_ in plans]
    beats = [front.beats(cube, *plan[1:]) for cube, plan in zip(cubes, plans, strict=True)]
    run = front.run(beats, **weather)
    assert [frame.height for frame in run.frames] == [65, 0, 22, 0]
    for frame, cube, (_, offsets, _) in zip(run.frames, cubes, plans, strict=True):
        assert_array_equal(frame.cube, front.aligned(cube, offsets))
    assert not run.errors
    assert not any(frame.is_cut for frame in run.frames)


@pytest.mark.parametrize("way", ["write", "read"])
def test_a_bus_error_costs_one_segment_and_is_reported(front, way):
    cube = front.cube(22)
    expected, beats = front.aligned(cube, OFFSETS), [front.beats(cube, OFFSETS)] * 2
    for burst in range(1, 120, 5):
        run = front.run(beats, seed=burst, **ROUGH, **{way: burst})
        lost = [lost_segments(front, frame, expected) for frame in run.frames]
        # The delay's bursts take no heed of segments, so one may lie in two.
        assert (run.errors, len(lost)) == (1, 2)
        assert 1 <= len(lost[0]) + len(lost[1]) <= 2
        assert all(max(segments) - min(segments) <= 1 for segments in lost if segments)


@pytest.mark.parametrize("lines", [0, 30])
@pytest.mark.parametrize("ending", ["last", "lost and last", "next frame"])
@pytest.mark.parametrize("kept", [0.01, 6, 6.5])
def test_a_frame_that_breaks_off_keeps_its_whole_lines(front, lines, ending, kept):
    cube, line = front.cube(30), front.width * front.bands
    whole = front.beats(cube, OFFSETS, lines)
    broken = whole[: max(int(kept * line), 1)].copy()
    if ending == "last":
        broken[-1] |= front.LAST
    elif ending == "lost and last":
        broken = np.append(broken, whole[1] | front.LOST | front.LAST)
    first, second = front.run([broken, whole], **ROUGH).frames
    expected = np.full((front.bands, 15, front.width), front.FILL)
    assert_array_equal(first.cube, front.aligned(cube[:, :6], OFFSETS) if kept > 1 else expected)
    assert first.is_cut == (ending != "last" or kept != 6)
    assert_array_equal(second.cube, front.aligned(cube, OFFSETS))


@pytest.mark.parametrize(
    ("start", "segments"),
    [(0, {0, 3, 4}), (9.3, {2, 5, 6}), (8, {2, 5, 6}), (21.5, {5, 6, 7, 8, 9})],
)
def test_lost_lines_cost_only_the_segments_that_need_them(front, start, segments):
    cube, line = front.cube(24), front.width * front.bands
    whole, at = front.beats(cube, OFFSETS), int(start * line)
    resumed = (int(start) // front.SEGMENT_LINES + 1) * front.SEGMENT_LINES * line
    beats = [whole[:at], [whole[at] | front.LOST], whole[resumed:], whole]
    first, second = front.run(beats, **ROUGH).frames
    assert lost_segments(front, first, front.aligned(cube, OFFSETS)) == segments
    assert_array_equal(second.cube, front.aligned(cube, OFFSETS))


def test_samples_outside_a_frame_are_discarded(front):
    cube = front.cube(5)
    whole = front.beats(cube, OFFSETS)
    for frame in front.run([whole[7:], whole, whole[1:40], whole]).frames:
        assert_array_equal(frame.cube, front.aligned(cube, OFFSETS))


def test_a_bit_that_flips_in_the_memory_is_noticed(front):
    beats = [front.beats(front.cube(10), OFFSETS)]
    words = int(10 * (front.aligner.load.words + front.delay.load.words))
    assert all(front.run(beats, flip=word).faults == 1 for word in range(1, words, words // 11))


def test_after_a_reset_in_mid_burst_the_bus_is_sound_and_the_next_frame_right(front):
    cube = front.cube(max(20, 4000 // (front.width * front.bands)))  # so it outlasts each reset
    for clock in range(1500, 3000, 101):
        (frame,) = front.run([front.beats(cube, OFFSETS)] * 2, clock, **ROUGH, reset=clock).frames
        assert_array_equal(frame.cube, front.aligned(cube, OFFSETS))


@pytest.mark.parametrize("latency", [0, 100, 1500])
def test_the_bandwidth_model_foretells_the_rate(front, latency):
    short, long = (
        front.run([front.beats(front.cube(lines), OFFSETS)], latency=(latency, latency)).clocks
        for lines in (100, 250)
    )
    foretold = max(
        front.master.traffic.clocks_per_line(100, 1e9, latency), front.aligner.load.samples
    )
    assert 0.85 * foretold <= (long - short) / 150 <= 1.01 * foretold


@pytest.mark.slow
def test_an_independent_memory_model_agrees(make_front_end, tmp_path, run_in_icarus):
    front = make_front_end("bip", 144, 3, 64)
    cube = front.cube(20)
    np.save(tmp_path / "given.npy", front.beats(cube, OFFSETS))
    run_in_icarus(front.rtl, Path(__file__).with_name("cocotb_bench.py"))
    (frame,) = front.frames(np.load(tmp_path / "seen.npy"))
    assert_array_equal(frame.cube, front.aligned(cube, OFFSETS))


def test_more_memory_than_the_addresses_reach_is_refused():
    with pytest.raises(InputError, match="GiB of external memory"):
        AxiMaster([Aligner(Swath(4096, 218, 16, False, 32), "bil", 4095, MemoryBus())])
