"""The wires and ports of each module, and their names."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from amaranth import Value
from amaranth.hdl import _nir as nir
from amaranth.lib import wiring

from hw_flow.eda.verilog.names import Names
from hw_flow.eda.verilog.source_names import UNNAMED
from hw_flow.eda.verilog.usage import TOP, Nets, Usage

_MOST_OPERATIONS = 12  # in one expression
_RESULTS = {
    **{"+": "sum", "-": "difference", "*": "product", "m": "choice", "~": "inverted"},
    **{"&": "and", "|": "or", "^": "xor", "r&": "all", "r|": "any", "b": "any", "r^": "parity"},
    **dict.fromkeys(["<<", "u>>", "s>>"], "shifted"),
}


@dataclass
class Scope:
    """A module. A used cell that has no wire is written out where it is used."""

    index: int
    parent: "Scope | None"
    module_name: str
    origin: str
    signals: list[tuple[str, Nets]]  # those of its signature first
    instance_name: str = ""
    names: Names = field(default_factory=Names)
    cells: list[int] = field(default_factory=list)
    children: list["Scope"] = field(default_factory=list)
    inputs: dict[str, Nets] = field(default_factory=dict)
    outputs: dict[str, Nets] = field(default_factory=dict)
    wires: dict[str, Nets] = field(default_factory=dict)  # some of these are ports too
    wire_of_cell: dict[int, str] = field(default_factory=dict)
    wire_of_port: dict[str, str] = field(default_factory=dict)  # in the parent, for each output
    entering: set[nir.Net] = field(default_factory=set)
    leaving: set[nir.Net] = field(default_factory=set)

    @property
    def lineage(self) -> list["Scope"]:
        return [self, *(self.parent.lineage if self.parent else [])]


def scopes_of(
    usage: Usage, origins: Mapping[tuple[str, ...], Sequence[object]], module_names: Names
) -> list[Scope]:
    """The modules that hold anything, the top first."""
    scopes: list[Scope] = []
    for index, module in enumerate(usage.netlist.modules):
        parent = None if module.parent is None else scopes[module.parent]
        made_by = origins[module.name]
        signals = _signals(usage.netlist, module, made_by)
        name = module_names.new("_".join(module.name))
        scopes.append(Scope(index, parent, name, _origin(made_by, parent), signals))
    for index in sorted(usage.widths.keys() - {TOP}):
        scopes[usage.cells[index].module_idx].cells.append(index)
    for scope in reversed(scopes):
        if scope.parent and (scope.cells or scope.children):
            scope.parent.children.insert(0, scope)
    _route(usage, scopes)
    scopes = [scope for scope in scopes if scope.cells or scope.children or not scope.parent]

    top = scopes[0]
    for name, (start, width) in usage.netlist.top.ports_i.items():
        top.inputs[name] = tuple(nir.Net.from_cell(TOP, start + bit) for bit in range(width))
    top.outputs = {**usage.netlist.top.ports_o}
    for name in (*top.inputs, *top.outputs, *usage.probes):
        top.names.reserve(name)
    known_as = {net: name for name, nets in top.inputs.items() for net in nets}
    for scope in reversed(scopes):
        for name, nets in scope.signals:
            known_as |= {net: name for net in nets if net not in known_as}
    clocks = [(name, nets) for name, nets in top.inputs.items() if name.endswith("clk")]
    for scope in reversed(scopes):
        if scope.parent:
            scope.signals[:0] = clocks  # a clock has one name everywhere
            scope.inputs = _ports(scope, scope.entering, known_as)
            scope.outputs = _ports(scope, scope.leaving, known_as)
        _name_wires(usage, scope)
    return scopes


def _origin(made_by: Sequence[object], parent: Scope | None) -> str:
    """The class that the module was made from, with the first line of its docstring.

    A part whose own class says little names a better one as its `made_from`.
    """
    for part in made_by:
        kind = getattr(part, "made_from", None) or type(part)
        if not kind.__module__.startswith("amaranth.hdl"):
            summary = inspect.cleandoc(vars(kind).get("__doc__") or "").partition("\n\n")[0]
            if summary.startswith(f"{kind.__name__}("):  # made up by `dataclass`
                summary = ""
            return f"From {kind.__module__}.{kind.__qualname__}. {summary}".strip()
    source = parent.origin.split()[1] if parent else ""
    return f"From {source} A part of the module that instantiates it."


def _signals(
    netlist: nir.Netlist, module: nir.Module, made_by: Sequence[object]
) -> list[tuple[str, Nets]]:
    members = {
        id(Value.cast(value)): "_".join(map(str, path))
        for part in made_by
        if isinstance(part, wiring.Component)
        for path, _, value in part.signature.flatten(part)
    }
    named = [signal for signal in module.signal_names if signal.name not in UNNAMED]
    # A name with "__" is that of a port of another block, and says less than the others.
    named.sort(key=lambda signal: 0 if id(signal) in members else 1 + ("__" in signal.name))
    return [(members.get(id(each), each.name), tuple(netlist.signals[each])) for each in named]


def _route(usage: Usage, scopes: Sequence[Scope]) -> None:
    """Note which nets enter and leave each module on the way from their cell to its users."""
    for index, uses in usage.uses.items():
        source = scopes[usage.cells[index].module_idx]
        for user, run in uses:
            target = scopes[usage.cells[user].module_idx]
            if target is not source:
                above_source, above_target = (
                    {scope.index for scope in end.lineage} for end in (source, target)
                )
                for number in above_source - above_target:
                    scopes[number].leaving.update(run.nets)
                for number in above_target - above_source:
                    scopes[number].entering.update(run.nets)


def _ports(scope: Scope, crossing: set[nir.Net], known_as: Mapping[nir.Net, str]) -> dict:
    """Whole signals of the module where there are any, then parts of them, then what is left."""
    left, ports = set(crossing), dict[str, Nets]()

    def add(name: str, nets: Iterable[nir.Net]) -> None:
        if taken := tuple(dict.fromkeys(net for net in nets if net in left)):
            left.difference_update(taken)
            ports[scope.names.new(name)] = taken

    for name, nets in scope.signals:
        if left.issuperset(net for net in nets if not net.is_const):
            add(name, nets)
    for name, nets in scope.signals:
        add(f"{name}_part", nets)
    for name, rest in groupby(sorted(left), lambda net: known_as.get(net, "value")):
        add(name, rest)
    return ports


def _name_wires(usage: Usage, scope: Scope) -> None:
    probes = {} if scope.parent else usage.probes
    by_nets = {nets: name for name, nets in reversed((scope.outputs | probes).items())}
    starting, holding = dict[nir.Net, str](), dict[int, str]()
    for name, nets in reversed(scope.signals):
        starting |= dict.fromkeys(nets[:1], name)
        holding |= {net.cell: name for net in nets if not net.is_const}

    def wire(wish: str, nets: Nets) -> str:
        name = by_nets.pop(nets) if nets in by_nets else scope.names.new(wish)
        scope.wires[name] = nets
        return name

    scope.wires |= scope.inputs
    for child in scope.children:
        child.instance_name = scope.names.new(usage.netlist.modules[child.index].name[-1])
        for port, nets in child.outputs.items():
            child.wire_of_port[port] = wire(f"{child.instance_name}_{port}", nets)

    operations: dict[int, int] = {}  # in each cell that is written out where it is used
    for index in scope.cells:
        cell, outputs = usage.cells[index], usage.outputs(index)
        if isinstance(cell, nir.Memory | nir.Instance):
            scope.wire_of_cell[index] = scope.names.new(cell.name)
            for port, (start, width) in getattr(cell, "ports_o", {}).items():
                wire(f"{cell.name}_{port}", outputs[start:][:width])
        elif _has_value(usage, index):
            inner = {net.cell for nets in usage.operands(index) for net in nets if not net.is_const}
            count = 1 + sum(operations.get(each, 0) for each in inner)
            name = starting.get(outputs[0])
            if not name and count <= _MOST_OPERATIONS and _is_used_once_whole(usage, index):
                operations[index] = count
                continue
            if isinstance(cell, nir.SyncReadPort | nir.AsyncReadPort):
                name = f"{usage.cells[cell.memory].name}_word"
            name = name or f"{_purpose(usage, index, holding)}_{_result(cell)}"
            scope.wire_of_cell[index] = wire(name, outputs)


def next_state_of(usage: Usage, index: int) -> int | None:
    """The assignments to a flip-flop, if nothing else uses their result."""
    cell = usage.cells[index]
    if not isinstance(cell, nir.FlipFlop) or cell.data[0].is_const:
        return None
    source = cell.data[0].cell
    is_own = isinstance(usage.cells[source], nir.AssignmentList) and len(usage.uses[source]) == 1
    is_whole = is_own and cell.data == usage.outputs(source)
    return source if is_whole and usage.cells[source].module_idx == cell.module_idx else None


def _has_value(usage: Usage, index: int) -> bool:
    """Conditions and a flip-flop's assignments become statements."""
    if isinstance(usage.cells[index], nir.Matches | nir.PriorityMatch | nir.SyncWritePort):
        return False
    return next_state_of(usage, usage.uses[index][0].user) != index


def _is_used_once_whole(usage: Usage, index: int) -> bool:
    cell, (use, *others) = usage.cells[index], usage.uses[index]
    is_here = usage.cells[use.user].module_idx == cell.module_idx
    is_expression = isinstance(cell, nir.Operator | nir.Part)
    return is_expression and is_here and not others and use.run.nets == usage.outputs(index)


def _purpose(usage: Usage, index: int, holding: Mapping[int, str]) -> str:
    """The name of the nearest signal that a cell helps to compute."""
    seen = set()
    while index not in holding:
        seen.add(index)
        users = [use.user for use in usage.uses[index] if use.user not in seen]
        if not users:
            return "port"
        index = users[0]
    return holding[index]


def _result(cell: nir.Cell) -> str:
    if isinstance(cell, nir.Operator):
        return _RESULTS.get(cell.operator, "test")
    return {nir.Part: "selected", nir.FlipFlop: "held"}.get(type(cell), "value")
