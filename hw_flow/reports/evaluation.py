"""What `evaluate` writes: a report, and every curve as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hw_flow.dataflow.agreement import Agreement
from hw_flow.networks.metrics import Score, Tally
from hw_flow.networks.scoring import Case, ClassRow, CostRow, Row
from hw_flow.reports.error_maps import COLOURS, Gallery
from hw_flow.reports.page import write_report
from hw_flow.reports.plots import add_legend, svg_url
from hw_flow.tables import write_csv

_CURVE_THRESHOLDS = np.arange(1, 100) / 100
_TITLES = {
    "tpr": "TPR",
    "fpr": "FPR",
    "precision": "Precision",
    "boa": "BOA",
    "iou": "IoU",
    "f1": "F1",
}


def write_evaluation(
    folder: Path,
    title: str,
    rows: Sequence[Row | ClassRow],
    tallies: Mapping[Case, Tally],
    gallery: Gallery,
    *,
    remark: str,
    ties: Mapping[str, Agreement] | None = None,
    costs: Sequence[CostRow] = (),
) -> None:
    if tallies:
        _write_curves(folder / "curves.csv", tallies)
        _write_groups(folder / "groups.csv", tallies)
    if heads := [row for row in rows if isinstance(row, ClassRow)]:
        _write_confusions(folder / "confusion.csv", heads)
    # Each model is plotted in its first mode; the tables have the others.
    plotted: dict[tuple[str, str], dict[str, Tally]] = {}
    for case, tally in tallies.items():
        plotted.setdefault((case.labels, case.output), {}).setdefault(case.model, tally)
    plots = {section: _plot(models) for section, models in plotted.items()}
    write_report(
        "evaluation.html",
        folder / "report.html",
        heading=title,
        remark=remark,
        screens=[row for row in rows if isinstance(row, Row)],
        heads=heads,
        ties=ties,
        costs=costs,
        plots=plots,
        gallery=gallery,
        colours=COLOURS,
    )


def _write_groups(path: Path, tallies: Mapping[Case, Tally]) -> None:
    columns = *Case._fields, "group", "positives", "negatives", "hits", "false_alarms"
    rows = (
        [*case, group, *counts]
        for case, tally in tallies.items()
        for group, counts in tally.by_group().items()
    )
    write_csv(path, columns, rows)


def _write_confusions(path: Path, heads: Sequence[ClassRow]) -> None:
    cells = (
        (row.labels, row.model, row.head, labelled, predicted, count)
        for row in heads
        for labelled, counts in zip(row.classes, row.confusion, strict=True)
        for predicted, count in zip(row.classes, counts, strict=True)
    )
    write_csv(path, ("labels", "model", "head", "labelled", "predicted", "count"), cells)


def _write_curves(path: Path, tallies: Mapping[Case, Tally]) -> None:
    columns = [*Case._fields, *(field.name for field in fields(Score))]
    rows = (
        [*case, *astuple(tally.score(threshold))]
        for case, tally in tallies.items()
        for threshold in _CURVE_THRESHOLDS
    )
    write_csv(path, columns, rows)


def _plot(models: dict[str, Tally]) -> str:
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    roc, log_roc, *by_threshold = figure.subplots(2, 4).flat
    lines = []
    for index, tally in enumerate(models.values()):
        style = {"color": f"C{index}", "linestyle": "-" if index < 10 else "--"}
        if curve := tally.roc():
            roc.plot(*curve, **style)
            log_roc.plot(*curve, **style)
        scores = [tally.score(threshold) for threshold in _CURVE_THRESHOLDS]
        for axes, (metric, title) in zip(by_threshold, _TITLES.items(), strict=True):
            values = np.array([getattr(score, metric) for score in scores], float)
            (line,) = axes.plot(_CURVE_THRESHOLDS, values, **style)
            axes.set(title=title, xlabel="threshold", xlim=(0, 1))
        lines.append(line)
    roc.set(title="ROC", xlabel="FPR", ylabel="TPR", xlim=(0, 1), ylim=(0, 1))
    log_roc.set(title="Log-ROC", xlabel="FPR", xlim=(1e-4, 1), ylim=(0, 1), xscale="log")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    add_legend(figure, lines, list(models), columns=5)
    return svg_url(figure)
