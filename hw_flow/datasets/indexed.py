"""A folder whose `index.csv` lists each scene with its labels, group and split."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np

from hw_flow.datasets.item import Item, file_reader
from hw_flow.datasets.labels import Origin
from hw_flow.datasets.patch_files import open_patch
from hw_flow.datasets.splits import SPLITS, canonical_group, split_named
from hw_flow.datasets.tasks import CLOUDS
from hw_flow.errors import InputError, near_name
from hw_flow.progress import log
from hw_flow.scenes import ReadingOptions, Scene, canonical_band, open_scene
from hw_flow.tables import number_in, read_csv

_Row = dict[str, str]

_REQUIRED_COLUMNS = ("path", "group", "split")
_OPTIONAL_COLUMNS = (
    *("label_path", "label_value", "label_origin"),
    *("task", "bands", "dn_scale", "dn_offset"),
)
_LIKE_A_COLUMN = 0.8  # difflib's ratio, from which an unknown column is taken for a misspelling
_LINES_TO_NAME = 5

_BETWEEN_BANDS = re.compile(r"""[\s,;|/+\[\](){}'"]+""")
_NUMBERED_BAND = re.compile(r"B\d+A?(_\d+M)?", re.IGNORECASE)


def indexed_items(
    index: Path, bands: Sequence[str], task: str | None, reading: ReadingOptions
) -> list[Item]:
    """The rows that do not lack one of `bands`, and have a label of `task`.

    Without a task they need only a split, and their labels are not read.
    """
    rows = _rows(index, _REQUIRED_COLUMNS)
    # An index that names no task is of the task at hand.
    unnamed = CLOUDS if any(row.get("task") for _, row in rows) else task
    items, left_out = [], defaultdict(list)
    first_of_group: dict[str, tuple[int, Item]] = {}
    for line, row in rows:
        with _at(index, line):
            own_task = row.get("task") or unnamed
            is_ours = bool(task and own_task and _is_task(own_task, task))
            labels, origin = _labels(index.parent, row, task, is_ours)
            if not (labels if task else row["split"]):
                other = f"of the task {own_task}" if task and not is_ours else None
                left_out[other or f"without a {'label' if task else 'split'}"].append(line)
                continue
            options = overridden(_scaling(row), reading)
            item = _item(index.parent, row, labels, origin, options)
            key = canonical_group(item.group) if item.group_is_named else item.group
            first_line, first = first_of_group.setdefault(key, (line, item))
            if first.split != item.split:
                raise ValueError(
                    f"group {item.group} must be in one split, not both {first.split} "
                    f"({first.group} on line {first_line}) and {item.split}"
                )
            if "bands" in reading or _has_bands(index.parent, row, bands, options):
                items.append(item)
            else:
                left_out["lacking a band"].append(line)
    wanted = f"a label of {task}" if task else "a split"
    log.info("%d of %d rows have %s and %s", len(items), len(rows), wanted, " ".join(bands))
    for reason, lines in left_out.items():
        named = ", ".join(map(str, lines[:_LINES_TO_NAME])) + ", ..." * (
            len(lines) > _LINES_TO_NAME
        )
        log.info("  %d %s: line %s", len(lines), reason, named)
    return items


def stated_scalings(folder: Path) -> dict[str, ReadingOptions]:
    """By path, the scale and offset to reflectance that the folder's index gives, if it has one."""
    index, scalings = folder / "index.csv", {}
    for line, row in _rows(index, ("path",)) if index.is_file() else ():
        with _at(index, line):
            if scaling := _scaling(row):
                scalings[_path(row["path"]).as_posix()] = scaling
    return scalings


def overridden(stated: ReadingOptions, given: ReadingOptions) -> ReadingOptions:
    """The user's scale or offset takes the place of both of an index's, as it does of a file's."""
    return given if given.keys() & {"scale", "offset"} else stated | given


def _rows(index: Path, required: Sequence[str]) -> list[tuple[int, _Row]]:
    rows = list(read_csv(index, required, strict=True))
    columns = rows[0][1].keys() if rows else set()
    absent = [name for name in _OPTIONAL_COLUMNS if name not in columns]
    for column in sorted(columns - {*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS}):
        if near := get_close_matches(column, absent, 1, _LIKE_A_COLUMN):
            raise InputError(f"{index} has the column {column}; call it {near[0]}, or less like it")
    return rows


@contextmanager
def _at(index: Path, line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{index}, line {line}: {error}") from None


def _is_task(own: str, wanted: str) -> bool:
    """`Cloud` is `clouds`. Any other name that is nearly the wanted one may be a slip."""
    one, other = (canonical_group(name).removesuffix("s") for name in (own, wanted))
    letters = [re.sub(r"\d", "", name) for name in (one, other)]
    if letters[0] != letters[1] and (hint := near_name(own, [wanted])):
        raise ValueError(f"the task {own!r:.80} is too like {wanted} to be left out{hint}")
    return one == other


def _labels(
    folder: Path, row: _Row, task: str | None, is_ours: bool
) -> tuple[list[Path | int], Origin]:
    by_model = row.get("label_origin", "").lower().startswith("model")
    origin = Origin.MODELS if by_model else Origin.PEOPLE
    if is_ours and row.get("label_path"):
        return [folder / _path(row["label_path"])], origin
    if is_ours and (cell := row.get("label_value")):
        value = number_in(cell, "label_value")
        if value < 0 or not value.is_integer():
            raise ValueError(f"label_value must be a whole number from 0, not {cell!r}")
        return [int(value)], origin
    if task == CLOUDS:
        teachers = [name for name in row if name.startswith("teacher_") and name.endswith("_path")]
        return [folder / _path(row[name]) for name in teachers if row[name]], Origin.MODELS
    return [], origin


def _item(
    folder: Path, row: _Row, labels: list[Path | int], origin: Origin, reading: ReadingOptions
) -> Item:
    if not row["path"]:
        raise ValueError("path is empty")
    if not (split := split_named(row["split"])):
        raise ValueError(f"split must be one of {', '.join(SPLITS)}, not {row['split']!r}")
    name = _path(row["path"]).as_posix()
    return Item(
        name=name,
        reader=partial(_read, folder / name, labels, _listed_bands(row), reading),
        origin=origin,
        group=row["group"] or name,
        split=split,
        group_is_named=bool(row["group"]),
        image=folder / name,
    )


def _read(
    image: Path, labels: list[Path | int], listed: list[str], reading: ReadingOptions
) -> tuple[Scene, Sequence[np.ndarray]]:
    return file_reader(image, labels, _with_names(image, listed, reading))()


def _with_names(image: Path, listed: list[str], reading: ReadingOptions) -> ReadingOptions:
    """The row's `bands` name those of a file that names none."""
    if not listed or "bands" in reading:
        return reading
    with open_scene(image, **reading) as source:
        unnamed = [band.name for band in source.bands] == [""] * len(listed)
    return reading | {"bands": listed} if unnamed else reading


def _has_bands(folder: Path, row: _Row, bands: Sequence[str], reading: ReadingOptions) -> bool:
    """A cell that is no plain list, such as `13`, `all` or `B1-B12`, leaves it to the file."""
    listed = _listed_bands(row)
    if not listed:
        return True
    if all(map(_NUMBERED_BAND.fullmatch, listed)):
        return set(map(canonical_band, listed)).issuperset(map(canonical_band, bands))
    image = folder / _path(row["path"])
    with open_patch(image, _with_names(image, listed, reading)) as source:
        try:
            for band in bands:
                source.band_index(band)
        except InputError:  # unnamed bands stay in, so that reading them says what to do
            return not any(source.band_names) and len(source.bands) >= len(bands)
    return True


def _listed_bands(row: _Row) -> list[str]:
    return [name for name in _BETWEEN_BANDS.split(row.get("bands", "")) if name]


def _path(cell: str) -> Path:
    return Path(cell.replace("\\", "/"))


def _scaling(row: _Row) -> ReadingOptions:
    """The index gives reflectance as (DN + dn_offset) * dn_scale."""
    if not row.get("dn_scale") and not row.get("dn_offset"):
        return {}
    scale = number_in(row.get("dn_scale", ""), "dn_scale")
    if scale <= 0:
        raise ValueError(f"dn_scale must be above 0, not {row['dn_scale']!r}")
    return {"scale": scale, "offset": number_in(row.get("dn_offset") or "0", "dn_offset") * scale}
