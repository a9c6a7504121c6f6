import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from amaranth.sim import Simulator

from hw_flow.ccsds123 import Params
from hw_flow.downlink import (
    Acquisition,
    DownlinkSettings,
    Receiver,
    Sender,
    SensorDescription,
    decode,
)
from hw_flow.downlink.masks import encode_mask
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.errors import InputError
from hw_flow.gateware import Downlink, Frame
from hw_flow.gateware.downlink.code_kernel import CodeKernel
from hw_flow.gateware.downlink.index_kernel import IndexKernel
from hw_flow.gateware.downlink.mask_kernel import MaskKernel
from hw_flow.scenes import read_scene

SENTINEL2 = Params(nx=24, nz=13, dynamic_range=16, signed=False)
LINES = 8
LINE = 24 * 13
STALLS = Stalls(30, 70, seed=1)
NO_CEILINGS = {"max_error": None, "cloud_error": None}


@pytest.fixture(scope="module")
def in_loop():
    sensor = SensorDescription.of([f"B{band}" for band in range(13)], [1e-4] * 13, [0] * 13)
    return Downlink(SENTINEL2, DownlinkSettings(segment_lines=LINES), 100, sensor=sensor)


@pytest.fixture(scope="module")
def hybrid():
    """Four bands, for which the predictor's loop is shortest."""
    params = Params(nx=24, nz=4, dynamic_range=12, signed=False, entropy_coder="hybrid")
    return Downlink(params, DownlinkSettings(segment_lines=LINES), clock_mhz=100)


@pytest.fixture(scope="module")
def standard():
    params = Params(nx=17, nz=3, dynamic_range=10, signed=False, entropy_coder="hybrid")
    return Downlink(params, DownlinkSettings(policy="standard", segment_lines=LINES), clock_mhz=50)


@pytest.fixture(scope="module")
def prequantize():
    params = Params(nx=9, nz=4, dynamic_range=12, signed=True, prediction_bands=1)
    settings = DownlinkSettings(policy="prequantize", segment_lines=5, sample_apid=2046)
    return Downlink(params, settings, clock_mhz=50)


@pytest.fixture(params=["in_loop", "hybrid", "standard", "prequantize"])
def downlink(request):
    return request.getfixturevalue(request.param)


def varied_frames(downlink, lines, seed=0):
    """Noise, saturated samples, repeated pixels and samples near no-data, under varied masks."""
    draw, params = np.random.default_rng(seed), downlink.built_for
    low, high = downlink.kernel.samples.low, downlink.kernel.samples.high
    shape, middle = (params.nz, lines, params.nx), (low + high) // 2
    walk = middle + draw.integers(-9, 10, shape).cumsum(2)
    cubes = [
        (draw.integers(low, high + 1, shape), low),
        (draw.choice([low, low + 1, 0, 1, high - 1, high], shape), high),
        (walk.repeat(2, 1).repeat(2, 2)[:, :lines, : params.nx], middle),
        (walk[:, :1], middle + 1),
        (low + draw.integers(0, 9, shape)[:, 1:], low),
        (draw.integers(-4, 5, shape), max(low, draw.integers(-2, 3).item())),
    ]
    frames = []
    for number, (cube, nodata) in enumerate(cubes):
        mask = draw.random(cube.shape[1:]) < draw.choice([0, 0.3, 0.7, 1])
        if number == 0:  # the mask that takes most bits
            mask = np.broadcast_to(np.arange(params.nx) % 4 < 2, mask.shape)
        most = 1 << draw.integers(1, downlink.settings.error_bits + 1)
        clear, cloudy = np.sort(draw.integers(0, most, (2, params.nz)), axis=0).tolist()
        time, model_hash = draw.integers(0, 1 << 64, 2, np.uint64).tolist()
        stamps = {"number": 0x1111 * number, "time": time, "model_hash": model_hash}
        acquisition = Acquisition(max_error=clear, cloud_error=cloudy, nodata=nodata, **stamps)
        frames.append(Frame(cube.clip(low, high), mask, acquisition))
    return frames


def expected(downlink, frames):
    sender = downlink.sender()
    return [packet for frame in frames for packet in sender.packets(*frame)]


def noise(downlink, lines, number=0):
    draw, image = np.random.default_rng(number), downlink.built_for
    cube = draw.integers(0, downlink.kernel.samples.high + 1, (image.nz, lines, image.nx))
    return Frame(cube, draw.random(cube.shape[1:]) < 0.5, Acquisition(number=number))


def changed(frame, **changes):
    return frame._replace(acquisition=frame.acquisition.model_copy(update=changes))


