"""The `inspect` verb: what a stream from any encoder holds, and whether it is true to its scene."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hw_flow.ccsds123 import Decoder, Params
from hw_flow.ccsds123.codec import Window
from hw_flow.ccsds123.rules import require
from hw_flow.downlink import PacketIndex, Receiver
from hw_flow.downlink.rate_control import RATE_FRACTION_BITS
from hw_flow.downlink.receiver import Window as ReceivedWindow
from hw_flow.downlink.receptions import Reception, joined_damage
from hw_flow.downlink.segments import Coding, Segment
from hw_flow.errors import InputError
from hw_flow.flow.codec_files import load_params
from hw_flow.flow.image_checksum import ImageChecksum
from hw_flow.flow.recognition import holds_packets, open_image
from hw_flow.progress import progress_bar
from hw_flow.scenes import ReadingOptions, Source, open_scene
from hw_flow.scenes.alignment import fill_value


@dataclass(frozen=True)
class Mismatch:
    band: int
    line: int
    column: int
    expected: float
    decoded: int
    limit: int


@dataclass(frozen=True)
class ListedAcquisition:
    number: int
    apid: int | None  # of its samples
    time: int | None
    segments: int  # that arrived whole
    bytes: int
    decoded: bool  # False if it was not chosen, or has no whole segment
    damage: str | None


@dataclass
class Inspected:
    """Of several acquisitions, `damage` and `acquisitions` cover all, and the rest the first."""

    header: dict[str, Any]  # as `--params` would give it
    header_bytes: int
    bytes: int
    bits_per_sample: float
    damage: str | None = None  # why the body is not a legal one
    checksum: int | None = None  # of a bare image's samples, as a compressor core gives it
    compared: int = 0
    mismatches: int = 0  # samples that are further off than their limit
    largest_error: float = 0
    discarded: int = 0  # samples of cloud that was not sent, which are not compared
    first_mismatch: Mismatch | None = None  # in the stream's order, as later ones follow from it
    downlink: dict[str, Any] | None = None  # what the packets of a .ccsds file say
    acquisitions: list[ListedAcquisition] = field(default_factory=list)  # all in the file


def inspect(
    file: str | Path,
    scene: str | Path | None = None,
    *,
    params: Params | str | Path | None = None,
    acquisition: int | None = None,
    apid: int | None = None,
    time: int | Sequence[int] | None = None,
    checksum: int | None = None,
    line_offsets: Sequence[int] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Inspected:
    """Read a stream's header, decode its body, and compare each sample with `scene` if given.

    Without a scene, every acquisition is decoded unless `acquisition`, `apid` or `time` choose.
    `line_offsets` first align the staggered bands of `scene`, as the payload did.
    """
    require(scene or not line_offsets, "--line-offsets describes a scene, so it needs one")
    tables, summed = load_params(params), ImageChecksum(checksum)
    with ExitStack() as stack:
        stream = stack.enter_context(Path(file).open("rb"))
        whole = None if scene is None else stack.enter_context(open_scene(scene, **reading))
        if whole and line_offsets:
            whole = whole.aligned(line_offsets, fill_value(whole.nodata))
        if holds_packets(stream):
            summed.require_unset()
            index, choice = PacketIndex(stream, time), (acquisition, apid)
            chosen = [index.only(*choice)] if whole else index.matching(*choice)
            return _inspect_acquisitions(index, chosen, tables, whole)
        with open_image(stream, tables, acquisition=acquisition, apid=apid, time=time) as decoder:
            return _inspect_image(decoder, Path(file).stat().st_size, whole, summed)


def _inspect_image(
    decoder: Decoder, size: int, whole: Source | None, summed: ImageChecksum
) -> Inspected:
    image = decoder.image
    source = whole and _grid_of((image.nz, image.ny, image.nx), whole)
    rate = 8 * size / (image.nz * image.ny * image.nx)
    result = Inspected(image.in_header(), decoder.header_bytes, size, rate)
    with progress_bar("Decoding", image.ny, "line") as bar:
        for window in decoder.windows(with_limits=source is not None, salvage=True):
            if source is not None:
                first, lines = window.first_line, window.cube.shape[1]
                expected = source.samples(first, first + lines)
                _compare(result, image.interleave_depth, window, expected)
            summed.add(window.cube, image.dynamic_range)
            bar.update(window.cube.shape[1])
    result.checksum, result.damage = summed.value, decoder.damage or summed.damage
    return result


def _inspect_acquisitions(
    index: PacketIndex, chosen: list[Reception], params: Params, whole: Source | None
) -> Inspected:
    results, damage = [], {}
    for reception in chosen:
        try:
            receiver = Receiver(index, reception, params)
            results.append(_inspect_packets(receiver, params, whole, index.stray_bytes))
            damage[reception] = results[-1].damage
        except InputError as error:
            if len(chosen) == 1:
                raise
            damage[reception] = str(error)
    result = results[0] if results else Inspected({}, 0, 0, 0, downlink={})
    result.damage = joined_damage(chosen, list(damage.values()))
    for each in index.receptions:
        sizes = len(each.whole_segments), sum(each.sizes.values())
        verdict = each in damage, damage.get(each)
        result.acquisitions += [
            ListedAcquisition(each.number, each.apid, each.time, *sizes, *verdict)
        ]
    return result


def _inspect_packets(
    receiver: Receiver, params: Params, whole: Source | None, stray_bytes: int
) -> Inspected:
    """The header is that of the first segment that arrived. Lost lines are not compared."""
    reception, grids = receiver.reception, receiver.grids.values()
    sizes = {f"{kind.name.lower()}_bytes": size for kind, size in reception.sizes.items()}
    shapes = [(grid.bands, grid.lines, grid.columns) for grid in grids]
    size, samples = sum(sizes.values()), sum(map(math.prod, shapes))
    result = Inspected({}, 0, size, 8 * size / samples)
    first_segment: dict[str, Any] = {}
    used = np.zeros(2, int)
    with progress_bar("Decoding", sum(grid.lines for grid in grids), "line") as bar:
        for grid, shape in zip(grids, shapes, strict=True):
            source = whole and _grid_of(shape, whole)
            for window in receiver.windows(grid):
                bar.update(len(window.mask))
                if (segment := window.segment) is None:
                    continue
                if not result.header:
                    first_segment = _describe(segment)
                if segment.image and not result.header:
                    decoder = Decoder(segment.unmarked_image(), params)
                    result.header = decoder.image.in_header()
                    result.header_bytes = decoder.header_bytes
                used = np.maximum(used, _largest_limits(window, segment))
                result.discarded += grid.bands * int(np.count_nonzero(window.discarded))
                if source:
                    _compare_segment(result, window, segment, source)
    result.damage = receiver.damage  # only now, since some shows only in decoding
    result.downlink = {
        "acquisition": reception.number,
        "apid": reception.apid,
        **first_segment,
        "largest_clear_limit": int(used[0]),
        "largest_cloud_limit": int(used[1]),
        "cloud_shares": [share for grid in grids for share in grid.cloud_shares.values()],
        "grids": shapes,
        "segments": sum(len(grid.arrivals) for grid in grids),
        **sizes,
        "stray_bytes": stray_bytes,
    }
    return result


def _largest_limits(window: ReceivedWindow, segment: Segment) -> np.ndarray:
    """That any clear sample, and any cloudy one, was coded with."""
    coded = window.mask == 0, (window.mask == 1) & ~window.discarded
    has_class = np.stack([own.any(axis=1) for own in coded], axis=1)
    return (segment.line_limits(len(window.mask)).max(axis=2) * has_class).max(axis=0)


def _compare_segment(
    result: Inspected, window: ReceivedWindow, segment: Segment, source: Source
) -> None:
    """To or from a guarded value, any error is too much. `standard` guards none."""
    first, decoded, limits = window.first_line, window.cube, window.limits
    expected = source.samples(first, first + len(window.mask))
    if segment.descriptor.coding != Coding.STANDARD:
        for value in segment.descriptor.guarded:
            limits[(expected == value) | (decoded == value)] = 0
    if (discarded := window.discarded).any():
        decoded = np.where(discarded, expected, decoded)
        result.compared -= len(decoded) * int(np.count_nonzero(discarded))
    _compare(result, len(decoded), Window(first, decoded, limits), expected)


def _describe(segment: Segment) -> dict[str, Any]:
    descriptor, (max_error, cloud_error) = segment.descriptor, segment.limits.tolist()
    return {
        "format_version": descriptor.version,
        "time": descriptor.time,
        "model_hash": f"{descriptor.model_hash:016x}",
        "coding": Coding(descriptor.coding).name.lower(),
        "max_error": max_error,
        "cloud_error": cloud_error,
        "nodata": descriptor.nodata,
        "rate": descriptor.rate / (1 << RATE_FRACTION_BITS) or None,
        "discard_cloud": descriptor.discards,
    }


def _grid_of(shape: tuple[int, int, int], source: Source) -> Source:
    grids = {grid.shape: grid for _, grid in source.grids()}
    if shape not in grids:
        found = " and ".join(map(str, grids))
        is_shorter = source.shape[::2] == shape[::2] and source.height < shape[1]
        raise InputError(
            f"the stream's (bands, lines, columns) are {shape}, but {source.path} has {found}"
            + "; if its bands are staggered, give --line-offsets" * is_shorter
        )
    return grids[shape]


def _compare(result: Inspected, depth: int | None, window: Window, expected: np.ndarray) -> None:
    """`depth` is the stream's interleave depth."""
    first, decoded, limits = window
    error = np.abs(
        np.subtract(decoded, expected, dtype=np.result_type(np.int64, expected, decoded))
    )
    wrong = ~(error <= limits)  # so that NaN is wrong too
    result.compared += error.size
    result.mismatches += int(np.count_nonzero(wrong))
    result.largest_error = max(result.largest_error, error.max().item())

    def stream_order(mismatch: Mismatch) -> tuple[int, ...]:
        z, y, x = mismatch.band, mismatch.line, mismatch.column
        return (y, z // depth, x, z) if depth else (z, y, x)

    found = [result.first_mismatch] if result.first_mismatch else []
    for z in np.flatnonzero(wrong.any(axis=(1, 2))).tolist():
        y, x = divmod(int(wrong[z].argmax()), decoded.shape[2])
        values = (array[z, y, x].item() for array in (expected, decoded, limits))
        found.append(Mismatch(z, first + y, x, *values))
    result.first_mismatch = min(found, key=stream_order, default=None)
