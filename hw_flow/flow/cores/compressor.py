"""A design that is a compressor alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hw_flow.ccsds123 import Decoder, decode, encode, mapped_indices
from hw_flow.ccsds123.rules import integer_range, require
from hw_flow.downlink.checksum import checksum
from hw_flow.eda.beats import pack
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import Stalls
from hw_flow.errors import InputError
from hw_flow.flow.cores.comparison import Comparison, Mismatch, compare, difference, place_of
from hw_flow.flow.cores.instructions import instructions
from hw_flow.flow.cores.interface import Core, Project
from hw_flow.flow.cores.trial import NO_LIMITS, Limit, Trial, compare_bytes, repeat_or_crop
from hw_flow.flow.cores.upsets import Outcome
from hw_flow.flow.designs import Design
from hw_flow.gateware import Compressor, Image
from hw_flow.gateware.compressor.kernel import CompressorKernel
from hw_flow.gateware.payload.driver import Received
from hw_flow.gateware.payload.register_map import RegisterMap
from hw_flow.hls import Run
from hw_flow.hls.scheduling import Schedule
from hw_flow.hls.vitis import run_if_installed
from hw_flow.scenes import Scene, example_scene
from hw_flow.targets import Part, Resources


class CompressorCore(Core):
    kind, top = "a compressor", CompressorKernel.name
    limit_names = ("max_error",)

    def __init__(self, design: Design, part: Part) -> None:
        super().__init__(design, part)
        assert design.compressor
        params = design.compressor.replace(nx=design.width)
        order = design.sensor.order if design.sensor else "bip"
        self.compressor = Compressor(
            params, design.clock_mhz, self.family, design.samples_per_clock, order
        )
        self.bands = self.compressor.built_for.nz

    def rtl(self) -> Rtl:
        return self.compressor.core.rtl

    @property
    def instructions(self) -> str:
        return instructions("compressor", compressor=self.compressor)

    @property
    def projects(self) -> Mapping[str, Project]:
        return {"vitis-hls": Project(self.write_vitis_project, run_if_installed)}

    def write_vitis_project(self, folder: Path) -> None:
        self.compressor.write_vitis_project(folder, self.part)

    def price_blocks(self) -> dict[str, Resources]:
        return self.compressor.core.estimate()

    @property
    def schedule(self) -> Schedule:
        return self.compressor.core.schedule

    @property
    def pixels_per_clock(self) -> float:
        core, params = self.compressor.core, self.compressor.built_for
        clocks = self.compressor.beats_per_pixel * self.schedule.interval
        if core.follower and params.entropy_coder == "hybrid":
            # What every scene reaches: samples of low entropy take a turn each, as does padding.
            turns = params.nz + (params.nz % self.compressor.lanes > 0)
            clocks = max(clocks, turns * core.follower.schedule.interval)
        return 1 / clocks

    @property
    def latency_clocks(self) -> int:
        compressor, core = self.compressor, self.compressor.core
        stages = self.schedule.stages + (core.follower.schedule.stages if core.follower else 0)
        reordering = compressor.beats_per_line * (compressor.order == "bil")
        return stages + compressor.kernel.skew.latency * self.schedule.interval + reordering

    @property
    def patience(self) -> int:
        """More than the guard's own, which is rounded up to a power of two."""
        steps = 2 * self.compressor.core.most_silent_steps + self.compressor.beats_per_line
        return self.latency_clocks + steps * self.schedule.interval

    @property
    def clocks_per_line(self) -> float:
        exponent = self.compressor.params.error_update_period_exponent or 0
        pause = self.compressor.kernel.limits.update_steps * self.schedule.interval
        return max(
            super().clocks_per_line + pause / (1 << exponent), self.compressor.beats_per_line
        )

    @cached_property
    def registers(self) -> RegisterMap:
        params = self.compressor.params
        require(
            all(len(set(params.limit_sets(kind))) <= 1 for kind in params.limit_kinds),
            "a board's link sets the limits once for a frame, so leave the list of periodic "
            "limits out of the design",
        )
        return super().registers

    def example(self, width: int = 256, lines: int = 256, seed: int = 0) -> Scene:
        scene, image = example_scene(width, lines, seed), self.compressor.built_for
        _, high = integer_range(image.dynamic_range, image.signed)
        excess = max(int(scene.cube.max()).bit_length() - high.bit_length(), 0)
        return replace(scene, cube=scene.cube >> excess)

    def trial(self, scene: Scene, lines: int, limits: Mapping[str, Limit] = NO_LIMITS) -> Trial:
        cube = repeat_or_crop(scene.cube, (self.bands, lines, self.design.width))
        image = Image(cube, **self._limits(lines, limits.get("max_error")))
        params = self.compressor.params_for(image)
        samples, controls = self.compressor.stimulus([image])
        stream = np.frombuffer(encode(cube, params), np.uint8)
        restored = cube if params.fidelity == "lossless" else decode(stream.tobytes(), params)
        checksums = [checksum(restored, params.dynamic_range)]
        expected = Received(stream, [len(stream)], checksums=checksums)
        name = "periodic_{}_limits" if self.compressor.is_periodic else "{}_error_limit"
        limit_names = map(name.format, params.limit_kinds)
        return Trial(
            cube,
            [dict[str, Any](controls)],
            pack(samples, self.compressor.kernel.input.width),
            np.zeros(len(samples), np.uint8),
            expected,
            partial(self._judge, image, expected),
            {name: getattr(params, name) for name in limit_names},
        )

    def simulate(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        return _received(self.compressor.simulate([_image(trial)], stalls, rtl))

    @property
    def cpp_simulator(self) -> Callable[[Trial], Received]:
        return lambda trial: _received(self.compressor.simulate_cpp([_image(trial)]))

    def outcome(self, frames: Sequence[Trial], seen: Received) -> Outcome:
        """The ground takes an image if it decodes to the checksum that came with it."""
        is_wrong, is_whole = [False] * len(frames), [False] * len(frames)
        right = [(frame.expected.packets[0], frame.expected.checksums[0]) for frame in frames]
        for sent in zip(seen.packets, seen.checksums, strict=True):
            if sent in right:
                matches = [number for number, each in enumerate(right) if each == sent]
            elif (image := self._accepted(*sent)) is None:
                continue
            else:
                matches = [n for n, frame in enumerate(frames) if self._is_close(image, frame)]
            if matches:
                is_whole[next((n for n in matches if not is_whole[n]), matches[0])] = True
            else:
                is_wrong[0] = True
        return Outcome.of(is_wrong=is_wrong, is_whole=is_whole)

    def _accepted(self, stream: bytes, stated: int) -> np.ndarray | None:
        try:
            decoder = Decoder(stream, self.compressor.params)
            (whole,) = decoder.windows(decoder.image.ny)
        except InputError:
            return None
        return whole.cube if checksum(whole.cube, decoder.image.dynamic_range) == stated else None

    def _is_close(self, image: np.ndarray, frame: Trial) -> bool:
        decoder = Decoder(frame.expected.packets[0], self.compressor.params)
        (golden,) = decoder.windows(decoder.image.ny, with_limits=True)
        allowed = 0 if golden.max_error is None else golden.max_error
        is_alike = image.shape == frame.cube.shape
        return is_alike and bool((abs(image.astype(np.int64) - frame.cube) <= allowed).all())

    def _limits(self, lines: int, max_error: Limit | None) -> dict[str, Any]:
        limits = self.compressor.exercising_limits(lines)
        if self.compressor.params.fidelity == "lossless":
            if max_error:
                raise InputError("the design is lossless, so it takes no --max-error")
        elif max_error is not None:
            limits |= {"absolute_error_limit": max_error, "periodic_absolute_limits": None}
        return limits

    def _judge(self, image: Image, expected: Received, seen: Received) -> list[Comparison]:
        """With the inner streams, a fault in the bytes is traced to its sample."""
        stream, ends = compare_bytes("stream", expected, seen)
        # The C++ has no checksum, and a board's link does not carry it.
        checked = [_compare_checksums(expected, seen)] if seen.checksums else []
        if not seen.inner:
            return [stream, ends, *checked]
        cube, run = image.cube, Run(seen.data, seen.ends, seen.inner, seen.cycles)
        golden = mapped_indices(cube, self.compressor.params_for(image))
        indices = compare("predictor", golden, run.probes["index"], "band")
        if self.compressor.output_is_stuck(run):  # then the predictor only stopped for lack of room
            indices = _without_missing(indices)
        if fault := stream.first_mismatch:
            assert fault.byte is not None
            wanted, got = fault.expected, fault.seen
            wrong_bits = 0xFF if wanted is None or got is None else int(wanted) ^ int(got)
            bit = 8 * (fault.byte + 1) - wrong_bits.bit_length()
            stream = replace(stream, first_mismatch=self._located(fault, cube, run, bit))
        if fault := ends.first_mismatch:
            length = len(expected.data)
            last_bit = 8 * min(int(fault.seen or length), length) - 1
            located = self._located(fault, cube, run, last_bit)
            ends = replace(ends, first_mismatch=replace(located, stage=fault.stage))
        return [indices, stream, ends, *checked]

    def _located(self, fault: Mismatch, cube: np.ndarray, run: Run, bit: int) -> Mismatch:
        """The header counts toward the first sample, and what ends the stream toward the last."""
        sample = self.compressor.sample_at_bit(run, bit)
        if bit < 8 * self.compressor.kernel.header_bytes:
            stage = "header"
        else:
            stage = "coder" if sample < cube.size else "tail"
        line, column, band = place_of(min(max(sample, 0), cube.size - 1), cube.shape)
        return replace(fault, stage=stage, line=line, column=column, index=band, byte=bit // 8)


def _compare_checksums(expected: Received, seen: Received) -> Comparison:
    wrong, _, wanted, got = difference(np.array(expected.checksums), np.array(seen.checksums))
    return Comparison(
        "checksum", 1, wrong, Mismatch.unplaced("checksum", wanted, got) if wrong else None
    )


def _image(trial: Trial) -> Image:
    return Image(trial.cube, **trial.limits)


def _received(run: Run) -> Received:
    return Received(run.output, run.ends, run.cycles, run.probes, run.statuses.get("checksum", []))


def _without_missing(comparison: Comparison) -> Comparison:
    """The same count, but no place, if the first fault is that the values stop."""
    stops = comparison.first_mismatch and comparison.first_mismatch.seen is None
    return replace(comparison, first_mismatch=None) if stops else comparison
