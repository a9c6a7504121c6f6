"""Which lines of a design's Verilog ran, by Verilator's counts.

Verilator counts the lines of `always` blocks. A kernel makes its decisions with `?:` in continuous
assignments, which Verilator does not count, so each of those gets cover points of our own.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

_POINT = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)
_OWN_MODULE = re.compile(r"^// From .*?^(?=endmodule)", re.MULTILINE | re.DOTALL)
_TOKEN = re.compile(r"//.*|[\w']+(?:\[\d+\])?|\S")
_CHOICE = re.compile(r"choice_on_line_(\d+)_")


def with_cover_points(verilog: str, top: str) -> str:
    """Two for each `?:` in the modules that hw-flow wrote. Every line keeps its number."""
    pieces, done, line = [], 0, 1
    for module in _OWN_MODULE.finditer(verilog):
        line += verilog.count("\n", done, module.start())
        points = (
            f"choice_on_line_{line + below}_{number}_{value}: cover (|({test}) == 1'b{value}); "
            for number, (below, test) in enumerate(_choices(module[0]))
            for value in (0, 1)
        )
        pieces.append(verilog[done : module.end()])
        pieces += (f"always @(posedge {top}.clk) {point}" for point in points)
        done, line = module.end(), line + module[0].count("\n")
    return "".join([*pieces, verilog[done:]])


def _choices(module: str) -> Iterator[tuple[int, str]]:
    """The condition of each `?:`, and by how many lines it lies below the first."""
    operands: list[list[str]] = [[]]  # those so far within each open parenthesis
    for below, line in enumerate(module.split("\n")):
        for token in _TOKEN.findall(line):
            if token == "(":
                operands.append([])
            elif token == ")":
                inner = "".join(operands.pop())
                operands[-1].append(f"({inner})")
            elif not token.startswith("//"):
                if token == "?" and not operands[-1][-1][0].isdigit():  # a constant is no choice
                    yield below, operands[-1][-1]
                operands[-1].append(token)


def line_counts(files: Iterable[Path]) -> dict[int, int]:
    """How often each line ran, in all these runs of one design.

    A line with several branches counts as often as the least used of them, so a `?:` must have
    gone both ways. Left out are the contents of ROMs, combinational logic that makes no choice,
    and an `else` that is not written. What ran only because of the power-up state has not run.
    """
    points, at_power_up = Counter[str](), Counter[str]()
    for file in files:
        for point, count in _POINT.findall(file.read_text(encoding="utf-8")):
            (at_power_up if file.suffix == ".power_up" else points)[point] += int(count)
    counts: dict[int, int] = {}
    own = set[int]()  # the lines on which the cover points are written
    for point, count in points.items():
        fields = dict(field.split("\x02") for field in point.split("\x01")[1:])
        spans = fields.get("S", "")
        if fields.get("o") == "block" and at_power_up[point] and not count:
            continue  # Verilator counts an `initial` or `always @*` block itself only once
        if choice := _CHOICE.match(fields.get("o", "")):
            own.add(int(fields["l"]))
            spans = choice[1]
        for first, last in re.findall(r"(\d+)-?(\d*)", spans):
            for line in range(int(first), int(last or first) + 1):
                counts[line] = min(count, counts.get(line, count))
    return {line: counts[line] for line in sorted(counts.keys() - own)}


def covered_share(files: Iterable[Path]) -> float:
    counts = line_counts(files)
    return sum(map(bool, counts.values())) / len(counts)


def uncovered_lines(files: Iterable[Path]) -> list[int]:
    return [line for line, count in line_counts(files).items() if not count]
