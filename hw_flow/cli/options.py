"""Arguments and options that several verbs take."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

MODEL_HELP = "A shipped name, a trained model or a QONNX file."
_SCENE_HELP = "A GeoTIFF, ENVI, JPEG 2000, HDF5, NetCDF, MATLAB or NumPy file, or a product."

Design = Annotated[
    str, Argument(help="A TOML file, or a shipped design such as camera, lossless or screen.")
]
Scene = Annotated[Path, Argument(help=_SCENE_HELP)]
AnyScene = Annotated[Path | None, Argument(help=f"{_SCENE_HELP} Without it, a generated scene.")]
Model = Annotated[str, Option(help=MODEL_HELP)]
OutputFile = Annotated[Path, Option("--output", "-o", help="The file to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

# What `reads_scenes` hands to a command: those of `scenes.ReadingOptions` that the user gave.
Reading = dict[str, Any]

_READING_HELP = {
    "bands": "The scene's band names in file order, as B2,B3,B4.",
    "scale": "Reflectance is value * scale + offset. One number, or one for each band.",
    "offset": "In reflectance, such as -0.1. One number, or one for each band.",
    "variable": "The array to read from an HDF5, NetCDF or MATLAB file.",
    "axes": "The order of an array's axes, as line,column,band.",
}


def reads_scenes(command: Callable[..., None]) -> Callable[..., None]:
    """Put --bands, --scale, --offset, --variable and --axes in place of the parameter `reading`."""

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        texts = {name: arguments.pop(name) for name in _READING_HELP}
        given = {name: _parse(name, text) for name, text in texts.items() if text is not None}
        command(**arguments, reading=given)

    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        keyword = parameter.replace(kind=parameter.KEYWORD_ONLY)
        options = [
            keyword.replace(
                name=name, default=None, annotation=Annotated[str | None, Option(help=text)]
            )
            for name, text in _READING_HELP.items()
        ]
        parameters += options if parameter.name == "reading" else [keyword]
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _parse(option: str, text: str) -> Any:
    if option == "bands":
        return text.replace(",", " ").split()
    if option not in ("scale", "offset"):
        return text
    try:
        words = text.replace("\N{MINUS SIGN}", "-").replace(",", " ").split()
        numbers = [float(word) for word in words]
    except ValueError:
        raise BadParameter(f"--{option} takes numbers, such as 0.0001, not {text!r}") from None
    return numbers[0] if len(numbers) == 1 else numbers


def error_limits(option: str, text: str | None) -> int | list[int] | None:
    if text is None:
        return None
    limits = whole_numbers(option, text)
    return limits[0] if len(limits) == 1 else limits


def whole_numbers(option: str, text: str) -> list[int]:
    try:
        words = text.lower().replace(",", " ").split()
        return [int(word, 16 if word.startswith("0x") else 10) for word in words]
    except ValueError:
        raise BadParameter(f"{option} takes whole numbers, not {text!r}") from None
