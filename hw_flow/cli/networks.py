"""The verbs that train and use networks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from hw_flow.cli.options import (
    MODEL_HELP,
    Force,
    Json,
    Model,
    OutputFile,
    OutputFolder,
    Reading,
    Scene,
    reads_scenes,
    whole_numbers,
)
from hw_flow.cli.running import run, table

if TYPE_CHECKING:
    from hw_flow.flow.compare_quantizers import QuantizerComparison
    from hw_flow.flow.cross_validate import CrossValidation
    from hw_flow.flow.evaluate import Evaluation
    from hw_flow.flow.export import Exported
    from hw_flow.flow.screen import Screened
    from hw_flow.networks.metrics import Interval, Score
    from hw_flow.networks.scoring import ClassRow, CostRow, Row
    from hw_flow.networks.services.training import ServiceResult
    from hw_flow.networks.training import TrainingResult

verbs = typer.Typer()

Recipe = Annotated[str, Argument(help="A shipped name or a TOML file.")]
Data = Annotated[list[Path], Option(help="A folder of labelled images. Several are pooled.")]
Fpr = Annotated[float, Option(help="The false-alarm rate at which screens are compared.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask cluster to train on.")]

_RATIO_HEADINGS = ("IoU", "TPR", "FPR")
_MIOU_HEADINGS = ("mIoU", "weighted")


@verbs.command()
@reads_scenes
def train(
    recipe: Recipe,
    data: Data,
    output: OutputFile,
    reading: Reading,
    start: Annotated[
        str | None, Option(help="A screen to fine-tune, or a float one to quantize.")
    ] = None,
    backbone: Annotated[
        str | None, Option(help="For a head: a trained backbone, in place of the shipped one.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train a cloud screen, a backbone or a head. If interrupted, the same command resumes."""
    from hw_flow.flow.train import train

    run(
        lambda: train(recipe, data, output, start=start, backbone=backbone, force=force, **reading),
        _describe_train,
        json,
    )


def _describe_train(result: "TrainingResult | ServiceResult") -> str:
    from hw_flow.networks.services.training import ServiceResult

    headings: tuple[str, ...]
    rows: list[tuple]
    if isinstance(result, ServiceResult):
        headings = _MIOU_HEADINGS
        rows = [
            (each.split, each.labels, each.scenes, _ratio(each.miou), _ratio(each.weighted_miou))
            for each in result.scores
        ]
    else:
        headings = _RATIO_HEADINGS
        rows = [
            (each.split, each.labels, each.scenes, *_ratios(each.score)) for each in result.scores
        ]
    scores = [table([("split", "labels", "scenes", *headings), *rows])] if rows else []
    return "\n".join([f"Wrote {result.model} after {result.steps:,} steps.", *scores])


@verbs.command()
@reads_scenes
def evaluate(
    models: Annotated[list[str], Argument(help=MODEL_HELP)],
    data: Data,
    reading: Reading,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the report.")
    ] = None,
    split: Annotated[str, Option(help="unseen, train, val, test or all.")] = "unseen",
    mode: Annotated[
        list[str] | None,
        Option(help="full, slices:LINES, windows:LINES:SHIFT or thesis. Repeatable."),
    ] = None,
    fpr: Fpr = 0.02,
    ties: Annotated[bool, Option("--ties", help="Compare with the QONNX files too.")] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Score cloud screens or heads against labels."""
    from hw_flow.flow.evaluate import evaluate

    run(
        lambda: evaluate(
            models,
            data,
            output,
            split=split,
            modes=mode or (),
            fpr=fpr,
            ties=ties,
            force=force,
            **reading,
        ),
        _describe_evaluate,
        json,
        failed=lambda result: any(found.unexplained for found in result.ties.values()),
    )


def _describe_evaluate(result: "Evaluation") -> str:
    from hw_flow.networks.scoring import ClassRow, Row

    parts = []
    if screens := [row for row in result.rows if isinstance(row, Row)]:
        parts.append(_describe_screens(screens))
    if heads := [row for row in result.rows if isinstance(row, ClassRow)]:
        parts.append(_describe_heads(heads, result.costs))
    lines = ["\n\n".join(parts), f"{result.left_out} scenes were left out."]
    lines += [
        f"{model}: {found.ties:,} rounding ties and {found.unexplained:,} other differences from "
        f"its QONNX file in {found.activations:,} activations; the masks differ at "
        f"{found.differing_pixels:,} of {found.pixels:,} pixels."
        for model, found in result.ties.items()
    ]
    return "\n".join([*lines, f"Wrote {result.report}."] if result.report else lines)


def _describe_screens(rows: "list[Row]") -> str:
    headings = ("labels", "output", "model", "mode", "scenes", *_RATIO_HEADINGS, "AUC")
    cells = [
        (
            *(row.labels, row.output, row.model, row.mode, row.scenes),
            *(*_ratios(row.scores[0]), _ratio(row.auc)),
            _ratio(row.matched.iou) + _bracketed(row.matched.iou_interval) if row.matched else "-",
        )
        for row in rows
    ]
    lines = [table([(*headings, "matched IoU"), *cells]), "IoU, TPR and FPR are at threshold 0.5."]
    if matched := next((row.matched for row in rows if row.matched), None):
        lines[-1] += f" The matched IoU is at FPR {matched.fpr:g}, with its 95% interval."
    return "\n".join(lines)


def _describe_heads(rows: "list[ClassRow]", costs: "list[CostRow]") -> str:
    scores = [
        (
            *(row.head, row.labels, row.model, row.scenes),
            *map(_ratio, (row.miou, row.weighted_miou)),
            ", ".join(map("{} {}".format, row.classes, map(_ratio, row.ious))),
        )
        for row in rows
    ]
    sizes = [
        (row.model, row.part, f"{row.parameters:,}", f"{row.multiply_adds_per_pixel:,.0f}")
        for row in costs
    ]
    parts = [
        table([("head", "labels", "model", "scenes", *_MIOU_HEADINGS, "IoU"), *scores]),
        table([("model", "part", "parameters", "multiply-adds a pixel"), *sizes]),
    ]
    return "\n\n".join(parts)


@verbs.command()
@reads_scenes
def cross_validate(
    recipe: Recipe,
    data: Data,
    output: OutputFolder,
    reading: Reading,
    folds: Annotated[int, Option(help="How many models to train.")] = 5,
    fpr: Fpr = 0.02,
    scheduler: Scheduler = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Score a screen's recipe. Each group of scenes meets a model that never saw it."""
    from hw_flow.flow.cross_validate import cross_validate

    run(
        lambda: cross_validate(
            recipe, data, output, folds=folds, fpr=fpr, scheduler=scheduler, force=force, **reading
        ),
        _describe_cross_validation,
        json,
    )


