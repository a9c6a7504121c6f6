"""CPU time of every verb and of its Python function, on three sizes of input.

    python benchmarks/verbs.py [CASE ...]

A command's time includes Python's start and all imports. A function's is taken after a first call
on the tiny input has loaded its libraries. Each is of one run, and includes child processes.
Cases marked † get an empty build cache, since their whole result is cached. The others find their
model and simulator compiled. Nothing is synthesised or routed.
"""

import argparse
import contextlib
import functools
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np

import hw_flow
from hw_flow.scenes import (
    example_cloud_mask,
    example_scene,
    read_scene,
    write_mask,
    write_scene,
)

OUT = Path("out")  # emptied before each run


@functools.cache
def scene(lines: int, columns: int = 512) -> str:
    """Sentinel-2's 13 bands, mirrored to any height."""
    first = example_scene(columns, min(lines, 512))
    cube = np.pad(first.cube, [(0, 0), (0, lines - first.height), (0, 0)], "symmetric")
    write_scene(replace(first, cube=cube), name := f"scene{lines}x{columns}.tif")
    return name


@functools.cache
def hdf5(lines: int) -> str:
    with h5py.File(name := f"scene{lines}.h5", "w") as file:
        file["counts"] = read_scene(scene(lines)).cube.transpose(1, 0, 2)
    return name


@functools.cache
def stream(lines: int, suffix: str, policy: str = "in-loop") -> str:
    options = {"cloud_error": 15, "policy": policy} if suffix == "ccsds" else {}
    return str(hw_flow.compress(scene(lines), f"{policy}{lines}.{suffix}", **options).output)


@functools.cache
def labelled(count: int) -> str:
    for seed in range(count):
        image = example_scene(128, 128, seed)
        write_scene(image, f"labelled{count}/{seed}.tif")
        write_mask(example_cloud_mask(128, 128, seed), image, f"labelled{count}/{seed}.label.tif")
    return f"labelled{count}"


@functools.cache
def patches(count: int) -> str:
    """As many of each cloud level."""
    random, blank = np.random.default_rng(0), example_scene(64, 64)
    for number in range(count):
        cube = random.normal((1600, 3000, 6000)[number % 3], 20, (13, 64, 64))
        write_scene(replace(blank, cube=cube.astype(np.uint16)), f"patches{count}/{number}.tif")
    return f"patches{count}"


def recipe(steps: int, channels: int = 16) -> str:
    (path := Path(f"recipe{steps}x{channels}.toml")).write_text(
        f"base = 'default'\nnetwork.channels = {[channels, 2 * channels, 4 * channels]}\n"
        f"training.contrast_filters = 0\n"
        f"training.float_steps = {steps // 2}\ntraining.steps = {steps // 2}\n"
        "training.batch = 4\ntraining.crop = 32\n"
    )
    return str(path)


@functools.cache
def model(channels: int) -> str:
    return str(
        hw_flow.train(recipe(2, channels), labelled(2), f"model{channels}.safetensors").model
    )


def compressor(bands: int, lanes: int = 1) -> str:
    (path := Path(f"compressor{bands}x{lanes}.toml")).write_text(
        f"width = 512\nsamples_per_clock = {lanes}\n"
        f"compressor = {{nz = {bands}, dynamic_range = 16, signed = false}}\n"
    )
    return str(path)


def camera(width: int) -> str:
    """A payload for staggered bands in BIL order."""
    (path := Path(f"camera{width}.toml")).write_text(
        f"width = {width}\npart = 'xcku060'\nscreen.model = 'vnir'\n"
        "compressor = {nz = 13, dynamic_range = 16, signed = false}\n"
        f"sensor = {{order = 'bil', line_offsets = {list(range(13))}}}\n"
    )
    return str(path)


