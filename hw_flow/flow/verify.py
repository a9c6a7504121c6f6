"""The `verify` verb."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np

from hw_flow.ccsds123.rules import require_range
from hw_flow.eda.coverage import covered_share
from hw_flow.eda.netlists import synthesised
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.errors import InputError, SimulationError
from hw_flow.flow.compress.cloud_masks import stored_mask
from hw_flow.flow.cores import make_core
from hw_flow.flow.cores.comparison import Comparison, Mismatch
from hw_flow.flow.cores.interface import Core
from hw_flow.flow.cores.trial import Limit, Trial
from hw_flow.flow.cores.upsets import FRAMES, MOST_UPSETS, Campaign, Outcome, Run, campaign
from hw_flow.flow.designs import DesignSource
from hw_flow.gateware.payload.driver import Received
from hw_flow.outputs import files_among, new_file
from hw_flow.reports.rows import Rate
from hw_flow.scenes import ReadingOptions, Scene, Source, open_scene

DEFAULT_LINES = 256
GENERATED = "a generated scene"


@dataclass(frozen=True)
class Verification:
    compared: int
    mismatches: int
    first_mismatch: Mismatch | None
    cycles: int | None
    samples: int  # fed in
    pixels: int
    input: str  # how the scene was fitted to the design
    limits: dict[str, Any]  # the run-time error limits
    basis: str
    stages: list[Comparison]
    rate: Rate  # of the design, not of this run
    remarks: list[str]
    upsets: Campaign | None = None
    coverage: float | None = None  # the share of the lines in `always` blocks that ran

    @property
    def fails(self) -> bool:
        return bool(self.mismatches or (self.upsets and self.upsets.fails))

    @classmethod
    def of(
        cls,
        core: Core,
        trial: Trial,
        stages: list[Comparison],
        cycles: int | None,
        fed: str,
        basis: str = "simulated",
    ) -> "Verification":
        return cls(
            **_totals(stages),
            cycles=cycles,
            samples=trial.cube.size,
            pixels=trial.cube[0].size,
            input=fed,
            limits=trial.limits,
            basis=basis,
            rate=core.rate(),
            remarks=[*core.remarks, *(stage.remark for stage in stages if stage.remark)],
        )

    def with_stages(self, stages: list[Comparison]) -> "Verification":
        return replace(self, **_totals(stages))


def verify(
    design: DesignSource,
    scene: str | Path | None = None,
    *,
    lines: int | None = None,
    max_error: int | Sequence[int] | None = None,
    cloud_error: int | Sequence[int] | None = None,
    rate: float | None = None,
    discard_cloud: bool = False,
    mask: str | Path | None = None,
    stall_percent: int = 0,
    seed: int = 0,
    rtl: str | Path | None = None,
    cpp: bool = False,
    netlist: bool = False,
    port: str | Path | None = None,
    upsets: int = 0,
    waveform: str | Path | None = None,
    coverage: bool = False,
    output: str | Path | None = None,
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Verification:
    """Compare the hardware with the golden model, over `lines` or the scene's first 256.

    `rtl` is a Verilog file to check in place of the design's own, such as an edited copy of what
    `build` wrote. What runs may also be the HLS C++, the synthesised netlist, or the board on a
    serial `port`. `max_error` and `cloud_error` are run-time limits; without them, limits that
    make the quantizer work are chosen. `output` gets the stream or packets that came out.
    A payload also takes `rate` and `discard_cloud`, as `compress` does.
    `mask` is the file of a cloud mask, for a payload with no screen.

    `upsets` is a number of further runs, in each of which one random bit of state is flipped. Each
    has three frames of `lines`, which are then few unless given. `waveform` gets a VCD file.
    """
    if lines is not None and lines < 1:
        raise InputError(f"lines must be at least 1, not {lines}")
    if cpp and (rtl or stall_percent or netlist):
        raise InputError("C simulation takes none of --rtl, --stalls and --netlist")
    if port and (rtl or stall_percent or netlist or cpp):
        raise InputError("a board takes none of --rtl, --stalls, --netlist and --cpp")
    require_range("upsets", upsets, 0, MOST_UPSETS)
    if (upsets or waveform or coverage) and (cpp or port):
        raise InputError(
            "--upsets, --waveform and --coverage need the Verilog, not --cpp or --port"
        )
    if netlist and (upsets or coverage):
        raise InputError("--netlist takes neither --upsets nor --coverage")
    if waveform and Path(waveform).suffix.lower() != ".vcd":
        raise InputError(f"a waveform is a VCD file, so its name must end in .vcd, not {waveform}")
    if scene is None and (given := [name for name, value in reading.items() if value is not None]):
        raise InputError(f"--{given[0]} describes a scene's file, so it needs a scene")
    if mask and scene is None:
        raise InputError("--mask needs the scene that it belongs to")
    stalls, core = Stalls(stall_percent, stall_percent, seed), make_core(design)
    losses = {"max_error": max_error, "cloud_error": cloud_error, "rate": rate}
    limits = _limits(core, losses | {"discard_cloud": discard_cloud or None})
    lines = lines or (core.short_lines if upsets else None)
    read_lines = (lines or DEFAULT_LINES) * (FRAMES if upsets else 1)
    if output and not core.gives_stream:
        raise InputError("only a compressor or a payload has a stream for --output")
    if scene is None:
        image, name, remarks = core.example(lines=DEFAULT_LINES, seed=seed), GENERATED, []
        shape, inputs = image.cube.shape, files_among(design, rtl)
        cloudy = None
    else:
        with open_scene(scene, sensor=core.design.sensor, **reading) as source:
            image = source.read(0, min(read_lines, source.height))
            name, remarks, shape = Path(scene).name, source.remarks, source.shape
            inputs = [*source.files, *files_among(design, rtl, mask)]
            cloudy = _read_mask(Path(mask), source, image.height) if mask else None
    with ExitStack() as stack:
        stream, waves = (
            stack.enter_context(new_file(Path(path), force=force, inputs=inputs)) if path else None
            for path in (output, waveform)
        )
        counts = Path(stack.enter_context(TemporaryDirectory())) if coverage else None
        frames = _frames(
            core, image, cloudy, lines or image.height, limits, FRAMES if upsets else 1
        )
        trial, basis, last_stages = frames[0], "simulated", []
        if port:
            from hw_flow.flow.cores.board import run_on_board

            seen, self_test = run_on_board(core, trial, port)
            basis, last_stages = "board", [self_test]
        elif cpp:
            seen = _simulate_cpp(core, trial)
        else:
            verilog, simulate = Rtl(core.top, Path(rtl)) if rtl else core.rtl(), core.simulate
            if netlist:  # synthesis leaves no inner stream to record
                verilog, simulate = synthesised(verilog, core.family), core.simulate_ports
                basis = "simulated netlist"
            seen = simulate(trial, replace(verilog, waveform=waves, coverage=counts), stalls)
        if stream:
            stream.write_bytes(seen.data.tobytes())
        share = covered_share(counts.iterdir()) if counts else None
    stages = [*trial.judge(seen), *last_stages]
    result = Verification.of(core, trial, stages, seen.cycles, _fed(trial, shape, name), basis)
    if upsets and not result.mismatches:
        result = replace(result, upsets=_strike(core, frames, verilog, stalls, upsets))
    return replace(result, remarks=[*remarks, *result.remarks], coverage=share)


def _frames(
    core: Core,
    scene: Scene,
    mask: np.ndarray | None,
    lines: int,
    limits: Mapping[str, Limit],
    count: int,
) -> list[Trial]:
    """They start further and further down the scene, so that none can pass for another."""
    frames = []
    for first in range(0, count * lines, lines):
        part = replace(scene, cube=np.roll(scene.cube, -first, axis=1)) if first else scene
        if mask is None:
            frames.append(core.trial(part, lines, limits))
        else:
            frames.append(core.masked_trial(part, np.roll(mask, -first, axis=0), lines, limits))
    return frames


def _strike(core: Core, frames: list[Trial], rtl: Rtl, stalls: Stalls, upsets: int) -> Campaign:
    joined = frames[0].followed_by(*frames[1:])
    harmless = set()  # most upsets leave the same bytes, which need not be decoded again

    def run(struck: Rtl) -> Run:
        try:
            seen = core.simulate_ports(joined, struck, stalls)
        except SimulationError:
            return Run(Outcome.STUCK, 0)
        output = sha256(seen.data.tobytes()).digest(), tuple(seen.ends), tuple(seen.checksums)
        outcome = Outcome.HARMLESS if output in harmless else core.outcome(frames, seen)
        if outcome == Outcome.HARMLESS:
            harmless.add(output)
        return Run(outcome, seen.cycles or 0)

    return campaign(rtl, run, upsets, stalls.seed)


def verify_rtl(core: Core, scene: Scene, name: str, lines: int) -> Verification:
    """The core's own Verilog with no stalls, for the verbs that verify on their way."""
    trial = core.trial(scene, lines)
    seen = core.simulate(trial, core.rtl(), NO_STALLS)
    fed = _fed(trial, scene.cube.shape, name)
    return Verification.of(core, trial, trial.judge(seen), seen.cycles, fed)