def _describe_cross_validation(result: "CrossValidation") -> str:
    spreads = [
        f"{row.output.capitalize()}, {row.labels}: "
        f"IoU {_ratio(row.scores[0].iou)}{_bracketed(row.iou_interval)}. "
        f"The worst scene is {row.worst.scene}, with {row.worst.wrong:.1%} of its pixels wrong."
        for row in result.rows
        if row.worst
    ]
    return "\n".join([_describe_screens(result.rows), *spreads, f"Wrote {result.report}."])


@verbs.command()
@reads_scenes
def compare_quantizers(
    recipe: Recipe,
    data: Data,
    output: OutputFolder,
    reading: Reading,
    quantizer: Annotated[
        list[str] | None,
        Option(help="NAME or NAME:OPTION=VALUE,... Repeatable. Without it, five common ones."),
    ] = None,
    seeds: Annotated[str, Option(help="Each quantizer is trained with each of these.")] = "0,1,2",
    start: Annotated[str | None, Option(help="A float model, in place of the float stage.")] = None,
    fpr: Fpr = 0.02,
    scheduler: Scheduler = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Rank quantizers at equal false alarms. Each is trained from one float parent."""
    from hw_flow.flow.compare_quantizers import QUANTIZERS, compare_quantizers

    numbers = whole_numbers("--seeds", seeds)
    run(
        lambda: compare_quantizers(
            recipe,
            data,
            output,
            quantizers=quantizer or QUANTIZERS,
            seeds=numbers,
            start=start,
            fpr=fpr,
            scheduler=scheduler,
            force=force,
            **reading,
        ),
        _describe_comparison,
        json,
    )


def _describe_comparison(result: "QuantizerComparison") -> str:
    cells = [
        (
            *(row.labels, row.quantizer, _ratio(row.iou) + _bracketed(row.iou_interval)),
            f"{row.change:+.3f}{_bracketed(row.change_interval)}",
            " ".join(map(_ratio, row.seed_ious)),
        )
        for row in result.rows
    ]
    scores = table([("labels", "quantizer", "IoU", "change from floats", "each seed"), *cells])
    basis = f"At FPR {result.fpr:g}, with 95% intervals over groups of scenes."
    return "\n".join([scores, basis, f"Wrote {result.report}."])


@verbs.command()
@reads_scenes
def export(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    output: OutputFile,
    reading: Reading,
    int8: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="Quantize heads on a float backbone, calibrated on this data."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a model as QONNX. Heads on a float backbone give plain ONNX."""
    from hw_flow.flow.export import export

    run(lambda: export(model, output, int8=int8, force=force, **reading), _describe_export, json)


def _describe_export(result: "Exported") -> str:
    return f"Wrote {result.output}."


@verbs.command()
@reads_scenes
def screen(
    scene: Scene,
    output: OutputFile,
    reading: Reading,
    model: Model = "default",
    threshold: Annotated[float, Option(help="The least probability that counts as cloud.")] = 0.5,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write the mask that the hardware would give. Cloud is 1, and clear is 0."""
    from hw_flow.flow.screen import screen

    run(
        lambda: screen(scene, output, model=model, threshold=threshold, force=force, **reading),
        _describe_screen,
        json,
    )


def _describe_screen(result: "Screened") -> str:
    wrote = f"Wrote {result.output}: {result.cloud_fraction:.1%} cloud, by {result.model}."
    return "\n".join([wrote, *result.remarks])


def _ratios(score: "Score") -> list[str]:
    return [_ratio(value) for value in (score.iou, score.tpr, score.fpr)]


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _bracketed(interval: "Interval | None") -> str:
    return " ({:.3f} to {:.3f})".format(*interval) if interval else ""
