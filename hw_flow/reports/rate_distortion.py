"""What `rate-distortion` writes: a plot and a table for each kind of label, and for rates."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hw_flow.reports.page import write_report
from hw_flow.reports.plots import add_legend, svg_url
from hw_flow.reports.study import LABEL_NAMES, NO_MASK, Point, SceneTrials, Study

_Curves = dict[str, list[Point]]


def write_study(path: Path, study: Study, data: str) -> None:
    sections: dict[str, _Curves] = {}
    for point in study.points:
        sections.setdefault(point.labels, {}).setdefault(point.mask, []).append(point)
    plots = {labels: _plot(curves) for labels, curves in sections.items()}
    rate_plot = _rate_plot(study.rate_trials) if study.rate_trials else None
    context = {"sections": sections, "plots": plots, "rate_plot": rate_plot, "no_mask": NO_MASK}
    write_report("rate_distortion.html", path, study=study, data=data, **context)


def _plot(curves: _Curves) -> str:
    figure = Figure(figsize=(11, 5), layout="constrained")
    by_error, by_harm = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    styles = dict.fromkeys(LABEL_NAMES.values(), ("black", "--")) | {NO_MASK: ("grey", ":")}
    lines = []
    for index, (name, points) in enumerate(curves.items()):
        colour, dashes = styles.get(name, (f"C{index}", "-" if index < 10 else "-."))
        style = {"color": colour, "linestyle": dashes, "marker": "o", "markersize": 4}
        rates = [point.bits_per_sample for point in points]
        lines += by_error.plot([point.mse for point in points], rates, **style)
        by_harm.plot([point.clear_degraded or 0 for point in points], rates, **style)
    start = curves[NO_MASK][0]
    by_error.plot(start.mse, start.bits_per_sample, "*", color="grey", markersize=16)
    by_error.set(xlabel="MSE, in counts squared", ylabel="bits a sample")
    by_harm.set_xscale("symlog", linthresh=1e-3, linscale=0.4)
    by_harm.set(xlabel="clear pixels degraded", xlim=(-3e-4, 1.3))
    by_harm.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    add_legend(figure, lines, list(curves), columns=5)
    return svg_url(figure)


def _rate_plot(scenes: list[SceneTrials]) -> str:
    figure = Figure(figsize=(11, 5), layout="constrained")
    by_psnr, by_loss = figure.subplots(1, 2, width_ratios=(3, 2))
    for index, scene in enumerate(scenes):
        colour = f"C{index}"
        for points, style in ((scene.fixed_limits, "-"), (scene.trials, "o")):
            bits, psnrs = [each.bits_per_sample for each in points], [each.psnr for each in points]
            by_psnr.plot(bits, np.array(psnrs, float), style, color=colour, linewidth=1)
        for each in scene.trials:
            if each.psnr and each.curve_psnr:
                miss, loss = each.bits_per_sample / each.rate - 1, each.curve_psnr - each.psnr
                by_loss.plot(100 * miss, loss, "o", color=colour)
    by_psnr.set(
        xlabel="bits a sample", ylabel="PSNR in dB", title="Fixed limits, and rates as dots"
    )
    by_loss.set(xlabel="bits over the rate, in %", ylabel="dB below the curve")
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return svg_url(figure)