def _totals(stages: list[Comparison]) -> dict[str, Any]:
    faults = [stage.first_mismatch for stage in stages if stage.first_mismatch]
    # Wrong values spread downstream, so the first stage with one is the cause. A stage that
    # stops also halts those before it, so missing values point to the cause less surely.
    faults.sort(key=lambda fault: fault.seen is None)
    return {
        "compared": sum(stage.compared for stage in stages),
        "mismatches": sum(stage.mismatches for stage in stages),
        "first_mismatch": faults[0] if faults else None,
        "stages": stages,
    }


def _limits(core: Core, given: Mapping[str, float | Sequence[int] | None]) -> dict[str, Limit]:
    limits: dict[str, Limit] = {}
    for name, limit in given.items():
        if limit is None:
            continue
        if name not in core.limit_names:
            raise InputError(f"{core.kind} takes no --{name.replace('_', '-')}")
        limits[name] = tuple(limit) if isinstance(limit, Iterable) else limit
    return limits


def _read_mask(path: Path, source: Source, lines: int) -> np.ndarray:
    return stored_mask(path, source).on_grid(source, 0, lines)


def _simulate_cpp(core: Core, trial: Trial) -> Received:
    if core.cpp_simulator is None:
        raise InputError(f"{core.kind} has no HLS C++; only a compressor has")
    return core.cpp_simulator(trial)


def _fed(trial: Trial, shape: tuple[int, ...], name: str) -> str:
    size, own_size = (
        f"{bands} bands of {lines} lines by {columns} columns"
        for bands, lines, columns in (trial.cube.shape, shape)
    )
    fitted = "whole" if size == own_size else f"repeated or cropped to {size}"
    return f"{name} ({own_size}), {fitted}" + (f"; {trial.note}" if trial.note else "")
