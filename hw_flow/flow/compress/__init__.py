"""The `compress` verb."""

from collections.abc import Sequence
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hw_flow.ccsds123 import Params
from hw_flow.ccsds123.rules import require
from hw_flow.errors import InputError
from hw_flow.flow.codec_files import IMAGE_SUFFIX, PACKETS_SUFFIX, load_params
from hw_flow.flow.compress.images import write_images
from hw_flow.flow.compress.options import PacketOptions
from hw_flow.flow.compress.results import Compressed
from hw_flow.flow.compress.samples import guarded_value
from hw_flow.outputs import check_new_file, files_among
from hw_flow.scenes import ReadingOptions, Source, open_scene

if TYPE_CHECKING:
    from hw_flow.flow.designs import Design, DesignSource

__all__ = ["Compressed", "PacketOptions", "compress"]


def compress(
    scene: str | Path,
    output: str | Path,
    *,
    max_error: int | Sequence[int] | None = None,
    params: Params | str | Path | None = None,
    design: "DesignSource | None" = None,
    line_offsets: Sequence[int] | None = None,
    force: bool = False,
    **options: Any,
) -> Compressed:
    """Write space packets to a .ccsds file, or a bare CCSDS 123.0-B-2 image to a .c123 file.

    Both are lossless unless asked. `options` are the fields of `ReadingOptions` and of
    `PacketOptions`. A scene of several resolutions gives an image for each. `line_offsets` take the
    place of the design's, as its registers can.
    """
    reading = {name: options.pop(name) for name in ReadingOptions.__annotations__ & options.keys()}
    output, packet_options, hardware = Path(output), PacketOptions(**options), None
    given_files = files_among(scene, params, design, packet_options.mask, packet_options.model)
    check_new_file(output, force=True, inputs=given_files)  # a graver mistake than a wrong ending
    as_packets = _names_packets(output, packet_options)
    if design is not None:
        from hw_flow.flow.designs import load_design

        hardware = load_design(design)
    chosen = _choose_params(max_error, params, hardware, as_packets)
    with open_scene(scene, sensor=hardware.sensor if hardware else None, **reading) as frame:
        inputs = [*frame.files, *given_files]
        if hardware:
            _check_shape(frame, hardware)
        offsets, source = _line_offsets(hardware, line_offsets), frame
        if offsets and hardware and hardware.compressor:
            source = frame.aligned(offsets, guarded_value(frame.nodata, [hardware.compressor]))
        if not as_packets:
            return write_images(
                source, output, chosen, is_hardware=bool(hardware), force=force, inputs=inputs
            )
        from hw_flow.flow.compress.cloud_masks import stored_mask
        from hw_flow.flow.compress.packets import write_packets

        path = packet_options.mask
        mask = None if path is None else stored_mask(Path(path), frame, offsets)
        ceiling = chosen.absolute_error_limit if max_error is None else max_error
        asked = chosen, ceiling, packet_options, hardware, mask
        return write_packets(source, output, *asked, force=force, inputs=inputs)


def _check_shape(source: Source, design: "Design") -> None:
    bands = design.compressor and design.compressor.nz
    for _, grid in source.grids():
        require(
            grid.width == design.width and bands in (None, len(grid.bands)),
            f"the design takes {bands or 'its'} bands of {design.width} columns, but "
            f"{source.path.name} has {len(grid.bands)} bands of {grid.width}",
        )


def _line_offsets(design: "Design | None", offsets: Sequence[int] | None) -> Sequence[int] | None:
    built = design.sensor.line_offsets if design and design.sensor else None
    require(offsets is None or built, "--line-offsets needs a design that has sensor.line_offsets")
    return offsets or built


def _names_packets(output: Path, options: PacketOptions) -> bool:
    suffix, suffixes = output.suffix.lower(), (PACKETS_SUFFIX, IMAGE_SUFFIX)
    if suffix not in suffixes:
        (near,) = get_close_matches(suffix, suffixes, n=1, cutoff=0.6) or [PACKETS_SUFFIX]
        raise InputError(
            f"the output must end in {PACKETS_SUFFIX} for space packets or {IMAGE_SUFFIX} for a "
            f"bare image, not {output.name} (did you mean {output.stem}{near}?)"
        )
    for field in fields(options) if suffix == IMAGE_SUFFIX else ():
        rule = f"--{field.name.replace('_', '-')} needs an output that ends in .ccsds"
        value = getattr(options, field.name)
        require(
            value is None or (field.name, value) == ("discard_cloud", False),
            f"{rule}, not {output.name}",
        )
    return suffix == PACKETS_SUFFIX


def _choose_params(
    max_error: int | Sequence[int] | None,
    params: Params | str | Path | None,
    hardware: "Design | None",
    for_packets: bool,
) -> Params:
    if hardware is not None:
        if params is not None or hardware.compressor is None:
            raise InputError("--design must name a compressor, and leaves no room for --params")
        params = hardware.compressor.replace(nx=hardware.width)
        has_limits = params.fidelity != "lossless" or (for_packets and hardware.downlink)
        if max_error and not has_limits:
            raise InputError("the design is lossless, so it takes no --max-error")
    chosen = load_params(params)
    if max_error is None or (max_error == 0 and chosen.fidelity == "lossless"):
        return chosen
    return chosen.replace(absolute_error_limit=max_error)