def with_rates_and_discarding(downlink, frames):
    """Rates from far too low to far too high, with the frames' ceilings or with none."""
    rates = [0.3, 1, 2.5, 4, 30, 1.7] if downlink.parts.takes_rate else [None]
    results = []
    for number, frame in enumerate(2 * frames):
        discards = downlink.parts.takes_discard and number % 3 == 1
        frame = changed(frame, rate=rates[number % len(rates)], discard_cloud=discards)
        results.append(frame if number < len(frames) else changed(frame, **NO_CEILINGS))
    return results


@pytest.mark.parametrize("stalls", [NO_STALLS, STALLS])
def test_the_core_gives_the_softwares_packets(downlink, stalls):
    frames = varied_frames(downlink, 2 * LINES + 1)
    assert downlink.simulate(frames, stalls).packets == expected(downlink, frames)


@pytest.mark.parametrize("stalls", [NO_STALLS, STALLS])
def test_so_it_does_under_a_rate(downlink, stalls):
    frames = with_rates_and_discarding(downlink, varied_frames(downlink, 5 * LINES + 1, seed=1))
    assert downlink.simulate(frames, stalls).packets == expected(downlink, frames)


@pytest.mark.parametrize("name", ["in_loop", "hybrid", "standard"])
@pytest.mark.parametrize("rate", [None, 2])
def test_so_it_does_where_a_segment_has_one_clear_pixel_or_none(request, name, rate):
    downlink = request.getfixturevalue(name)
    frame = changed(varied_frames(downlink, 5 * LINES)[0], discard_cloud=True, rate=rate)
    mask = np.ones_like(frame.mask)
    mask[LINES, 0] = mask[3 * LINES - 1, -1] = False
    frames = [frame._replace(mask=mask), changed(frame, discard_cloud=False)._replace(mask=mask)]
    assert downlink.simulate(frames, STALLS).packets == expected(downlink, frames)


def test_a_long_strip_meets_its_rate(hybrid):
    draw, shape = np.random.default_rng(0), (4, 1100, 24)
    cube = 2000 + draw.normal(0, np.linspace(40, 300, shape[1])[:, None], shape).astype(int)
    frames = [Frame(cube, np.zeros(shape[1:], bool), Acquisition(rate=7))]
    run = hybrid.simulate(frames)
    assert run.packets == expected(hybrid, frames)
    assert 8 * len(run.output) / cube.size == pytest.approx(7, rel=0.02)


def test_the_comparison_sees_one_wrong_cloud_bit(in_loop):
    frame = noise(in_loop, LINES)
    other = frame._replace(mask=frame.mask ^ (np.arange(24) == 5))
    assert in_loop.simulate([frame]).packets != expected(in_loop, [other])


@pytest.mark.parametrize("name", ["in_loop", "hybrid"])
def test_noise_goes_through_at_one_sample_a_clock(request, name):
    downlink = request.getfixturevalue(name)
    short, long = (downlink.simulate([noise(downlink, n * LINES)]).cycles for n in (2, 12))
    samples = LINES * 24 * downlink.built_for.nz
    assert (long - short) / 10 == pytest.approx(samples + downlink.parts.pause_clocks, abs=2)


def test_with_all_controls_at_zero_it_is_lossless(in_loop):
    frame = noise(in_loop, LINES + 3)
    beats = in_loop.beats(frame)
    beats[-1] |= flags(in_loop, "last")
    run = in_loop.simulate_beats(beats, dict.fromkeys(in_loop.control_bits, 0))
    assert Receiver(run.output.tobytes()).damage is None
    assert np.array_equal(decode(run.output.tobytes()).cube, frame.cube)


def flags(downlink, *names):
    return sum(1 << downlink.beat[name].offset for name in names)


