"""Aligning bands that see the same ground some lines apart, as the payload's aligner does.

A band with an offset of n sees a line of ground n lines later than one with 0. The aligned scene is
longer by the spread of the offsets, and holds no-data where a band has not seen the ground. Its
georeferencing is that of the band with the least offset.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from hw_flow.errors import InputError
from hw_flow.scenes.description import transform_from_line
from hw_flow.scenes.rasters import Contents, Raster
from hw_flow.scenes.scene import Scene

Reader = Callable[[int, int], np.ndarray]

_BLOCK_SAMPLES = 1 << 22


def aligned(scene: Scene, offsets: Sequence[int], fill: int | None = None) -> Scene:
    """`fill` becomes the no-data value. Unless it is given, that is the scene's own, or else 0."""
    delays = _delays(offsets, len(scene.cube))
    if not (spread := max(delays)):
        return scene
    fill = fill_value(scene.nodata) if fill is None else fill
    cube = np.full((len(delays), scene.height + spread, scene.width), fill, scene.cube.dtype)
    mask_band = None if scene.mask_band is None else np.ones(cube.shape[1:], bool)
    for band, samples, delay in zip(cube, scene.cube, delays, strict=True):
        band[delay : delay + scene.height] = samples
        if mask_band is not None:
            mask_band[delay : delay + scene.height] &= scene.mask_band
    return replace(
        scene,
        cube=cube,
        nodata=fill,
        mask_band=mask_band,
        survey=None,
        transform=transform_from_line(scene.transform, -spread),
        ancillary=scene.ancillary.from_line(-spread),
    )


def aligned_mask(mask: np.ndarray, offsets: Sequence[int]) -> np.ndarray:
    """A cloud mask of the sensor's frame moves with the first band. The added lines are clear."""
    return np.pad(mask, [(max(offsets) - offsets[0], offsets[0] - min(offsets)), (0, 0)])


def staggered(scene: Scene, offsets: Sequence[int]) -> Scene:
    """What an instrument with these offsets sees of a scene, while every band is over it."""
    delays = _delays(offsets, len(scene.cube))
    if (lines := scene.height - max(delays)) < 1:
        raise InputError(f"offsets {max(delays)} lines apart need more than {scene.height} lines")
    cube = np.stack([band[at : at + lines] for band, at in zip(scene.cube, delays, strict=True)])
    return replace(
        scene,
        cube=cube,
        mask_band=None,
        transform=transform_from_line(scene.transform, max(delays)),
        ancillary=scene.ancillary.from_line(max(delays)),
    )


def fill_value(nodata: float | None) -> int:
    return int(nodata) if nodata is not None and float(nodata).is_integer() else 0


def aligned_contents(contents: Contents, offsets: Sequence[int], fill: int) -> Contents:
    """`aligned` for a file. In memory are only the lines that its bands lie apart."""
    counts = [len(raster.bands) for raster in contents.rasters]
    delays = _delays(offsets, sum(counts))
    if not max(delays):
        return contents
    if len({raster.size for raster in contents.rasters}) > 1:
        raise InputError("bands with line offsets must all have the same lines and columns")
    rasters = [
        _aligned_raster(raster, delays[end - len(raster.bands) : end], max(delays), fill)
        for raster, end in zip(contents.rasters, accumulate(counts), strict=True)
    ]
    return replace(contents, rasters=rasters)


def _delays(offsets: Sequence[int], bands: int) -> list[int]:
    if len(offsets) != bands:
        raise InputError(f"there are {len(offsets)} line offsets, but the scene has {bands} bands")
    latest = max(offsets)
    return [latest - offset for offset in offsets]


def _aligned_raster(raster: Raster, delays: Sequence[int], spread: int, fill: int) -> Raster:
    read_mask = None
    if own_mask := raster.read_mask:
        distinct = sorted(set(delays))

        def copies(first: int, last: int) -> np.ndarray:
            return np.broadcast_to(
                own_mask(first, last), (len(distinct), last - first, raster.width)
            )

        masks = _delayed(replace(raster, read=copies, dtype=np.dtype(bool)), distinct, True)

        def read_mask(first: int, last: int) -> np.ndarray:
            return np.logical_and.reduce(masks(first, last))

    return replace(
        raster,
        bands=tuple(replace(band, nodata=fill) for band in raster.bands),
        height=raster.height + spread,
        read=_delayed(raster, delays, fill),
        read_mask=read_mask,
        transform=transform_from_line(raster.transform, -spread),
        ancillary=raster.ancillary.from_line(-spread),
    )


def _delayed(raster: Raster, delays: Sequence[int], fill: int) -> Reader:
    """Blocks of lines are kept, so that a pass from top to bottom reads the file once."""
    step, bands = max(_BLOCK_SAMPLES // (len(delays) * raster.width), 1), len(delays)

    @functools.lru_cache((max(delays) - min(delays)) // step + 3)
    def block(top: int) -> np.ndarray:
        return raster.read(top, min(top + step, raster.height))

    def read(first: int, last: int) -> np.ndarray:
        cube = np.full((bands, last - first, raster.width), fill, raster.dtype)
        start, end = max(first - max(delays), 0), min(last - min(delays), raster.height)
        for top in range(start - start % step, end, step):
            for z, delay in enumerate(delays):
                low, high = max(top, first - delay), min(top + step, last - delay, raster.height)
                if low < high:
                    lines = block(top)[z, low - top : high - top]
                    cube[z, low + delay - first : high + delay - first] = lines
        return cube

    return read
