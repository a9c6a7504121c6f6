"""The part of `compress` that writes space packets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hw_flow.ccsds123 import ImageParams, Params
from hw_flow.ccsds123.rules import require, require_range
from hw_flow.downlink import (
    Acquisition,
    DownlinkSettings,
    Metadata,
    Sender,
    model_hash,
)
from hw_flow.downlink.mask_bands import encode_mask_band
from hw_flow.downlink.metadata import GridMetadata, usual_band_numbers
from hw_flow.downlink.packets import Kind, kind_of
from hw_flow.downlink.sender import Grid
from hw_flow.downlink.settings import WIDEST_ERROR_BITS
from hw_flow.flow.compress.cloud_masks import CloudMask
from hw_flow.flow.compress.options import PacketOptions
from hw_flow.flow.compress.results import Compressed, summary
from hw_flow.flow.compress.samples import band_labels, counts, exact_bands, guarded_value
from hw_flow.networks.catalogue import find_model
from hw_flow.outputs import new_file
from hw_flow.progress import progress_bar
from hw_flow.scenes import Source

if TYPE_CHECKING:
    from hw_flow.flow.designs import Design

_BUILT_IN = ("policy", "segment_lines", "anscombe", "repeated_pixels")  # fixed in hardware
_RATE_TOLERANCE = 0.02
_APIDS = ("sample_apid", "mask_apid", "metadata_apid")


def write_packets(
    source: Source,
    output: Path,
    params: Params,
    max_error: int | Sequence[int] | None,
    options: PacketOptions,
    design: "Design | None",
    given_mask: CloudMask | None,
    *,
    force: bool,
    inputs: Sequence[Path],
) -> Compressed:
    is_hardware, bands = bool(design and design.downlink), len(source.bands)
    sender, model = _sender(params, options, design), _model(options, design)
    with new_file(output, force=force, inputs=inputs) as scratch:
        numbers, grids = zip(*source.grids(), strict=True)
        images = [sender.image_for(grid.shape, grid.dtype, counts(grid)) for grid in grids]
        highest = min(sender.settings.highest_limit(image.dynamic_range) for image in images)
        asked = _acquisition(options, max_error, model, source.nodata, images)
        asked_limits = asked.limits(bands, highest)
        exact = [z for z in exact_bands(source) if asked_limits[:, z].any()]
        acquisition = asked.with_exact_bands(exact, bands, highest)
        ceiling = int(acquisition.limits(bands).max())
        if is_hardware:
            why = f"the design's error_bits is {sender.settings.error_bits}"
            require_range("an error limit", ceiling, 0, highest, why)
        metadata = _metadata(grids, numbers, images, lossy=ceiling > 0)
        mask = given_mask or _cloud_mask(source, options, model, design if is_hardware else None)
        takes_mask_as_given = bool(design and design.downlink and not design.screen)
        readers = [_Reader(grid, mask, takes_mask_as_given) for grid in grids]
        to_send = [
            Grid(image, grid.height, own, bool(mask), reader.read, None if design else grid.dtype)
            for grid, image, own, reader in zip(grids, images, numbers, readers, strict=True)
        ]
        batches = sender.send(to_send, acquisition, metadata, rate_covers_metadata=not is_hardware)
        grid_bytes, packets, mask_bytes = _write(batches, grids, scratch)
    discards = acquisition.discard_cloud and any(reader.cloudy for reader in readers)
    result = summary(
        source,
        [(output, grid, size) for grid, size in zip(grids, grid_bytes, strict=True)],
        lossless=not (sender.largest_limit or discards),
        left_behind=source.skipped,
        exact_bands=band_labels(source, exact),
        policy=sender.settings.policy,
        packets=packets,
        mask_bytes=mask_bytes,
        cloud_fraction=readers[0].cloudy / (source.height * source.width) if mask else None,
        tightened_segments=sender.tightened_segments,
        largest_limit=sender.largest_limit,
        discards_cloud=acquisition.discard_cloud,
    )
    return _judged(result, acquisition.rate, sender, is_hardware) if acquisition.rate else result


def _judged(result: Compressed, rate: float, sender: Sender, is_hardware: bool) -> Compressed:
    if result.bits_per_sample <= rate * (1 + _RATE_TOLERANCE):
        return replace(result, rate=rate, rate_met=True)
    if sender.params.entropy_coder == "sample_adaptive" and result.bits_per_sample < 1.5:
        why = 'the sample-adaptive coder takes over a bit a sample, so set entropy_coder = "hybrid"'
    elif sender.met_ceilings:
        why = "the ceilings on the errors forbid it, so raise --cloud-error or --max-error"
        why += " (up to what the design's error_bits hold)" * is_hardware
    elif sender.tightened_segments:
        why = "lines with no-data, fill or saturation were kept exact"
    else:
        why = "the scene has too few lines to make up for its first ones and its headers"
    taken = f"the file takes {result.bits_per_sample:.3f}"
    remark = f"the rate of {rate:g} bits a sample was not met, and {taken}: {why}"
    return replace(result, rate=rate, rate_met=False, remarks=[*result.remarks, remark])


def _sender(params: Params, options: PacketOptions, design: "Design | None") -> Sender:
    params, settings = _without_limits(params), _settings(options, design)
    if design is None:
        needs_runs = options.rate or (options.discard_cloud and settings.policy == "standard")
        if needs_runs and "entropy_coder" not in params.model_fields_set:
            params = params.replace(entropy_coder="hybrid")  # no other goes below a bit a sample
    elif design.downlink:
        return Sender(params, settings, sensor=design.sensor_description)
    for name in ("cloud_error", "rate", "discard_cloud") if design else ():
        rule = f"the design is a bare compressor, so it takes no --{name.replace('_', '-')}"
        require(getattr(options, name) in (None, False), rule)
    return Sender(params, settings, exact_extremes=True)


def _acquisition(
    options: PacketOptions,
    max_error: int | Sequence[int] | None,
    model: str | Path | None,
    nodata: float | None,
    images: Sequence[ImageParams],
) -> Acquisition:
    return Acquisition.from_dict(
        {
            "number": options.acquisition or 0,
            "time": options.time or 0,
            "model_hash": model_hash(find_model(model)) if model else 0,
            "max_error": max_error,
            "cloud_error": options.cloud_error,
            "nodata": guarded_value(nodata, images),
            "nodata_is_stated": nodata is not None,
            "rate": options.rate,
            "discard_cloud": options.discard_cloud or False,
        }
    )


class _Reader:
    def __init__(self, grid: Source, mask: CloudMask | None, as_given: bool) -> None:
        """Unless the mask is taken `as_given`, a pixel without data is never cloudy."""
        self._grid, self._mask, self._as_given, self.cloudy = grid, mask, as_given, 0

    def read(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray | None]:
        cube = self._grid.samples(first, last)
        if self._mask is None:
            return cube, None
        cloudy = self._mask.on_grid(self._grid, first, last)
        cloudy = cloudy if self._as_given else cloudy & self._grid.valid(cube, first)
        self.cloudy += int(np.count_nonzero(cloudy))
        return cube, cloudy


def _write(
    batches: Iterator[tuple[int, list[bytes]]], grids: Sequence[Source], path: Path
) -> tuple[list[int], int, int]:
    """Returns the bytes of each grid, the number of packets, and the bytes of the mask's."""
    ends, done = np.cumsum([grid.height for grid in grids]), 0
    grid_bytes, count, mask_bytes = [0] * len(grids), 0, 0
    with path.open("wb") as file, progress_bar("Compressing", int(ends[-1]), "line") as bar:
        for lines, packets in batches:
            done += lines
            grid_bytes[ends.searchsorted(done)] += file.write(b"".join(packets))
            count += len(packets)
            for packet in reversed(packets):  # a segment's mask comes last
                if kind_of(packet) != Kind.MASK:
                    break
                mask_bytes += len(packet)
            bar.update(lines)
    return grid_bytes, count, mask_bytes