@pytest.mark.parametrize("name", ["in_loop", "hybrid", "standard"])
@pytest.mark.parametrize("good", [(0, 0), (0, 1), (1, -1), (1, 0), (3, 20), (LINES, -1)])
@pytest.mark.parametrize("fault", ["filler", "cut", "last"])
def test_a_fault_costs_only_the_rest_of_its_segment_or_frame(request, name, fault, good):
    """It strikes the second of three segments, after `good` lines and samples."""
    downlink = request.getfixturevalue(name)
    line = downlink.built_for.nx * downlink.built_for.nz
    first, second = noise(downlink, 3 * LINES, 1), noise(downlink, 3 * LINES, 2)
    beats, at = downlink.beats(first), (LINES + good[0]) * line + good[1]
    beats[at] = flags(downlink, *{"filler", fault})
    resumes = {"filler": at + 1, "cut": 2 * LINES * line, "last": len(beats)}[fault]
    beats = np.concatenate([beats[: at + 1], beats[resumes:]])
    controls = downlink.controls(first.acquisition, 3 * LINES)
    controls["acquisition"] = np.repeat([1, 2], [len(beats), second.cube.size])
    run = downlink.simulate_beats(np.append(beats, downlink.beats(second)), controls, STALLS)

    decoded = decode(run.output.tobytes(), acquisition=1)
    lost = range(at // line, (3 if fault == "last" else 2) * LINES)
    assert decoded.lost == [lost]
    kept = [y for y in range(3 * LINES) if y not in lost]
    assert np.array_equal(decoded.cube[:, kept], first.cube[:, kept])
    assert np.array_equal(decoded.mask[kept], first.mask[kept])
    assert np.array_equal(decode(run.output.tobytes(), acquisition=2).cube, second.cube)


def test_a_fault_at_the_end_of_an_open_ended_frame_is_reported(in_loop):
    beats = in_loop.beats(noise(in_loop, LINES + 3))
    beats[-1] |= flags(in_loop, "last", "filler")
    run = in_loop.simulate_beats(beats, in_loop.controls(Acquisition(), lines=0))
    assert Receiver(run.output.tobytes()).damage == f"any lines from {LINES + 2} on are lost"


def test_after_a_reset_in_mid_frame_the_next_is_right(in_loop):
    frame = noise(in_loop, 2 * LINES)
    beats, controls = in_loop.beats(frame), in_loop.controls(frame.acquisition, 2 * LINES)
    before = beats[: LINES * LINE + 700]
    run = in_loop.simulate_beats(
        np.append(before, beats), controls, STALLS, reset_after=len(before)
    )
    assert run.packets == expected(in_loop, [frame])


def test_the_status_outputs_count_what_was_sent_and_an_upset_spoils_its_segment():
    params = Params(nx=2, nz=1, dynamic_range=4, signed=False, prediction_mode="reduced")
    downlink = Downlink(params, DownlinkSettings(segment_lines=2, error_bits=1), clock_mhz=5)
    block, pulses, words = downlink.block(), [], []
    beats = [3] * 6 + [3, flags(downlink, "cut"), 3, 3]  # two frames of three lines
    pulsing = block.frame_starts, block.frame_ends, block.rate_missed, block.finds_upset

    async def drive(context):
        context.set(block.lines, 3)
        context.set(block.mask_apid, 1)
        context.set(block.o.ready, 1)
        while beats or not context.get(block.idle):
            context.set(block.i.valid, bool(beats))
            context.set(block.i.payload, beats[0] if beats else 0)
            context.set(block.upset, len(beats) == 7)
            context.set(block.acquisition, len(pulses) > 20)
            context.set(block.rate, len(pulses) <= 20)  # far too low, and then none
            ports = block.i.ready, block.o.valid, block.o.payload.data, *pulsing
            _, _, taken, is_given, word, *pulse = await context.tick().sample(*ports)
            del beats[:taken]
            pulses.append(pulse)
            words.extend([word] * is_given)
        counts = block.segments, block.packets, block.short_segments
        assert [context.get(count) for count in counts] == [4, 8, 1]

    simulator = Simulator(block)
    simulator.add_clock(1e-6)
    simulator.add_testbench(drive)
    simulator.run()
    assert np.sum(pulses, axis=0).tolist() == [2, 2, 1, 0]
    assert decode(np.array(words, "<u4").tobytes(), acquisition=0).lost == [range(2)]


def test_lines_too_short_for_the_controller_take_no_rate():
    downlink = Downlink(SENTINEL2.replace(nx=5), DownlinkSettings(), clock_mhz=20)
    with pytest.raises(InputError, match=r"a rate needs lines of \d+ pixels or more, not 5"):
        downlink.controls(Acquisition(rate=2), lines=8)


def test_no_mask_outgrows_its_queue():
    masks = (np.arange(1 << 12)[:, None] >> np.arange(12) & 1).astype(bool)
    longest = max(len(encode_mask(np.tile(line, (8, 1)), np.zeros(8, int))) for line in masks)
    assert 8 * longest == MaskKernel.most_bits(8, 12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"output_word_size": 2}, "output_word_size must be 1 in the downlink core"),
        ({"absolute_error_limit": 1}, "fidelity must be lossless in the downlink core"),
        ({"dynamic_range": 8}, r"error_bits must be in 1\.\.7"),
    ],
)
def test_what_the_core_lacks_is_refused_by_name(changes, message):
    with pytest.raises(InputError, match=message):
        Downlink(SENTINEL2.replace(**changes), DownlinkSettings(), clock_mhz=100)


