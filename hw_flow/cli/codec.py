"""The verbs of the software codec."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from hw_flow.cli.options import (
    MODEL_HELP,
    Force,
    Json,
    OutputFile,
    OutputFolder,
    Reading,
    Scene,
    error_limits,
    reads_scenes,
    whole_numbers,
)
from hw_flow.cli.running import run, table
from hw_flow.progress import log

if TYPE_CHECKING:
    from hw_flow.flow.compress import Compressed
    from hw_flow.flow.decompress import Decompressed
    from hw_flow.flow.extract import Extracted
    from hw_flow.flow.inspect import Inspected, ListedAcquisition
    from hw_flow.reports.study import Study

verbs = typer.Typer()

Stream = Annotated[Path, Argument(help="Our space packets or a CCSDS 123 image, of any name.")]
Tables = Annotated[Path | None, Option(help="Tables that the header leaves out.")]
Number = Annotated[int | None, Option(help="Read only the acquisitions of this number.")]
Apid = Annotated[
    str | None, Option(metavar="A", help="Read only the acquisitions whose samples have this APID.")
]
Time = Annotated[
    str | None,
    Option(metavar="T[,LAST]", help="Read only the acquisition of this time, or span of times."),
]
Checksum = Annotated[
    str | None, Option(metavar="N", help="What a compressor core gave for this bare image.")
]
_POLICY_HELP = "in-loop (the default), standard for any CCSDS 123 decoder, or prequantize."


@verbs.command()
@reads_scenes
def compress(
    scene: Scene,
    output: OutputFile,
    reading: Reading,
    max_error: Annotated[
        str | None,
        Option(metavar="N", help="The largest error allowed, or one for each band, as 0,2,2."),
    ] = None,
    params: Annotated[Path | None, Option(help="Codec parameters in TOML or JSON.")] = None,
    design: Annotated[str | None, Option(help="Use exactly this hardware's settings.")] = None,
    line_offsets: Annotated[
        str | None, Option(metavar="A,B,...", help="In place of the design's sensor.line_offsets.")
    ] = None,
    cloud_error: Annotated[
        str | None, Option(metavar="N", help="The same as --max-error, for cloudy pixels.")
    ] = None,
    rate: Annotated[
        float | None,
        Option(metavar="R", help="Aim at R bits a sample. The error limits are then ceilings."),
    ] = None,
    discard_cloud: Annotated[
        bool, Option("--discard-cloud", help="Send no cloudy pixels. They come back as no-data.")
    ] = False,
    model: Annotated[str | None, Option(help=f"What finds the clouds. {MODEL_HELP}")] = None,
    threshold: Annotated[float | None, Option(help="The model's threshold; 0.5 if unset.")] = None,
    mask: Annotated[
        Path | None, Option(help="A mask in place of a model: 1 cloud, 0 clear.")
    ] = None,
    policy: Annotated[str | None, Option(help=_POLICY_HELP)] = None,
    anscombe: Annotated[
        str | None,
        Option(metavar="GAIN,SIGMA[,PEAK]", help="Prequantize after the Anscombe transform."),
    ] = None,
    repeated_pixels: Annotated[
        bool | None,
        Option(help="Coarse bands were enlarged by repeating pixels. Assumed of 10 to 13 bands."),
    ] = None,
    segment_lines: Annotated[int | None, Option(help="Lines in a segment; 64 if unset.")] = None,
    apids: Annotated[
        str | None, Option(metavar="A,B,C", help="The APIDs of samples, mask and metadata.")
    ] = None,
    acquisition: Annotated[int | None, Option(help="The acquisition's number; 0 if unset.")] = None,
    time: Annotated[int | None, Option(help="A time stamp of up to 64 bits; 0 if unset.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Compress a scene, losslessly unless asked. Name .ccsds packets or a bare .c123 image."""
    from hw_flow.flow.compress import compress

    options: dict[str, Any] = {
        "max_error": error_limits("--max-error", max_error),
        "params": params,
        "design": design,
        "line_offsets": _offsets(line_offsets),
        "cloud_error": error_limits("--cloud-error", cloud_error),
        "rate": rate,
        "discard_cloud": discard_cloud,
        "model": model,
        "threshold": threshold,
        "mask": mask,
        "policy": policy,
        "anscombe": _noise(anscombe),
        "repeated_pixels": repeated_pixels,
        "segment_lines": segment_lines,
        "apids": None if apids is None else whole_numbers("--apids", apids),
        "acquisition": acquisition,
        "time": time,
    }

    def work() -> Compressed:
        result = compress(scene, output, force=force, **options, **reading)
        if result.rate_met is False:  # on stderr, so that a script's log shows it under --json too
            log.warning("warning: %s is larger than --rate allows", result.output)
        return result

    run(work, _describe_compress, json)


