"""The names that Amaranth misses: those of `a, b = Signal(), Signal()`, read from the source."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle, groupby

from amaranth import Signal

UNNAMED = "$signal", "$like"


def restore_names(signals: Iterable[Signal]) -> None:
    by_line = defaultdict[tuple[str, int], list[Signal]](list)
    for signal in sorted(signals, key=lambda signal: signal.duid):
        by_line[signal.src_loc].append(signal)
    for line, made in by_line.items():
        if not any(signal.name in UNNAMED for signal in made):
            continue
        names = _variables(linecache.getline(*line))
        # One statement numbers its signals in a row. If one of them is unused, the row is short.
        for _, pairs in groupby(enumerate(made), lambda pair: pair[1].duid - pair[0]):
            row = [signal for _, signal in pairs]
            if names and len(row) % len(names) == 0:
                for signal, name in zip(row, cycle(names)):
                    signal.name = name if signal.name in UNNAMED else signal.name


def _variables(line: str) -> list[str]:
    """Those to which the line assigns new signals, in order."""
    try:
        statements = ast.parse(line.strip()).body
    except SyntaxError:  # the line is only part of a statement
        return []
    match statements:
        case [ast.Assign(targets=[ast.Tuple(targets)], value=ast.Tuple(values))]:
            pairs = list(zip(targets, values, strict=False))
        case [ast.Assign(targets=[ast.Tuple(targets)], value=ast.GeneratorExp(value))]:
            pairs = [(target, value) for target in targets]
        case _:
            return []
    return [
        ast.unparse(target).removeprefix("self.")
        for target, value in pairs
        if isinstance(value, ast.Call) and ast.unparse(value.func) in ("Signal", "Signal.like")
    ]
