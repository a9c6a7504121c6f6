"""From a kernel to its graph, by running one step on stand-in values."""

import copy
import inspect
import itertools
import linecache
import sys
import traceback
from collections.abc import Iterator
from types import FrameType

from hw_flow.errors import InputError
from hw_flow.hls.functions import within, wrap
from hw_flow.hls.graph import LANE, Carried, Graph, Int, Loops, Value, interval_of
from hw_flow.hls.intervals import Interval
from hw_flow.hls.kernel import Beat, Follower, Kernel
from hw_flow.hls.lanes import OPEN_LOOPS
from hw_flow.hls.scopes import Scope, Store
from hw_flow.hls.state import Delay, Memory, Part

_STORED = ("next", "read_address", "write_address")


def trace(kernel: Kernel) -> Graph:
    return _trace(kernel, _SourceGraph(kernel.name))


def trace_calls(kernel: Kernel) -> tuple[Graph, Scope]:
    """A graph in which calls share no operations, and the scope of `step`, which holds them all.

    Each lane of the beat is a port of its own.
    """
    graph = _ScopedGraph(kernel.name)
    _trace(kernel, graph)
    return graph, graph.finish()


def _trace(kernel: Kernel, graph: "_SourceGraph") -> Graph:
    kernel = copy.deepcopy(kernel)
    graph.input_lanes = kernel.lanes.count if kernel.lanes else 1
    if isinstance(kernel, Follower):
        graph.words, graph.word_bits = kernel.words, kernel.word_bits
    beat = graph.add_beat(next(iter(inspect.signature(kernel.step).parameters)), kernel)
    controls = {name: graph.add_port(name, bounds) for name, bounds in kernel.controls.items()}
    states = {}
    for delay, group in kernel.delays().items():
        name = group if delay.lane is None else f"{group}_{LANE}{delay.lane}"
        states[delay] = graph.add_state(name, delay.interval, delay.depth, delay.reset)
        states[delay].lane, states[delay].group = delay.lane, group
        constant = delay.interval.low == delay.interval.high
        delay.value = delay.interval.low if constant else states[delay].read
        graph.watch(delay, states[delay])

    outer_profiler = sys.getprofile()
    sys.setprofile(graph.on_event)
    try:
        result = kernel.step(beat if kernel.lanes else beat[0], **controls)
    finally:
        sys.setprofile(outer_profiler)

    for delay, state in states.items():
        _close_loop(kernel.name, delay, state)
    output = result if isinstance(result, Beat) else Beat(result)
    fields = {name: getattr(output, name) for name in ("data", "valid", "keep", "last", "cuts")}
    graph.outputs = {name: value for name, value in fields.items() if value is not None}
    graph.probes, graph.wired_probes = dict(output.probes), kernel.wired_probes
    flags = {"peeking": kernel.peeking, "coasting": kernel.coasting}
    graph.pacing = {name: states[flag] for name, flag in flags.items() if flag}
    if (kernel.follower is None) != (output.cuts is None):
        raise InputError(f"{kernel.name} must have a follower and return its `beat`, or neither")
    is_framed = output.keep is not None or output.cuts is not None
    if is_framed != (output.last is not None) or ((graph.pacing or graph.words) and not is_framed):
        raise InputError(f"{kernel.name} must give packets, with both keep and last")
    graph.prune()
    return graph


def _close_loop(kernel: str, delay: Delay, state: Carried) -> None:
    def assigned(attribute: str, bounds: Interval) -> Int:
        if not hasattr(delay, attribute):
            raise InputError(f"{kernel} never assigns {state.name}.{attribute}")
        if not bounds.holds(given := interval_of(getattr(delay, attribute))):
            raise InputError(
                f"{state.name}.{attribute} holds {bounds}, but may be given {given}; "
                "widen it, or use clip or within"
            )
        return getattr(delay, attribute)

    if isinstance(delay, Memory):
        state.words, state.contents = delay.words, delay.contents
        state.read_address = assigned("read_address", Interval(0, delay.words - 1))
        state.write_address = assigned("write_address", Interval(0, delay.words - 1))
    if not state.contents:
        state.written = assigned("next", delay.interval)
    state.enable = delay.enable
    state.read.name = state.read.name or state.name


class _SourceGraph(Graph):
    """It notes where in the source each node comes from."""

    def add_beat(self, name: str, kernel: Kernel) -> list[Int]:
        """The value of each lane."""
        bounds, bits = kernel.input, kernel.input.width
        if not kernel.lanes or self.input_lanes == 1:
            return [self.add_port(name, bounds)]
        port, values = self.add_port(name, Interval.of_bits(self.input_lanes * bits)), []
        for lane in kernel.lanes:
            field = (port >> (lane * bits)) % (1 << bits)
            values.append(within(wrap(field, bits) if bounds.signed else field, bounds))
        return values

    def watch(self, delay: Delay, state: Carried) -> None:
        """Only what is assigned to it in the end matters here."""

    def on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and not _is_ours(frame):
            _name_locals(frame)

    def build(self, op: str, operands: tuple[Int, ...], interval: Interval) -> Value:
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        in_kernel = itertools.takewhile(lambda frame: frame.f_code is not _trace.__code__, stack)
        frames = [frame for frame in in_kernel if not _is_ours(frame)]
        self.section = ""
        for frame in frames:
            if "." in (scope := frame.f_code.co_qualname.partition(".<")[0]):
                self.section, part = scope, scope.partition(".")[0]
                self.parts[part] = frame.f_globals.get(part)
                break
        self.loops = OPEN_LOOPS.get()
        if not frames:  # it cuts the beat into lanes
            return Value(self, op, operands, interval)
        _name_locals(frames[0])  # before a variable is assigned again
        node = Value(self, op, operands, interval)
        line = linecache.getline(frames[0].f_code.co_filename, frames[0].f_lineno)
        node.comment = line.partition("  # ")[2].strip()
        for source in node.sources:  # state belongs where it is first used
            source.section = source.section or self.section
        return node