def _describe_compress(result: Compressed) -> str:
    several = len({image.output for image in result.images}) > 1
    written = f"{len(result.images)} images, one for each resolution" if several else result.output
    text = (
        f"Wrote {written}: {result.bytes:,} bytes, {result.bits_per_sample:.3f} bits a "
        f"sample, {'lossless' if result.lossless else 'near-lossless'}."
    )
    for image in result.images if several else []:
        text += f"\n  {image.output}: {', '.join(image.bands)}"
    if result.cloud_fraction is not None:
        text += (
            f"\nThe mask calls {result.cloud_fraction:.1%} of the scene cloud, and takes "
            f"{result.mask_bytes:,} of those bytes. The policy is {result.policy}."
        )
    if result.discards_cloud:
        text += "\nCloudy pixels were discarded, and will come back as no-data."
    if result.rate_met:
        text += f"\nThe rate of {result.rate:g} was met, with limits up to {result.largest_limit}."
    if result.exact_bands:
        text += f"\nKept exact, for their classes or no-data: {', '.join(result.exact_bands)}."
    if result.tightened_segments:
        text += (
            f"\nIn {result.tightened_segments:,} segments, some lines got lower limits so that "
            "no-data, fill and saturation stay exact."
        )
    if result.left_behind:
        reason = "" if result.policy else "It holds samples only. "
        text += f"\n{reason}Left behind: {', '.join(result.left_behind)}."
    return text + "".join(f"\nNote: {remark}." for remark in result.remarks)


