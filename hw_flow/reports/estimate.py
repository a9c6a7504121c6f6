"""What `estimate` writes: a page with accuracy against resources, and its figures as tables."""

import itertools
import json
from dataclasses import asdict, fields
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hw_flow.datasets import Origin
from hw_flow.networks.accuracy import Accuracy
from hw_flow.reports.page import write_report
from hw_flow.reports.plots import add_legend, svg_url
from hw_flow.reports.rows import RESOURCE_NAMES, Estimate, MemoryUse, Reference, SweepRow
from hw_flow.tables import write_csv

_TITLES = {Origin.PEOPLE: "Labels drawn by people", Origin.MODELS: "Model-labelled masks"}
_MARKERS = "os^DvP<X>"
_LISTS = ("accuracy", "layers", "shortfalls", "remarks", "external_memory")
_LEADING = ("model", "quantizer", "part")
_PLAIN_COLUMNS = [
    *_LEADING,
    *(each.name for each in fields(SweepRow) if each.name not in (*_LEADING, *_LISTS)),
    *(f"memory_{each.name}" for each in fields(MemoryUse)),
]
_LAYER_COLUMNS = [*RESOURCE_NAMES, "cycles", "latency"]


def write_estimate(
    folder: Path, result: Estimate, width: int, lines: int | None, data: list[str]
) -> None:
    """`lines` is the height of a network's frame, and `data` names the folders that were scored."""
    text = json.dumps(asdict(result), default=str, indent=2)
    (folder / "estimate.json").write_text(f"{text}\n", encoding="utf-8")
    _write_tables(folder, result)
    scored: list[SweepRow | Reference] = [*result.rows, *result.references]
    kinds = [labels for labels in Origin if any(_against(labels, each) for each in scored)]
    plots = {
        part: _plot(rows, result.references, kinds)
        for part in result.parts
        if (rows := [row for row in result.rows if row.part == part and row.accuracy])
    }
    write_report(
        "estimate.html",
        folder / "report.html",
        result=result,
        width=width,
        lines=lines,
        data=data,
        plots=plots,
        kinds=kinds,
        against=_against,
    )


def _against(labels: Origin, model: SweepRow | Reference) -> Accuracy | None:
    return next((accuracy for accuracy in model.accuracy if accuracy.labels == labels), None)


def _write_tables(folder: Path, result: Estimate) -> None:
    def cells(model: SweepRow | Reference) -> dict[str, object]:
        found = {"quantizer": "float"} | asdict(model)
        memory = asdict(model).get("external_memory") or {}
        found |= {f"memory_{name}": figure for name, figure in memory.items()}
        for accuracy in model.accuracy:
            found |= {
                f"{accuracy.labels} iou": accuracy.iou,
                f"{accuracy.labels} fpr": accuracy.fpr,
                f"{accuracy.labels} matched iou": accuracy.matched and accuracy.matched.iou,
            }
            found["accuracy basis"] = accuracy.basis
        return found

    scores = [f"{labels} {metric}" for labels in Origin for metric in ("iou", "fpr", "matched iou")]
    columns = [*_PLAIN_COLUMNS, *scores, "accuracy basis"]
    records = [*map(cells, result.rows), *map(cells, result.references)]
    write_csv(folder / "estimate.csv", columns, (map(each.get, columns) for each in records))
    write_csv(
        folder / "layers.csv",
        ["model", "part", "clocks_per_pixel", "layer", *_LAYER_COLUMNS],
        (
            [row.model, row.part, row.clocks_per_pixel, layer.name]
            + [getattr(layer, column) for column in _LAYER_COLUMNS]
            for row in result.rows
            for layer in row.layers
        ),
    )


def _plot(rows: list[SweepRow], references: list[Reference], kinds: list[Origin]) -> str:
    """A model's rates lie along a line, since a rate changes its size but not its masks."""
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    lines: dict[str, Line2D] = {}
    for axes, labels in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        lines |= _panel(axes, labels, rows, references)
        axes.set(title=_TITLES[labels], xlabel=f"LUT, {rows[0].basis}")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", nbins=6)
        axes.margins(0.1)
        axes.grid(alpha=0.3)
    add_legend(figure, lines.values(), list(lines), columns=4)
    return svg_url(figure)


def _panel(
    axes: Axes, labels: Origin, rows: list[SweepRow], references: list[Reference]
) -> dict[str, Line2D]:
    """A threshold of 0.5 would rank calibration, so IoU is taken at equal false alarms."""
    models: list[SweepRow | Reference] = [*rows, *references]
    scores = {
        str(model.model): accuracy
        for model in models
        if (accuracy := _against(labels, model)) and accuracy.iou is not None
    }
    matched = {name: each.matched for name, each in scores.items() if each.matched}
    points: dict[str, tuple[float | None, tuple[float, float] | None]]
    if matched and len(matched) == len(scores):
        points = {name: (each.iou, each.iou_interval) for name, each in matched.items()}
        axes.set_ylabel(f"IoU at {next(iter(matched.values())).fpr:.0%} false alarms")
    else:
        points = {name: (each.iou, None) for name, each in scores.items()}
        axes.set_ylabel("IoU at threshold 0.5")

    lines = {}
    for index, (name, group) in enumerate(itertools.groupby(rows, lambda row: str(row.model))):
        luts, (iou, interval) = sorted(row.lut for row in group), points.get(name, (None, None))
        if iou is not None:
            marker, colour = _MARKERS[index % len(_MARKERS)], f"C{index}"
            (lines[name],) = axes.plot(
                luts, [iou] * len(luts), color=colour, marker=marker, linewidth=0.6
            )
            if interval:
                axes.vlines(luts, *interval, color=colour, linewidth=1, alpha=0.6)
    for index, reference in enumerate(references):
        iou, _ = points.get(reference.model, (None, None))
        if iou is not None:
            dashes = (0, (6, 3, *(1, 3) * index))
            line = axes.axhline(iou, color="0.35", linestyle=dashes, linewidth=1)
            lines[f"{reference.model} (float)"] = line
    return lines
