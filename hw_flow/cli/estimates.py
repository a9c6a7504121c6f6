"""The verb that estimates resources."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from hw_flow.cli.options import MODEL_HELP, Design, Force, Json, Reading, reads_scenes
from hw_flow.cli.running import run, table

if TYPE_CHECKING:
    from hw_flow.networks.accuracy import Accuracy
    from hw_flow.reports.rows import Estimate, Row, SweepRow
    from hw_flow.targets import Resources

verbs = Typer()

PART_HELP = "A part, if not the design's own: a name such as xczu7ev, or a TOML file."


@verbs.command()
@reads_scenes
def estimate(
    design: Design,
    *,
    model: Annotated[list[str] | None, Option(help=f"{MODEL_HELP} Repeat for more rows.")] = None,
    clocks_per_pixel: Annotated[
        list[int] | None, Option(help="A rate, if not the design's own. Repeat for more rows.")
    ] = None,
    part: Annotated[
        list[str] | None,
        Option(help=f"{PART_HELP} Repeat for more rows."),
    ] = None,
    synth: Annotated[bool, Option("--synth", help="Count the cells that Yosys makes.")] = False,
    data: Annotated[
        list[Path] | None, Option(help="Measure accuracy on this labelled folder. Repeat to pool.")
    ] = None,
    reading: Reading,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A folder for the report, as HTML, CSV and JSON."),
    ] = None,
    scheduler: Annotated[str | None, Option(help="A Dask cluster, as tcp://host:8786.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Give a design's resources, rate and accuracy. Each model, rate and part has a row."""
    from hw_flow.flow.estimate import estimate

    run(
        lambda: estimate(
            design,
            model or (),
            part=part or None,
            clocks_per_pixel=clocks_per_pixel or (),
            synth=synth,
            data=data,
            output=output,
            scheduler=scheduler,
            force=force,
            **reading,
        ),
        _describe_estimate,
        json,
    )


def _describe_estimate(result: Estimate) -> str:
    sections = [
        _describe_part(part, capacity, [row for row in result.rows if row.part == part])
        for part, capacity in result.parts.items()
    ]
    scores = {row.model: row.accuracy for row in result.rows}
    scores |= {reference.model: reference.accuracy for reference in result.references}
    if lines := [(name, *_accuracy_cells(each)) for name in scores for each in scores[name]]:
        sections.append(
            table([("model", "labels", "IoU", "FPR", "IoU at matched FPR", "basis"), *lines])
        )
    if result.schedule:
        sections.append("The compressor's schedule:\n" + result.schedule.partition("\nstage")[0])
    if result.report:
        sections.append(f"Wrote {result.report}, and its tables beside it.")
    return "\n\n".join(sections)


def _describe_part(part: str, capacity: Resources, rows: list[SweepRow]) -> str:
    columns = [
        row_columns(row)
        | {"cycles": _count(row.cycles), "latency": _count(row.latency)}
        | {"fits": "yes" if row.fits else "NO"}
        for row in rows
    ]
    available = {"model": "available", **_resource_columns(capacity)}
    lines = [f"{part}, {rows[0].basis}", table_of([*columns, available])]
    for row in rows:
        name = len(rows) > 1 and f"{row.model} at {row.clocks_per_pixel} clocks a pixel"
        lines += [f"{name or 'The design'} does not fit: {lack}." for lack in row.shortfalls]
        lines += [f"{name}: {demand}" if name else demand for demand in row.demands]
        lines += [f"{name or 'Note'}: {remark}." for remark in row.remarks]
    return "\n".join(lines)


def _accuracy_cells(accuracy: Accuracy) -> tuple[str, ...]:
    iou = "-" if accuracy.iou is None else f"{accuracy.iou:.3f}"
    fpr = "-" if accuracy.fpr is None else f"{accuracy.fpr:.2%}"
    matched = "-"
    if accuracy.matched and accuracy.matched.iou is not None:
        matched = f"{accuracy.matched.iou:.3f} at {accuracy.matched.fpr:.0%}"
    return accuracy.labels, iou, fpr, matched, accuracy.basis


def _count(number: int | None) -> str | None:
    return None if number is None else f"{number:,}"


def _resource_columns(used: Row | Resources) -> dict[str, str | None]:
    return {
        "LUT": _count(used.lut),
        "FF": _count(used.ff),
        "BRAM kbit": _count(used.bram_kbit),
        "URAM kbit": _count(used.uram_kbit or None),
        "DSP": _count(used.dsp),
    }


def row_columns(row: Row) -> dict[str, str | None]:
    return {
        "model": row.model,
        **_resource_columns(row),
        f"MHz, {row.clock_basis}": f"{row.clock_mhz:g}",
        "Msample/s": f"{row.samples_per_second / 1e6:,.1f}",
        "lines/s": f"{row.lines_per_second:,.0f}",
        "look-ahead": None if row.look_ahead_lines is None else f"{row.look_ahead_lines:g} lines",
        "stock FINN LUT": _count(row.finn_lut),
    }


def table_of(rows: list[dict[str, str | None]]) -> str:
    """Under the first row's headings, less those that no row fills."""
    headings = [heading for heading in rows[0] if any(row.get(heading) for row in rows)]
    return table([headings, *([row.get(heading) or "" for heading in headings] for row in rows)])