@verbs.command()
def decompress(
    file: Stream,
    output: OutputFile,
    params: Tables = None,
    mask: Annotated[Path | None, Option(help="Also write the cloud mask to this file.")] = None,
    acquisition: Number = None,
    apid: Apid = None,
    time: Time = None,
    checksum: Checksum = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Restore a scene. Name a GeoTIFF (.tif), ENVI (.img, .bil, .bip), .npy or .raw file."""
    from hw_flow.flow.decompress import decompress

    choice = _choice(acquisition, apid, time)
    choice["checksum"] = _one_number("--checksum", checksum)
    run(
        lambda: decompress(file, output, params=params, mask=mask, force=force, **choice),
        _describe_decompress,
        json,
        failed=lambda result: result.damage,
    )


def _describe_decompress(result: Decompressed) -> str:
    text = (
        f"Wrote {result.output}: {result.bands} bands of {result.lines} lines by "
        f"{result.columns} columns, {result.dtype}."
    )
    if result.acquisitions[1:]:
        rows = [
            (each.number, each.apid, each.time, ", ".join(map(str, each.outputs)) or "nothing")
            for each in result.acquisitions
        ]
        text = table([("acquisition", "APID", "time", "wrote"), *rows])
    elif result.outputs[1:]:
        text += f"\nThe coarser bands are in {', '.join(map(str, result.outputs[1:]))}."
    if result.has_metadata is False:
        text += "\nThe packets hold no metadata, so there are no band names or georeferencing."
    if result.left_behind:
        text += f"\nThis format has no place for {', '.join(result.left_behind)}."
    if result.passed_over:
        strays = shorten(", ".join(result.passed_over), 300)
        text += f"\nPassed over, with no whole segment: {strays}."
    if result.damage:
        has_gaps = any(each.lost for each in result.acquisitions)
        text += f"\nIncomplete: {result.damage}." + " Lost lines hold no-data." * has_gaps
    return text


@verbs.command()
def extract(
    file: Annotated[Path, Argument(help="Our space packets, of the policy standard.")],
    output: OutputFolder,
    params: Tables = None,
    acquisition: Number = None,
    apid: Apid = None,
    time: Time = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write segments for other CCSDS 123 decoders. The mask and metadata go beside them."""
    from hw_flow.flow.extract import extract

    choice = _choice(acquisition, apid, time)
    run(
        lambda: extract(file, output, params=params, force=force, **choice),
        _describe_extract,
        json,
        failed=lambda result: result.damage,
    )


def _describe_extract(result: Extracted) -> str:
    text = f"Wrote {len(result.segments):,} segments to {result.output}; metadata.json lists them."
    if not all(each.holds_picture for each in result.segments):
        text += "\nThey hold the bin numbers of prequantize. For pictures, use --policy standard."
    if any(each.discards_cloud for each in result.segments):
        text += "\nCloud was discarded, so pixels that are 1 in the mask hold no measurement."
    return text + (f"\nIncomplete: {result.damage}." if result.damage else "")


@verbs.command()
@reads_scenes
def inspect(
    file: Stream,
    reading: Reading,
    scene: Annotated[Path | None, Argument(help="The scene that it was made from.")] = None,
    params: Tables = None,
    acquisition: Number = None,
    apid: Apid = None,
    time: Time = None,
    checksum: Checksum = None,
    line_offsets: Annotated[
        str | None, Option(metavar="A,B,...", help="Those of the scene's staggered bands.")
    ] = None,
    json: Json = False,
) -> None:
    """Check a stream against its scene. It may be .ccsds, or any encoder's CCSDS 123 image."""
    from hw_flow.flow.inspect import inspect

    choice = _choice(acquisition, apid, time)
    choice["checksum"] = _one_number("--checksum", checksum)
    choice["line_offsets"] = _offsets(line_offsets)
    run(
        lambda: inspect(file, scene, params=params, **choice, **reading),
        _describe_inspect,
        json,
        failed=lambda result: result.damage or result.mismatches,
    )


def _describe_inspect(result: Inspected) -> str:
    fields = (result.downlink or {}) | result.header
    verdict = "Incomplete" if result.acquisitions else "Not a legal stream"
    lines = [
        table([(name, shorten(str(value), 70)) for name, value in fields.items()]),
        f"\n{result.bytes:,} bytes, {result.header_bytes:,} of them header: "
        f"{result.bits_per_sample:.3f} bits a sample.",
        f"{verdict}: {result.damage}." if result.damage else "The stream is legal.",
    ]
    if result.checksum is not None:
        lines.append(f"The checksum of its samples is 0x{result.checksum:08X}.")
    if result.acquisitions[1:]:
        lines.insert(0, _acquisition_table(result.acquisitions) + "\n")
    if result.compared:
        lines.append(
            f"{result.mismatches:,} of {result.compared:,} samples break their error limit. "
            f"The largest error is {result.largest_error}."
        )
    if result.discarded:
        lines.append(f"{result.discarded:,} cloudy samples were discarded.")
    if first := result.first_mismatch:
        lines.append(
            f"First: band {first.band}, line {first.line}, column {first.column}: "
            f"expected {first.expected} within {first.limit}, decoded {first.decoded}"
        )
    return "\n".join(lines)


def _acquisition_table(acquisitions: list[ListedAcquisition]) -> str:
    rows: list[tuple] = [("acquisition", "APID", "time", "segments", "bytes", "state")]
    for each in acquisitions:
        state = "damaged" if each.damage else "whole" if each.decoded else "not decoded"
        told = ("?" if value is None else value for value in (each.apid, each.time))
        rows.append((each.number, *told, each.segments, f"{each.bytes:,}", state))
    return table(rows)


def _choice(acquisition: int | None, apid: str | None, time: str | None) -> dict[str, Any]:
    times = None if time is None else whole_numbers("--time", time)
    return {"acquisition": acquisition, "apid": _one_number("--apid", apid), "time": times}


def _offsets(text: str | None) -> list[int] | None:
    return whole_numbers("--line-offsets", text) if text else None


def _one_number(option: str, text: str | None) -> int | None:
    numbers = [None] if text is None else whole_numbers(option, text)
    if len(numbers) != 1:
        raise typer.BadParameter(f"{option} takes one number, not {text!r}")
    return numbers[0]


@verbs.command("rate-distortion")
@reads_scenes
def rate_distortion(
    reading: Reading,
    models: Annotated[list[str] | None, Argument(help=MODEL_HELP)] = None,
    data: Annotated[
        list[Path] | None, Option(help="Folders of labelled scenes, as for evaluate.")
    ] = None,
    scene: Annotated[
        list[Path] | None, Option(help="Scenes without labels, for rate control alone.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder for the report.")
    ] = None,
    cloud_errors: Annotated[str, Option(help="The limits to try.")] = "1,3,7,15,31,63",
    rates: Annotated[
        str, Option(help="The rates to try with no mask, or '' for none.")
    ] = "1,2,3,4",
    max_error: Annotated[int, Option(help="The largest error of clear pixels.")] = 0,
    policy: Annotated[str, Option(help=_POLICY_HELP)] = "in-loop",
    threshold: Annotated[float, Option(help="The models' threshold.")] = 0.5,
    force: Force = False,
    json: Json = False,
) -> None:
    """Plot bits against error. It tries each model's mask, the labels, no mask and rates."""
    from hw_flow.flow.rate_distortion import rate_distortion

    options: dict[str, Any] = {"max_error": max_error, "policy": policy, "threshold": threshold}
    options |= reading
    options["cloud_errors"] = whole_numbers("--cloud-errors", cloud_errors)
    options |= {"scenes": scene or (), "rates": rates.replace(",", " ").split()}
    run(
        lambda: rate_distortion(models or ["default"], data, output, force=force, **options),
        _describe_study,
        json,
    )


def _describe_study(result: Study) -> str:
    rows: list[tuple] = [
        ("labels", "mask", "cloud error", "bits a sample", "MSE", "clear degraded")
    ]
    for point in result.points:
        degraded = "-" if point.clear_degraded is None else f"{point.clear_degraded:.2%}"
        figures = f"{point.bits_per_sample:.3f}", f"{point.mse:.2f}", degraded
        rows.append((point.labels, point.mask, point.cloud_error, *figures))
    by_rate: list[tuple] = [
        ("rate", "scenes", "largest miss", "largest loss to a fixed limit", "to their curve")
    ]
    for each in result.rate_control:
        losses = each.largest_loss_db, each.largest_loss_to_curve_db
        in_words = ("-" if loss is None else f"{loss:.2f} dB" for loss in losses)
        by_rate.append((f"{each.rate:g}", each.scenes, f"{each.largest_miss:+.1%}", *in_words))
    text = "\n\n".join(table(own) for own in (rows, by_rate) if own[1:])
    return text + (f"\nWrote {result.report}." if result.report else "")


def _noise(text: str | None) -> dict[str, str] | None:
    if text is None:
        return None
    words = text.replace(",", " ").split()
    if len(words) not in (2, 3):
        raise typer.BadParameter(f"--anscombe takes GAIN,SIGMA or GAIN,SIGMA,PEAK, not {text!r}")
    return dict(zip(("gain", "sigma", "peak"), words, strict=False))