def random_design(drawn, seed):
    draw = random.Random(seed)
    lossy = re.compile("error_|periodic_|^offset$|fidelity")
    kept = {name for name in drawn.model_fields_set if not lossy.search(name)}
    params = Params(**drawn.model_dump(include=kept))
    if params.dynamic_range < 3:
        pytest.skip("the core needs three bits")
    settings = DownlinkSettings(
        policy=draw.choice(["in-loop", "in-loop", "prequantize", "standard"]),
        segment_lines=draw.choice([1, 3, 64]),
        error_bits=draw.randint(1, min(params.dynamic_range - 1, 16)),
        repeated_pixels=draw.random() < 0.6,
    )
    # The controls must hold for a segment's first three beats.
    return params.replace(nx=max(params.nx, 3), output_word_size=1), settings


@pytest.mark.parametrize("seed", range(100, 116))
def test_the_kernels_give_the_softwares_unit_on_plain_integers(random_params, seed):
    """This also checks each range that the kernels promise."""
    params, settings = random_design(random_params(seed), seed)
    params, settings = params.replace(nx=4), settings.model_copy(update={"segment_lines": 3})
    sender = Sender(params, settings)
    image = sender.image_for((params.nz, 1, params.nx), np.dtype(np.int32), iter([]))
    blank = sender.blank(image, Acquisition(), np.zeros((2, image.nz), int))
    indices = IndexKernel(sender.coded_image(image), blank, settings.error_bits, west_last=seed % 3)
    codes = CodeKernel(indices.params, blank.descriptor, indices.output)
    stand_in = SimpleNamespace(built_for=image, kernel=indices, settings=settings)
    frame = varied_frames(stand_in, 3, seed)[(0, 1, 2, 5)[seed % 4]]
    discards = settings.policy != "prequantize" and seed % 5 < 2
    cube, mask, acquisition = changed(frame, discard_cloud=discards, time=0, model_hash=0)
    mask = mask & (np.arange(4) != 2)

    bits, limits = image.dynamic_range, acquisition.limits(image.nz).ravel()
    beats = (cube.transpose(1, 2, 0) % (1 << bits) | mask[..., None].astype(int) << bits).ravel()
    controls = dict.fromkeys(indices.controls, 0) | {"lines": 3, "frame_lines": 3}
    controls |= {"nodata": acquisition.nodata % (1 << bits), "discard_cloud": int(discards)}
    controls |= zip(np.ravel(indices.ceiling_ports).tolist(), limits.tolist(), strict=True)
    between = [beat.data for beat in indices.run(beats, **controls)]
    words = codes.run(between, discard_cloud=int(discards))
    size = codes.packer.bytes
    unit = b"".join(word.data.to_bytes(size, "little")[: word.keep.bit_count()] for word in words)

    receiver = Receiver(b"".join(sender.packets(cube, mask, acquisition)))
    (window,) = receiver.windows(receiver.grids[0])
    assert unit == window.segment.pack()
    assert not any(beat >> indices.output["is_upset"].offset & 1 for beat in between)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_configurations(random_params, seed):
    downlink = Downlink(*random_design(random_params(seed), seed), clock_mhz=50)
    frames = varied_frames(downlink, 7, seed)
    frames += with_rates_and_discarding(downlink, frames)
    assert downlink.simulate(frames, STALLS).packets == expected(downlink, frames)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["in-loop", "prequantize", "standard"])
def test_a_real_scene_and_the_largest_mask_at_full_width(shared, policy):
    path = shared / "satellite/unlabelled/sen12mscr/ROIs1868_summer_s2_cloudy_19_p30.tif"
    cube, mask = read_scene(path).cube, read_scene(path.with_suffix(".teacher-ukis.tif")).cube[0]
    downlink = Downlink(SENTINEL2.replace(nx=512), DownlinkSettings(policy=policy), clock_mhz=100)
    real = Frame(np.tile(cube, 2), np.tile(mask == 1, 2), Acquisition(cloud_error=63))
    frames = [real, varied_frames(downlink, 130)[0]]
    run = downlink.simulate(frames)
    assert run.packets == expected(downlink, frames)
    pixels_a_line = 512 + (policy == "standard")  # its limits take a pixel's time before each line
    assert run.cycles < 1.002 * 13 * pixels_a_line * sum(len(frame.mask) for frame in frames)
