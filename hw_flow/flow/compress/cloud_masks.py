"""The mask that `compress` sends: from a model or a file, and on each grid of its scene."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hw_flow.datasets.labels import CLOUD, Origin, lies_in, truth_of
from hw_flow.errors import InputError
from hw_flow.scenes import Source, open_scene
from hw_flow.scenes.alignment import aligned_mask
from hw_flow.scenes.scene import has_data

_NO_DATA = 255


class CloudMask:
    """Holds a bit for each pixel of a scene's finest grid."""

    def __init__(
        self, source: Source, blocks: Iterable[np.ndarray], line_offsets: Sequence[int] = (0,)
    ) -> None:
        """With `line_offsets`, the blocks are of the sensor's frame, and the mask is aligned."""
        bits = np.concatenate([np.packbits(block, axis=1) for block in blocks])
        self._bits = aligned_mask(bits, line_offsets)
        self._lines, self._columns = len(self._bits), source.width

    def on_grid(self, grid: Source, first: int, last: int) -> np.ndarray:
        """Some lines of `grid`. A coarse pixel is cloudy only if all that it overlaps are."""
        tops, bottoms = _overlaps(np.arange(first, last), grid.height, self._lines)
        bits = self._bits[tops[0] : bottoms[-1] + 1]
        fine = np.unpackbits(bits, axis=1, count=self._columns).view(bool)
        if (grid.height, grid.width) == (self._lines, self._columns):
            return fine
        lefts, rights = _overlaps(np.arange(grid.width), grid.width, self._columns)
        rows = np.logical_and.reduceat(fine, tops - tops[0]) & fine[bottoms - tops[0]]
        return np.logical_and.reduceat(rows, lefts, axis=1) & rows[:, rights]


def _overlaps(pixels: np.ndarray, count: int, fine_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last fine pixel under each."""
    return pixels * fine_count // count, ((pixels + 1) * fine_count - 1) // count


def stored_mask(path: Path, source: Source, line_offsets: Sequence[int] | None = None) -> CloudMask:
    """From a mask or a label. Only what it calls cloud is: neither shadow nor no-data."""
    return CloudMask(source, _stored_blocks(path, source), line_offsets or (0,))


def _stored_blocks(path: Path, source: Source) -> Iterator[np.ndarray]:
    has_cloud = has_stray_255 = False
    with open_scene(path) as file:
        _require_same_grid(file, source)
        for first in range(0, file.height, file.window_lines):
            lines = first, min(first + file.window_lines, file.height)
            cube, mask_band = file.samples(*lines), file.mask_band(*lines)
            has_stray_255 |= file.nodata != _NO_DATA and _NO_DATA in cube[0]
            values = np.where(has_data(cube[0], file.nodata), cube[0], np.uint8(_NO_DATA))
            try:
                cloudy = lies_in(truth_of(values, Origin.PEOPLE), CLOUD)
            except InputError as error:
                raise InputError(f"the mask {path}: {error}") from None
            cloudy = cloudy if mask_band is None else cloudy & mask_band
            has_cloud |= bool(cloudy.any())
            yield cloudy
    if has_stray_255 and not has_cloud:
        raise InputError(
            f"the mask {path} has 255 and no 1, so 255 may mean cloud or no data; "
            "write cloud as 1, or make 255 the file's no-data value"
        )


def _require_same_grid(mask: Source, scene: Source) -> None:
    if mask.shape[1:] != scene.shape[1:]:
        sizes = f"{scene.shape[1:]}, not {mask.shape[1:]}"
        raise InputError(f"the mask {mask.path} must have its scene's lines and columns {sizes}")
    if not mask.covers_same_ground(scene):
        raise InputError(f"the mask {mask.path} must cover the same ground as {scene.path}")
