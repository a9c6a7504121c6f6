"""The `hw-flow` command: parse, call, print. A verb imports its work only when called."""

import atexit
import gc
import sys
from typing import Annotated

import typer
from typer import Option

from hw_flow import __version__
from hw_flow.cli import codec, datasets, estimates, hardware, networks, overview
from hw_flow.cli.running import errors_as_messages

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (overview, datasets, networks, codec, estimates, hardware):
    app.add_typer(group.verbs)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hw-flow {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Ternary cloud screening and CCSDS 123 compression, from images to FPGA bitstreams."""


def main() -> None:
    # Loading Numba or torch makes so many lasting objects that collecting would cost a small job
    # a fifth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with errors_as_messages("--json" in sys.argv):  # such as a library that a verb cannot import
        app(prog_name="hw-flow")
