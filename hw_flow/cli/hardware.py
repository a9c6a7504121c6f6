"""The verbs that check and build designs."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from hw_flow.cli.estimates import PART_HELP, row_columns, table_of
from hw_flow.cli.options import (
    AnyScene,
    Design,
    Force,
    Json,
    OutputFolder,
    Reading,
    error_limits,
    reads_scenes,
)
from hw_flow.cli.running import run

if TYPE_CHECKING:
    from hw_flow.flow.build import Built
    from hw_flow.flow.cores.upsets import Campaign
    from hw_flow.flow.verify import Verification

verbs = typer.Typer()

_LISTED_ESCAPES = 10


@verbs.command()
@reads_scenes
def verify(
    design: Design,
    scene: AnyScene = None,
    *,
    lines: Annotated[int | None, Option(help="Lines to run, if not the first 256.")] = None,
    max_error: Annotated[
        str | None,
        Option(metavar="N", help="The run-time error limit; in a payload, that of clear pixels."),
    ] = None,
    cloud_error: Annotated[
        str | None, Option(metavar="N", help="A payload's limit for cloudy pixels, if not 15.")
    ] = None,
    rate: Annotated[
        float | None,
        Option(help="Bits a sample for a payload to aim at. Limits are then ceilings."),
    ] = None,
    discard_cloud: Annotated[
        bool, Option("--discard-cloud", help="Have a payload send no cloudy pixels.")
    ] = False,
    mask: Annotated[
        Path | None, Option(help="The scene's cloud mask, for a payload with no screen.")
    ] = None,
    stalls: Annotated[int, Option(help="Percent of clocks on which each port pauses.")] = 0,
    seed: Annotated[int, Option(min=0, help="For the stalls and the generated scene.")] = 0,
    rtl: Annotated[Path | None, Option(help="Check this Verilog file instead.")] = None,
    cpp: Annotated[bool, Option("--cpp", help="Check the HLS C++ instead.")] = False,
    netlist: Annotated[bool, Option("--netlist", help="Check it after synthesis.")] = False,
    port: Annotated[str | None, Option(help="Check the board on this serial port.")] = None,
    upsets: Annotated[
        int, Option(metavar="N", help="Also flip one random bit of state in each of N runs.")
    ] = 0,
    waveform: Annotated[Path | None, Option(help="Record every signal in this .vcd file.")] = None,
    coverage: Annotated[
        bool, Option("--coverage", help="Count the share of the Verilog's lines that ran.")
    ] = False,
    reading: Reading,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Keep the hardware's stream or packets here.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compare the hardware with the golden models."""
    from hw_flow.flow.verify import verify

    run(
        lambda: verify(
            design,
            scene,
            lines=lines,
            max_error=error_limits("--max-error", max_error),
            cloud_error=error_limits("--cloud-error", cloud_error),
            rate=rate,
            discard_cloud=discard_cloud,
            mask=mask,
            stall_percent=stalls,
            seed=seed,
            rtl=rtl,
            cpp=cpp,
            netlist=netlist,
            port=port,
            upsets=upsets,
            waveform=waveform,
            coverage=coverage,
            output=output,
            force=force,
            **reading,
        ),
        _describe_verify,
        json,
        failed=lambda result: result.fails,
    )


def _describe_verify(result: Verification) -> str:
    limits = "".join(f", {name} {value}" for name, value in result.limits.items())
    lines = [f"Input: {result.input}{limits}.", f"The design takes {result.rate.in_words()}."]
    lines += [*notes(result.remarks), verdict(result)]
    if result.coverage is not None:
        lines.append(f"{result.coverage:.1%} of the lines in always blocks ran.")
    return "\n".join([*lines, *(_describe_upsets(result.upsets) if result.upsets else ())])


def _describe_upsets(campaign: Campaign) -> list[str]:
    struck = {name: tally for name, tally in campaign.blocks.items() if tally.runs}
    totals = {"Registers": campaign.registers, "Memories": campaign.memories, "All": campaign}
    rows: list[dict[str, str | None]] = [
        {
            "upsets in": name,
            "bits": f"{tally.bits:,}",
            **{
                key: f"{getattr(tally, key):,}"
                for key in ("harmless", "flagged", "silent", "stuck")
            },
            "silent at most": f"{tally.silent_bound:.2%}",
        }
        for name, tally in (struck | totals).items()
    ]
    escapes = [
        f"{each.outcome.capitalize()}: {each.state}, word {each.word}, bit {each.bit}, "
        f"at clock {each.clock:,}"
        for each in campaign.escapes[:_LISTED_ESCAPES]
    ]
    return ["", table_of(rows), "The bounds hold with 95% confidence.", *escapes]


@verbs.command()
def build(
    design: Design,
    output: OutputFolder,
    target: Annotated[
        str | None,
        Option(help="verilog, vitis-hls, vivado, or a board, if not the one with the part."),
    ] = None,
    part: Annotated[str | None, Option(help=PART_HELP)] = None,
    clock: Annotated[float | None, Option(help="In MHz, if not the design's own.")] = None,
    bare: Annotated[
        bool, Option("--bare", help="Route the core alone, for its own figures; no bitstream.")
    ] = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a bitstream or an IP folder. It also writes Vitis HLS and Vivado projects."""
    from hw_flow.flow.build import build

    run(
        lambda: build(
            design, output, target=target, part=part, clock_mhz=clock, bare=bare, force=force
        ),
        _describe_build,
        json,
    )


def _describe_build(result: Built) -> str:
    lines = [
        f"{result.part}, {result.basis}",
        table_of([row_columns(result)]),
        *result.demands,
        *notes(result.remarks),
        f"Wrote {', '.join(map(str, result.files))}.",
    ]
    if result.fmax_mhz:
        lines.append(f"Timing is met at {result.clock_mhz:g} MHz, up to {result.fmax_mhz:.1f}.")
    if result.verification:
        lines.append(
            f"The figures include the board's link, and its PLL makes {result.pll_mhz} MHz."
        )
        lines.append(f"The core's RTL gave {verdict(result.verification)}.")
    if result.target == "vitis-hls":
        lines.append("Vitis ran it." if result.ran_vitis else "Vitis is not on the PATH to run it.")
    if result.target == "vivado":
        lines.append("The resources above are those of our own RTL, not of this project.")
        lines.append("Vivado ran it." if result.ran_vivado else "With Vivado set up, run run.sh.")
    return "\n".join(lines)


def notes(remarks: list[str]) -> list[str]:
    return [f"Note: {remark}." for remark in remarks]


def verdict(result: Verification) -> str:
    if result.cycles is None:
        clocks = "on the board" if result.basis == "board" else "C simulation"
    else:
        clocks = f"{result.cycles:,} clocks, {result.basis}"
    text = f"{result.mismatches:,} mismatches in {result.compared:,} values ({clocks})"
    return f"{text}. First: {result.first_mismatch}" if result.first_mismatch else text