@dataclass
class Call:
    """Arguments and options have the same names in the command and in its function."""

    verb: str
    arguments: list[object]
    options: dict[str, object] = field(default_factory=dict)

    def as_command(self) -> None:
        words = [each[0] if isinstance(each, list) else each for each in self.arguments]
        for name, value in self.options.items():
            name = {"models": "model", "quantizers": "quantizer"}.get(name, name)
            value = value[0] if isinstance(value, list) else value
            words += [f"--{name.replace('_', '-')}", *[value] * (value is not True)]
        command = [sys.executable, "-m", "hw_flow", self.verb, *map(str, words)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            sys.exit(done.stderr or done.stdout)

    def as_function(self) -> None:
        function = getattr(hw_flow, self.verb.replace("-", "_"))
        with contextlib.redirect_stdout(sys.stderr):
            function(*self.arguments, **self.options)


@dataclass
class Case:
    unit: str
    sizes: tuple[int, ...]
    call: Callable[[int], Call]
    uncached: bool = False


def call(verb: str, *arguments: object, to: str | None = None, **options: object) -> Call:
    return Call(verb, list(arguments), options | ({"output": OUT / to} if to else {}))


def compressing(**options: object) -> Case:
    return Case(*LINES, lambda n: call("compress", scene(n), to="a.ccsds", **options))


def verifying(sizes: tuple[int, ...], **options: object) -> Case:
    return Case(LINES[0], sizes, lambda n: call("verify", "lossless", scene(n), lines=n, **options))


def training(verb: str, to: str, **options: object) -> Case:
    return Case(*STEPS, lambda n: call(verb, recipe(n), data=labelled(8), to=to, **options))


def building(unit: str, sizes: tuple[int, ...], design: Callable[[int], str]) -> Case:
    return Case(unit, sizes, lambda n: call("build", design(n), to="a", target="verilog"), True)


LINES = "lines of 13 x 512", (16, 512, 5120)
SCENES = "scenes of 13 x 128 x 128", (2, 8, 80)
STEPS = "steps of four crops", (2, 10, 100)
BANDS = "bands", (3, 13, 130)
CHANNELS = "first-level channels", (2, 16, 52)  # the weights grow with their square

CASES = {
    "compress-c123": Case(*LINES, lambda n: call("compress", scene(n), to="a.c123")),
    "compress-hdf5": Case(*LINES, lambda n: call("compress", hdf5(n), to="a.c123", axes="bil")),
    "compress-cloud-error": compressing(cloud_error=15),
    "compress-standard": compressing(cloud_error=15, policy="standard"),
    "compress-discard-cloud": compressing(discard_cloud=True),
    "compress-rate": compressing(rate=2),
    "compress-staggered": Case(
        *LINES, lambda n: call("compress", scene(n), to="a.ccsds", design=camera(512), rate=2)
    ),
    "decompress-c123": Case(*LINES, lambda n: call("decompress", stream(n, "c123"), to="a.tif")),
    "decompress-ccsds": Case(*LINES, lambda n: call("decompress", stream(n, "ccsds"), to="a.tif")),
    "inspect": Case(*LINES, lambda n: call("inspect", stream(n, "ccsds"), scene(n))),
    "extract": Case(*LINES, lambda n: call("extract", stream(n, "ccsds", "standard"), to="a")),
    "screen": Case(*LINES, lambda n: call("screen", scene(n), to="a.tif")),
    "evaluate": Case(*SCENES, lambda n: call("evaluate", ["default"], data=labelled(n), to="a")),
    "rate-distortion": Case(
        SCENES[0],
        (1, 2, 20),
        lambda n: call("rate-distortion", ["default"], data=labelled(n), to="a"),
    ),
    "balance": Case(
        "patches of 13 x 64 x 64",
        (9, 90, 900),
        lambda n: call("balance", patches(n), to="a", size=n // 3, stratified=True),
    ),
    "train": training("train", "a.safetensors"),
    "cross-validate": training("cross-validate", "a", folds=2),
    "compare-quantizers": training("compare-quantizers", "a", quantizers=["lsq"], seeds=[0]),
    "export": Case(*CHANNELS, lambda n: call("export", model(n), to="a.onnx"), uncached=True),
    "estimate-screen": Case(
        *CHANNELS, lambda n: call("estimate", "screen", models=[model(n)]), uncached=True
    ),
    "estimate-compressor": Case(*BANDS, lambda n: call("estimate", compressor(n)), uncached=True),
    "build-compressor": building(*BANDS, compressor),
    "build-lanes": building("lanes, of 224 bands", (1, 2, 20), lambda n: compressor(224, n)),
    "build-camera": building("columns", (16, 512, 5120), camera),
    "verify": verifying((2, 32, 320)),
    "verify-coverage": verifying((2, 32, 320), coverage=True),
    "verify-waveform": verifying((1, 2, 20), waveform=OUT / "a.vcd"),
    "verify-upsets": Case(
        "upsets", (1, 20, 200), lambda n: call("verify", "lossless", lines=2, upsets=n)
    ),
    "demo": Case(
        "lines of 13 x 256", (16, 128, 1280), lambda n: call("demo", scene(n, 256), to="a")
    ),
}


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work: Callable[[], None], uncached: bool = False) -> str:
    shutil.rmtree(OUT, ignore_errors=True)
    with patch.dict(os.environ, {"XDG_CACHE_HOME": str(OUT.absolute())} if uncached else {}):
        started = cpu_seconds()
        work()
        return f"{cpu_seconds() - started:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; all if none is named")
    cases = {name: CASES[name] for name in parser.parse_args().cases or CASES}
    print("| Case | Sizes | Command, s | Function, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(f"| --help | | {timed(call('--help').as_command)} | |")
        for name, case in cases.items():
            calls = list(map(case.call, case.sizes))
            timed(calls[0].as_function)
            functions = ", ".join(timed(each.as_function, case.uncached) for each in calls)
            commands = ", ".join(timed(each.as_command, case.uncached) for each in calls)
            sizes = f"{', '.join(map(str, case.sizes))} {case.unit}"
            print(
                f"| {name}{' †' * case.uncached} | {sizes} | {commands} | {functions} |", flush=True
            )


if __name__ == "__main__":
    main()