def _without_limits(params: Params) -> Params:
    is_fixed = params.error_update_period_exponent is None
    rule = "a .ccsds file takes fixed absolute error limits; relative or periodic ones need .c123"
    require(is_fixed and "relative" not in params.fidelity, rule)
    require(not np.any(params.offset), "a .ccsds file takes no sample representative offset")
    if params.fidelity == "lossless":
        return params
    unset = (f"absolute_error_{name}" for name in ("limit", "bit_depth", "band_dependent"))
    return params.replace(fidelity=None, **dict.fromkeys(unset))


def _settings(options: PacketOptions, design: "Design | None") -> DownlinkSettings:
    built = design.downlink if design else None
    given: dict[str, Any] = dict(built or {"error_bits": WIDEST_ERROR_BITS})
    for name in _BUILT_IN:
        if (value := getattr(options, name)) is not None:
            rule = f"the design's {name} is {given.get(name)}, so it cannot be {value}"
            require(built is None or given[name] == value, rule)
            given[name] = value
    if options.apids is not None:
        rule = f"--apids takes those of samples, mask and metadata, not {len(options.apids)}"
        require(len(options.apids) == len(_APIDS), rule)
        given |= zip(_APIDS, options.apids, strict=True)
    return DownlinkSettings.from_dict(given)


