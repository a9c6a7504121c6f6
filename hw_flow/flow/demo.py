"""The `demo` verb: the whole flow on one scene."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from hw_flow.ccsds123 import Params, decode
from hw_flow.eda import tools
from hw_flow.flow.compress import Compressed, compress
from hw_flow.flow.cores.comparison import Comparison, compare, in_stream_order
from hw_flow.flow.cores.payload import EXERCISING_CLOUD_ERROR, PayloadCore
from hw_flow.flow.designs import MOST_WIDTH, SMALLEST_FRAME, Design, load_design
from hw_flow.flow.models import compile_model
from hw_flow.flow.screen import cloud_mask
from hw_flow.flow.verify import Verification, verify_rtl
from hw_flow.outputs import check_new_file, files_among, new_folder
from hw_flow.progress import log
from hw_flow.reports.page import mask_picture, scene_picture, write_report
from hw_flow.reports.rows import Row, shortfalls
from hw_flow.scenes import (
    ReadingOptions,
    Scene,
    example_scene,
    open_scene,
    write_mask,
    write_scene,
)
from hw_flow.targets import REFERENCE_PART, Resources

# The simulation takes a clock for each sample, so it gets only the first lines of a large scene.
GENERATED_SIZE = 512, 256
MOST_SIMULATED_SAMPLES = 512 * 256 * 13
_FEWEST_SIMULATED_LINES = 4


@dataclass(frozen=True)
class CoreResult:
    verification: Verification
    estimate: Row
    blocks: dict[str, Resources]


@dataclass(frozen=True)
class Demo:
    report: Path
    scene: str
    generated: bool
    cloud_fraction: float
    compressed: Compressed  # losslessly
    decoded: Comparison
    packets: Compressed
    cloud_error: int  # of `packets`
    payload: CoreResult
    screen: CoreResult
    compressor: CoreResult
    mismatches: int
    remarks: list[str]


def demo(
    scene: str | Path | None,
    output: str | Path,
    *,
    model: str | Path = "default",
    force: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Demo:
    """Screen, compress, decode, co-simulate the payload, estimate, and write `report.html`."""
    output = Path(output)
    tools.find("verilator")  # better to miss it now than after the slow steps
    inputs = files_among(scene, model)
    with new_folder(output, force=force, inputs=inputs) as scratch:
        for name in ("mask.tif", "scene.c123", "scene.ccsds", "report.html"):
            check_new_file(output / name, force=True, inputs=inputs)
        path = Path(scene) if scene else scratch / "generated-scene.tif"
        if not scene:
            write_scene(example_scene(*GENERATED_SIZE), path)
        with open_scene(path, **reading) as source:
            image, remarks = source.read(), source.remarks
        network = compile_model(model)
        mask = cloud_mask(image, network)  # first, as it refuses a scene whose scaling is in doubt
        write_mask(mask, image, scratch / "mask.tif")
        log.info("Compressing %s", path.name)
        compressed = compress(path, scratch / "scene.c123", **reading)
        decoded = _check_decoding(path, compressed, reading)

        packets = compress(
            path,
            scratch / "scene.ccsds",
            cloud_error=EXERCISING_CLOUD_ERROR,
            model=model,
            **reading,
        )
        core = PayloadCore(
            _design_for(image, model, network.description.input.bands), REFERENCE_PART
        )
        payload, screen, compressor = _exercise(core, image, path.name)

        result = Demo(
            report=output / "report.html",
            scene=path.name,
            generated=not scene,
            cloud_fraction=float(mask.sum() / max(image.valid.sum(), 1)),
            compressed=_moved(compressed, output),
            decoded=decoded,
            packets=_moved(packets, output),
            cloud_error=EXERCISING_CLOUD_ERROR,
            payload=payload,
            screen=screen,
            compressor=compressor,
            mismatches=decoded.mismatches + payload.verification.mismatches,
            remarks=[*remarks, *payload.verification.remarks, *_lacks(payload)],
        )
        picture = scene_picture(image)
        write_report(
            "demo.html",
            scratch / "report.html",
            demo=result,
            scene=image,
            picture=picture,
            mask=mask_picture(picture, mask),
            part=REFERENCE_PART,
            simulator=tools.ask("verilator", "--version"),
        )
    return result


def _lacks(payload: CoreResult) -> list[str]:
    lacks = shortfalls(payload.estimate.resources, REFERENCE_PART.capacity, payload.blocks)
    advice = "; the model compact takes less, and `estimate --part` tries larger parts"
    return [f"on {REFERENCE_PART.name}, {lack}{advice}" for lack in lacks]


def _moved(compressed: Compressed, folder: Path) -> Compressed:
    images = [replace(each, output=folder / each.output.name) for each in compressed.images]
    return replace(compressed, output=images[0].output, images=images)


def _check_decoding(scene: Path, compressed: Compressed, reading: ReadingOptions) -> Comparison:
    """A product of several resolutions has an image for each."""
    with open_scene(scene, **reading) as source:
        checks = [
            compare(
                "decoder",
                grid.read().cube,
                in_stream_order(decode(each.output.read_bytes())),
                "band",
            )
            for (_, grid), each in zip(source.grids(), compressed.images, strict=True)
        ]
    return Comparison(
        "decoder",
        sum(check.compared for check in checks),
        sum(check.mismatches for check in checks),
        next((check.first_mismatch for check in checks if check.first_mismatch), None),
    )


def _design_for(scene: Scene, model: str | Path, needed: tuple[str, ...]) -> Design:
    """The shipped `payload`, with the scene's width and bands."""
    shipped, image = load_design("payload"), Params().for_cube(scene.cube)
    assert shipped.compressor and shipped.downlink  # noqa: PT018
    samples = {"nz": image.nz, "dynamic_range": image.dynamic_range, "signed": image.signed}
    error_bits = min(shipped.downlink.error_bits, image.dynamic_range - 1)
    scale, offset = (
        each[0] if len(set(each)) == 1 else each for each in (scene.scale, scene.offset)
    )
    # The scene's own names may be another sensor's, so only the model's bands keep theirs.
    found = {scene.band_index(name): name for name in needed}
    names = [found.get(z, f"sample {z}") for z in range(image.nz)]
    is_wider = scene.width * image.nz > shipped.width * (shipped.compressor.nz or 0)
    return Design.from_dict(
        {
            "width": min(max(scene.width, SMALLEST_FRAME), MOST_WIDTH),
            "memory": {"raw_delay": True} if is_wider else None,
            "clock_mhz": shipped.clock_mhz,
            "screen": {"model": str(model)},
            "compressor": shipped.compressor.model_dump(exclude_unset=True) | samples,
            "downlink": dict(shipped.downlink) | {"error_bits": error_bits},
            "sensor": {"bands": names, "scale": scale, "offset": offset},
        }
    )


def _exercise(core: PayloadCore, scene: Scene, name: str) -> list[CoreResult]:
    """The payload's result, and then the screen's and the compressor's shares of it."""
    assert core.finder
    most_lines = MOST_SIMULATED_SAMPLES // (core.swath.width * core.swath.bands)
    if core.design.memory:  # the network takes as long again to give its last scores
        most_lines -= math.ceil(core.finder.screen.look_ahead_lines)
    most_lines = max(most_lines, _FEWEST_SIMULATED_LINES)
    whole = verify_rtl(core, scene, name, min(scene.height, most_lines))
    split = [stage.stage for stage in whole.stages].index("mask") + 1
    shares = [
        (whole.stages, core.estimate()),
        (whole.stages[:split], core.finder.screen.price_blocks()),
        (whole.stages[split:], core.downlink.estimate()),
    ]
    return [
        CoreResult(
            whole.with_stages(stages),
            core.row(sum(blocks.values(), Resources()), "estimated"),
            blocks,
        )
        for stages, blocks in shares
    ]
