"""The text of one module."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from amaranth import Const
from amaranth.hdl import _nir as nir

from hw_flow.eda.verilog.expressions import Expressions, constant, sliced
from hw_flow.eda.verilog.scopes import Scope, next_state_of
from hw_flow.eda.verilog.statements import Statement, branches_to, nested
from hw_flow.eda.verilog.usage import Nets, Usage, lanes, unconditional
from hw_flow.streams.memories import NO_CONTENTS

_COLUMNS = 100
_MOST_LISTED_ZEROS = 128
_PROCEDURAL = nir.FlipFlop, nir.AssignmentList, nir.SyncReadPort
_CLOCK_AND_RESET = "clk", "rst"


class ModuleWriter:
    def __init__(self, usage: Usage, scope: Scope) -> None:
        self.usage, self.scope, self.expressions = usage, scope, Expressions(usage, scope)
        self.cell_of_wire = {name: usage.cells[at] for at, name in scope.wire_of_cell.items()}
        self.clocked = defaultdict[str, list[Statement]](list)  # by their events

    def text(self) -> str:
        scope, of = self.scope, self.expressions.of
        inputs = sorted(scope.inputs, key=lambda name: name not in _CLOCK_AND_RESET)
        ports = [
            self._declaration(name, nets[name], direction)
            for direction, names, nets in [
                ("input ", inputs, scope.inputs),
                ("output ", list(scope.outputs), scope.outputs),
            ]
            for name in names
            if nets[name]
        ]
        wires = [
            f"{self._declaration(name, nets)};"
            for name, nets in scope.wires.items()
            if name not in scope.inputs and name not in scope.outputs
        ]
        memories = [line for index in scope.cells for line in self._memory(index)]
        logic = [line for index in scope.cells for line in self._logic(index)]
        for name, nets in scope.outputs.items():
            logic += [f"assign {name} = {of(nets)};"] if nets and name not in scope.wires else []
        for name, nets in ({} if scope.parent else self.usage.probes).items():
            if name not in scope.wires:
                logic.append(f"{self._declaration(name, nets)} = {of(nets)};")
        paragraphs = [wires, memories, logic]
        paragraphs += (self._always(*clocked) for clocked in self.clocked.items())
        paragraphs += map(self._child, scope.children)
        body = [line for lines in paragraphs if lines for line in ("", *lines)][1:]
        comment = textwrap.wrap(
            scope.origin, _COLUMNS, initial_indent="// ", subsequent_indent="// "
        )
        lines = [f"module {scope.module_name} (", *_listed(ports), ");", *_indented(body)]
        return "\n".join([*comment, *map(_wrapped, lines), "endmodule", ""])

    def _declaration(self, name: str, nets: Nets, direction: str = "") -> str:
        cell = self.cell_of_wire.get(name)
        attributes = _attributes(cell.attributes) if isinstance(cell, nir.FlipFlop) else ""
        kind = "reg" if isinstance(cell, _PROCEDURAL) and not unconditional(cell) else "wire"
        return f"{attributes}{direction}{kind} {_range(len(nets))}{name}"

    def _logic(self, index: int) -> Iterator[str]:
        """What a clock sets is put by, to be written in one block for each clock."""
        cell, name = self.usage.cells[index], self.scope.wire_of_cell.get(index, "")
        of = self.expressions.of
        match cell:
            case nir.Operator() | nir.Part() if name:
                yield f"assign {name} = {self.expressions.of_cell(index)};"
            case nir.AssignmentList() if name and unconditional(cell):
                yield f"assign {name} = {of(unconditional(cell))};"
            case nir.AssignmentList() if name:
                yield from self._always("*", self._assignments(name, "=", cell))
            case nir.AsyncReadPort():
                yield f"assign {name} = {self._word(cell)};"
            case nir.SyncReadPort():
                read = self._enabled(cell.en, f"{name} <= {self._word(cell)};")
                self.clocked[self._edge(cell)].append(Statement(name, read))
            case nir.SyncWritePort():
                self.clocked[self._edge(cell)] += self._writes(cell)
            case nir.FlipFlop() if cell.arst:
                reset, value = of((cell.arst,)), constant(cell.init, len(cell.data))
                lines = [f"if ({reset}) begin", f"  {name} <= {value};", "end else begin"]
                lines += [*_indented(nested(self._next(index), self.expressions)), "end"]
                events = f"({self._edge(cell)[1:-1]} or posedge {reset})"
                yield from self._always(events, [Statement(name, line) for line in lines])
            case nir.FlipFlop():
                self.clocked[self._edge(cell)] += self._next(index)
            case nir.Instance():
                yield from self._instance(index, cell)

    def _next(self, index: int) -> list[Statement]:
        cell, name = self.usage.cells[index], self.scope.wire_of_cell[index]
        if (assignments := next_state_of(self.usage, index)) is None:
            return [Statement(name, f"{name} <= {self.expressions.of(cell.data)};")]
        return self._assignments(name, "<=", self.usage.cells[assignments])

    def _assignments(self, name: str, sign: str, cell: nir.AssignmentList) -> list[Statement]:
        width, of = len(cell.default), self.expressions.of
        if nets := unconditional(cell):
            return [Statement(name, f"{name} {sign} {of(nets)};")]
        keeps = cell.default == self.scope.wires[name]
        statements = [] if keeps else [Statement(name, f"{name} {sign} {of(cell.default)};")]
        for each in cell.assignments:
            if each.cond and each.value:
                text = (
                    f"{sliced(name, width, each.start, len(each.value))} {sign} {of(each.value)};"
                )
                statements.append(Statement(name, text, branches_to(each.cond, self.usage.cells)))
        return statements

    def _always(self, events: str, statements: list[Statement]) -> list[str]:
        return [f"always @{events} begin", *_indented(nested(statements, self.expressions)), "end"]

    def _edge(self, cell: nir.Cell) -> str:
        return f"({cell.clk_edge}edge {self.expressions.of((cell.clk,))})"

    def _enabled(self, enable: nir.Net, statement: str) -> str:
        return statement if enable == 1 else f"if ({self.expressions.of((enable,))}) {statement}"

    def _memory(self, index: int) -> Iterator[str]:
        if not isinstance(cell := self.usage.cells[index], nir.Memory):
            return
        name, attributes = self.scope.wire_of_cell[index], dict(cell.attributes)
        starts_undefined = attributes.pop(NO_CONTENTS, False)
        yield f"{_attributes(attributes)}reg {_range(cell.width)}{name} [0:{cell.depth - 1}];"
        if starts_undefined:
            return
        if cell.depth > _MOST_LISTED_ZEROS and not any(cell.init):
            yield from _cleared(name, cell)
        else:
            digits, depth = -(-cell.width // 4), cell.depth
            words = [
                f"{name}[{at}] = {cell.width}'h{word:0{digits}x};"
                for at, word in enumerate(cell.init)
            ]
            each = max((_COLUMNS - 4) // (len(words[-1]) + 1), 1)
            rows = (" ".join(words[first : first + each]) for first in range(0, depth, each))
            yield from ("initial begin", *_indented(rows), "end")

    def _word(self, port: nir.Cell) -> str:
        address = self.expressions.of(port.addr) if port.addr else "0"
        return f"{self.scope.wire_of_cell[port.memory]}[{address}]"

    def _writes(self, port: nir.SyncWritePort) -> Iterator[Statement]:
        for low, (enable,), data in lanes(port):
            target = sliced(self._word(port), len(port.data), low, len(data))
            text = f"{target} <= {self.expressions.of(data)};"
            yield Statement(target, self._enabled(enable, text))

    def _child(self, child: Scope) -> list[str]:
        connections = {name: self.expressions.of(nets) for name, nets in child.inputs.items()}
        ports = (f".{port}({to})" for port, to in (connections | child.wire_of_port).items())
        return [f"{child.module_name} {child.instance_name} (", *_listed(ports), ");"]

    def _instance(self, index: int, cell: nir.Instance) -> Iterator[str]:
        outputs = self.usage.outputs(index)
        driven = {port: outputs[start:][:width] for port, (start, width) in cell.ports_o.items()}
        opening = f"{_attributes(cell.attributes)}{cell.type}"
        if cell.parameters:
            yield f"{opening} #("
            yield from _listed(f".{key}({_literal(to)})" for key, to in cell.parameters.items())
            opening = ")"
        yield f"{opening} {self.scope.wire_of_cell[index]} ("
        ports = {**cell.ports_i, **driven}.items()
        yield from _listed(f".{port}({self.expressions.of(nets)})" for port, nets in ports if nets)
        yield ");"


def _cleared(name: str, memory: nir.Memory) -> list[str]:
    """Yosys would unroll this into gigabytes, and it clears Lattice's memories anyway."""
    at = f"{name}__at"  # no wire of ours has two underscores in a row
    return [
        "`ifndef YOSYS",
        f"integer {at};",
        f"initial for ({at} = 0; {at} < {memory.depth}; {at} = {at} + 1)",
        f"  {name}[{at}] = {memory.width}'h0;",
        "`endif",
    ]


def _range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _literal(value: object) -> str:
    if isinstance(value, Const):
        return constant(value.value % (1 << len(value)), len(value))
    return json.dumps(value)


def _attributes(attributes: Mapping[str, object]) -> str:
    listed = ", ".join(f"{name} = {_literal(value)}" for name, value in attributes.items())
    return f"(* {listed} *) " if listed else ""


def _indented(lines: Iterable[str]) -> list[str]:
    return [line and f"  {line}" for line in lines]


def _listed(items: Iterable[str]) -> list[str]:
    return _indented(",\n".join(items).splitlines())


def _wrapped(line: str) -> str:
    if len(line) <= _COLUMNS or '"' in line:
        return line
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(line, _COLUMNS, subsequent_indent=indent, **options)  # type: ignore[arg-type]