def _model(options: PacketOptions, design: "Design | None") -> str | Path | None:
    require(options.mask is None or options.model is None, "give --model or --mask, not both")
    model = options.model or (design.screen.model if design and design.screen else None)
    needs_mask = options.cloud_error is not None or options.discard_cloud
    if model is None and needs_mask and not (design and design.downlink):
        model = "default"
    model = model if options.mask is None else None
    require(model or options.threshold is None, "--threshold needs a mask from a model")
    return model


def _cloud_mask(
    source: Source, options: PacketOptions, model: str | Path | None, payload: "Design | None"
) -> CloudMask | None:
    if model is None:  # a payload always sends a mask
        clear = np.broadcast_to(False, (source.height, source.width))
        return CloudMask(source, [clear]) if payload else None
    threshold = options.threshold
    if threshold is None and payload and payload.screen:
        threshold = payload.screen.threshold
    return CloudMask(source, _screened(source, model, threshold, bool(payload)))


def _screened(
    source: Source, model: str | Path, threshold: float | None, is_hardware: bool
) -> Iterator[np.ndarray]:
    from hw_flow.flow.models import open_model
    from hw_flow.flow.screen import logit_of, logits_by_lines

    least_logit = logit_of(0.5 if threshold is None else threshold)
    if is_hardware:
        from hw_flow.flow.models.fixed_point import payload_model

        blocks = logits_by_lines(source, payload_model(model))
    else:
        blocks = logits_by_lines(source, open_model(model))
    with progress_bar("Screening", source.height, "line") as bar:
        for logits, valid in blocks:
            yield (logits[0] >= least_logit) & valid
            bar.update(len(valid))


def _metadata(
    grids: Sequence[Source],
    numbers: Sequence[Sequence[int]],
    images: Sequence[ImageParams],
    lossy: bool,
) -> Metadata:
    described = [_describe(grid, image, lossy) for grid, image in zip(grids, images, strict=True)]
    if list(map(tuple, numbers)) != usual_band_numbers([own["band_names"] for own in described]):
        for fields, own in zip(described, numbers, strict=True):
            fields["band_numbers"] = own
    for fields in described[1:]:  # a product's files are long, and the same for every grid
        if fields["ancillary"].documents == described[0]["ancillary"].documents:
            fields["ancillary"] = fields["ancillary"].model_copy(update={"documents": {}})
    return Metadata(grids=tuple(map(GridMetadata.from_dict, described)))


def _describe(grid: Source, image: ImageParams, lossy: bool) -> dict[str, Any]:
    # A float must hold every decoded value, or rounding would add to the error.
    dtype = (
        np.result_type(grid.dtype, image.dtype) if lossy and grid.dtype.kind == "f" else grid.dtype
    )
    fields = dict(grid.description, lines=grid.height, columns=grid.width, dtype=dtype.name)
    if any(grid.description.offset):  # which shows that it was stated, so no key need say so
        del fields["offset_assumed"]
    if grid.has_mask_band:
        fields["mask_band"] = encode_mask_band(grid.mask_band, grid.height)
    return fields
