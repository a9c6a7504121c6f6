"""The compressor core on the reference part, or on that of --part.

python benchmarks/compressor.py routed [SEED ...]   the shipped designs' size and clock
python benchmarks/compressor.py lanes N ... --scene FILE [--clock MHZ] [--max-error E]
                                                    hyperspectral's rate and size with N lanes
python benchmarks/compressor.py bands               the interval, by the number of bands
python benchmarks/compressor.py estimate SEED ...   the estimate's error, on drawn configurations
python benchmarks/compressor.py synthesised         the shipped designs, and their estimates
"""

import argparse
import random
from pathlib import Path

from hw_flow.ccsds123 import Params, encode
from hw_flow.eda import nextpnr, yosys
from hw_flow.flow.cores.trial import repeat_or_crop
from hw_flow.flow.designs import load_design
from hw_flow.gateware import Compressor, Image
from hw_flow.hls import Core
from hw_flow.scenes import open_scene
from hw_flow.targets import REFERENCE_PART, Family, Part, Resources, find_part

DESIGNS = ("lossless", "near-lossless")
LINES = 32  # of the image that measures the samples a clock


def shipped(name: str, family: Family, **changes: int) -> Compressor:
    design = load_design(name)
    return Compressor(
        design.compressor.replace(nx=design.width, **changes), design.clock_mhz, family
    )


def drawn(seed: int, family: Family) -> Compressor:
    """Cores such as missions build: 3 to 224 bands of 8 to 20 bits, up to 2,048 wide."""
    draw = random.Random(seed)
    bands, bits = draw.choice([3, 4, 6, 8, 13, 20, 60, 224]), draw.choice([8, 10, 12, 14, 16, 20])
    given = {
        "nx": draw.choice([100, 256, 614, 2048][: 4 if bands < 60 else 2]),
        "nz": bands,
        "dynamic_range": bits,
        "signed": draw.random() < 0.3,
        "entropy_coder": draw.choice(["sample_adaptive", "hybrid"]),
        "output_word_size": draw.choice([1, 1, 2, 3, 4, 8]),
        "prediction_bands": draw.choice([0, 1, 2, 3, 3, 5, 8]),
        "prediction_mode": draw.choice(["full", "reduced"]),
        "local_sum": draw.choice(["wide_", "narrow_"]) + draw.choice(["neighbor", "column"]),
        "weight_resolution": draw.randint(8, 19),
        "v_min": draw.randint(-4, 0),
        "v_max": draw.randint(0, 6),
        "unary_length_limit": draw.randint(8, 32),
        "rescaling_counter_size": draw.randint(4, 9),
    }
    for kind in draw.choice([[], [], ["absolute"], ["absolute"], ["absolute", "relative"]]):
        given[f"{kind}_error_limit"] = (0,) * bands if bands < 60 and draw.random() < 0.3 else 0
        given[f"{kind}_error_bit_depth"] = draw.randint(3, 7)
    if "absolute_error_limit" in given and draw.random() < 0.4:
        given |= {"sample_representative_resolution": 3, "damping": 3, "offset": 3}
    if bands < 60 and draw.random() < 0.2:
        counts = map(Params(**given).exponent_offset_count, range(bands))
        given["weight_exponent_offsets"] = [draw.choices(range(-2, 3), k=n) for n in counts]
    return Compressor(Params.from_dict(given), draw.choice([60, 100, 150]), family)


def routed(part: Part, seeds: list[int]) -> None:
    for name in DESIGNS:
        core = shipped(name, part.family).core
        netlist = yosys.synthesise(core.rtl, core.family)
        for seed in seeds or [1]:
            result = nextpnr.place_and_route(netlist, part, core.clock_mhz, seed)
            print(f"{name}, seed {seed}: {result.fmax_mhz:.1f} MHz, {result.resources}", flush=True)


def lanes(part: Part, counts: list[int], scene: Path, clock: float | None, max_error: int) -> None:
    """The rate is the samples a clock of a simulated image, times the routed clock."""
    design = load_design("hyperspectral")
    params, clock = design.compressor.replace(nx=design.width), clock or design.clock_mhz
    if max_error:
        params = params.replace(absolute_error_limit=max_error, absolute_error_bit_depth=8)
    with open_scene(scene) as source:
        cube = source.read(0, source.height).cube.astype(int)
    cube -= min(cube.min(), 0)  # the design is unsigned
    image = Image(repeat_or_crop(cube, (params.nz, LINES, params.nx)))
    for count in counts:
        compressor = Compressor(params, clock, part.family, count)
        core, run = compressor.core, compressor.simulate([image])
        assert run.packets == [encode(image.cube, compressor.params_for(image))]
        result = nextpnr.place_and_route(yosys.synthesise(core.rtl, core.family), part, clock)
        per_clock, lut = image.cube.size / run.cycles, result.resources.lut
        rate, estimated = per_clock * result.fmax_mhz, sum(core.estimate().values(), Resources())
        print(
            f"{count} lanes: {per_clock:.2f} samples a clock x {result.fmax_mhz:.1f} MHz = "
            f"{rate:.0f} Msample/s; {1000 * rate / lut:.0f} ksample/s per LUT; {result.resources}; "
            f"estimate {estimated.lut / lut - 1:+.1%} LUT, "
            f"{estimated.ff / result.resources.ff - 1:+.1%} FF",
            flush=True,
        )


def bands(part: Part, counts: list[int]) -> None:
    for name in DESIGNS:
        for count in counts or range(1, 14):
            schedule = shipped(name, part.family, nz=count).core.schedule
            full_rate = f"full rate up to {schedule.full_rate_mhz} MHz"
            print(f"{name}, {count} bands: interval {schedule.interval}, {full_rate}", flush=True)


def estimate(part: Part, seeds: list[int]) -> None:
    for seed in seeds:
        _compare(f"seed {seed}", drawn(seed, part.family).core)


def synthesised(part: Part, _: list[int]) -> None:
    for name in DESIGNS:
        _compare(name, shipped(name, part.family).core)


def _compare(name: str, core: Core) -> None:
    found = yosys.synthesise(core.rtl, core.family).resources
    estimated = sum(core.estimate().values(), Resources())
    print(
        f"{name}: {found.lut} LUT, {estimated.lut / found.lut - 1:+.1%}; "
        f"{found.ff} FF, {estimated.ff / found.ff - 1:+.1%}; "
        f"{found.bram_kbit} kbit, {estimated.bram_kbit - found.bram_kbit:+}; "
        f"{found.uram_kbit} kbit of UltraRAM, {estimated.uram_kbit - found.uram_kbit:+}; "
        f"{found.dsp} DSP, {estimated.dsp - found.dsp:+}",
        flush=True,
    )


if __name__ == "__main__":
    every = routed, bands, estimate, synthesised
    measures = {measure.__name__: measure for measure in every}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=[*measures, "lanes"])
    parser.add_argument("numbers", type=int, nargs="*")
    parser.add_argument("--part", type=find_part, default=REFERENCE_PART)
    parser.add_argument("--scene", type=Path)
    parser.add_argument("--clock", type=float)
    parser.add_argument("--max-error", type=int, default=0)
    given = parser.parse_args()
    if given.measure != "lanes":
        measures[given.measure](given.part, given.numbers)
    elif given.scene:
        lanes(given.part, given.numbers, given.scene, given.clock, given.max_error)
    else:
        parser.error("lanes needs --scene")
