"""What all verbs share: progress on stderr, one result on stdout, and the exit status."""

import contextlib
import dataclasses
import json
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import platformdirs
import typer

from hw_flow.errors import HwFlowError
from hw_flow.progress import log

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Result = TypeVar("Result", bound="DataclassInstance")

_OUT_OF_MEMORY = re.compile("can't allocate memory|out of memory")


def run(
    work: Callable[[], Result],
    describe: Callable[[Result], str],
    as_json: bool,
    failed: Callable[[Result], object] = lambda result: False,
) -> None:
    # Of the workers that torchrun starts, only the first reports.
    reports = os.environ.get("RANK", "0") == "0"
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO if reports else logging.WARNING)
    _keep_libraries_in_the_cache()
    # Libraries print, and would spoil the JSON.
    with errors_as_messages(as_json), contextlib.redirect_stdout(sys.stderr):
        with _unwinding_on_terminate():
            result = work()
    if reports:
        print(json.dumps(dataclasses.asdict(result), default=str) if as_json else describe(result))
    if failed(result):
        raise typer.Exit(1)


@contextlib.contextmanager
def errors_as_messages(as_json: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (message := _message(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": message}))
        raise SystemExit(1) from None


def _keep_libraries_in_the_cache() -> None:
    """Merely loading them would make folders in ~/.config and the temporary folder."""
    with contextlib.suppress(OSError):
        cache = platformdirs.user_cache_path("hw-flow", ensure_exists=True)
        if os.access(cache, os.W_OK):
            os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
            os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "torch"))


def _message(error: Exception) -> str | None:
    """None for what is our fault, and deserves its traceback."""
    from_torch = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error))
    if isinstance(error, MemoryError) or from_torch:
        return f"this machine has too little memory for the job. {error}".strip()
    if isinstance(error, ModuleNotFoundError) and error.name:
        from hw_flow.installation import missing_library

        library = error.name.partition(".")[0]
        return None if library == "hw_flow" else missing_library(library)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) if isinstance(error, HwFlowError | OSError) else None


@contextlib.contextmanager
def _unwinding_on_terminate() -> Iterator[None]:
    """Clean up after `kill`, `timeout` and batch systems, as after Ctrl-C."""

    def leave(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def table(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)