class _ScopedGraph(_SourceGraph):
    """It also notes the call, and the pass of a loop, that makes each node and each store."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.calls: list[tuple[FrameType, Loops, Scope]] = []  # under way, outermost first
        self.root = Scope(name)
        # The scopes under way, each with the object that stands for it and the nodes that it made.
        self.open: list[tuple[object, Scope, dict]] = [(self, self.root, {})]
        self.stores: dict[tuple[Carried, str], Store] = {}  # the last of each

    def add_beat(self, name: str, kernel: Kernel) -> list[Int]:
        return [self.add_port(name, kernel.input) for _ in range(self.input_lanes)]

    def watch(self, delay: Delay, state: Carried) -> None:
        def note(_: Delay, attribute: str, value: Int) -> None:
            vars(delay)[attribute] = value
            if attribute in _STORED:
                self.stores[state, attribute] = Store(state, attribute, value)
                self._enter().items.append(self.stores[state, attribute])

        delay.__class__ = type(type(delay).__name__, (type(delay),), {"__setattr__": note})
        for attribute in _STORED:
            if attribute in vars(delay):  # a constant, which was assigned before the step
                note(delay, attribute, getattr(delay, attribute))

    def on_event(self, frame: FrameType, event: str, _: object) -> None:
        super().on_event(frame, event, _)
        code = frame.f_code
        if event == "return" and self.calls and self.calls[-1][0] is frame:
            self.calls.pop()
        elif event == "call" and isinstance(frame.f_locals.get("self"), Part | tuple):
            is_method = "." in code.co_qualname and "<" not in code.co_qualname
            recurs = any(outer.f_code is code for outer, *_ in self.calls)
            if is_method and not recurs and not _is_ours(frame):
                names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
                arguments = {name: frame.f_locals[name] for name in names}
                named: dict[str, Int] = {
                    name: each for name, each in arguments.items() if type(each) is int
                }
                named |= (pair for item in arguments.items() for pair in _values_in(*item))
                self.calls.append((frame, OPEN_LOOPS.get(), Scope(code.co_qualname, None, named)))

    def record(self, op: str, operands: tuple[Int, ...]) -> Int:
        self._enter()
        return super().record(op, operands)

    def build(self, op: str, operands: tuple[Int, ...], interval: Interval) -> Value:
        node = super().build(op, operands, interval)
        self.open[-1][1].items.append(node)
        return node

    def finish(self) -> Scope:
        """The outermost scope, without what was pruned or overwritten."""
        kept = {id(node) for node in self.nodes}
        kept |= {id(store) for store in self.stores.values() if id(store.state.read) in kept}

        def prune(scope: Scope) -> int:
            items = scope.items
            scope.items = [
                i for i in items if (prune(i) if isinstance(i, Scope) else id(i) in kept)
            ]
            return len(scope.items)

        prune(self.root)
        return self.root

    def _enter(self) -> Scope:
        """Close the scopes that have ended, open those that have begun, and give the innermost."""
        path: list[tuple[object, Scope]] = [(self, self.root)]
        depth = 0
        for frame, loops, call in [*self.calls, (None, OPEN_LOOPS.get(), self.root)]:
            # Each pass has a tuple of its own, which tells apart two loops of one name.
            path += [(loop, Scope(path[-1][1].method, loop)) for loop in loops[depth:]]
            path += [(frame, call)] * (frame is not None)
            depth = len(loops)
        for level, (key, scope) in enumerate(path):
            if level == len(self.open) or self.open[level][0] is not key:
                self.open[level - 1][1].items.append(scope)
                self.open[level:] = [(key, scope, {})]
        del self.open[len(path) :]
        _, scope, self._recorded = self.open[-1]
        return scope


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__package__") == __package__


def _name_locals(frame: FrameType) -> None:
    """Name values after the first variable of the kernel's that is seen to hold them."""
    code = frame.f_code
    if code.co_name.startswith("<"):
        return
    variables = frame.f_locals
    arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount]]
    callers = {value for _, value in _values_in("", arguments)}  # the caller will name these
    # Lists go first: the variable of a loop over one still holds its last item.
    for variable, content in sorted(variables.items(), key=lambda item: isinstance(item[1], Value)):
        for name, value in _values_in(variable, content):
            if value not in callers:
                value.name = value.name or name


def _values_in(name: str, content: object) -> Iterator[tuple[str, Value]]:
    if isinstance(content, Value):
        yield name, content
    elif isinstance(content, list | tuple):
        for label, item in zip(getattr(content, "_fields", ()), content, strict=False):
            yield from _values_in(label, item)
        for index, item in enumerate(content):
            yield from _values_in(f"{name}_{index}", item)
