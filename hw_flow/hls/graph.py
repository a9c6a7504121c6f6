"""The intermediate form: one step of a kernel, as a list of operations on bounded integers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeAlias

from hw_flow.errors import InputError
from hw_flow.hls.intervals import BIT, Interval
from hw_flow.hls.operations import MEANINGS, result_interval

# Constants stay plain integers, in a kernel and in its graph alike.
Int: TypeAlias = "int | Value"
# The unrolled loops around an operation, outermost first: each one's name, and which pass it is in.
Loops: TypeAlias = tuple[tuple[str, int], ...]
LANE = "lane"  # the name of the loop over lanes


def _binary(op: str) -> Callable[["Value", Int], Int]:
    return lambda left, right: apply(op, left, right)


def _reflected(op: str) -> Callable[["Value", Int], Int]:
    return lambda right, left: apply(op, left, right)


class Value:
    """A node of a graph. It stands in for an integer, and records what is computed from it."""

    def __init__(
        self, graph: "Graph", op: str, operands: tuple[Int, ...], interval: Interval, name: str = ""
    ) -> None:
        self.graph, self.op, self.operands, self.interval = graph, op, operands, interval
        self.name = name  # the variable that held it in the source, if any
        self.comment = ""  # the comment on that source line
        self.section = graph.section  # the method that computed it, as "Class.method"
        self.loops = graph.loops
        self.index = len(graph.nodes)
        graph.nodes.append(self)

    @property
    def lane(self) -> int | None:
        return dict(self.loops).get(LANE)

    @property
    def sources(self) -> list["Value"]:
        """The operands that are not constants."""
        return [operand for operand in self.operands if isinstance(operand, Value)]

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __rfloordiv__, __rmod__ = _reflected("div"), _reflected("mod")
    __lshift__, __rlshift__ = _binary("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _binary("shr"), _reflected("shr")
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__, __ne__ = _binary("eq"), _binary("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Int:
        return 0 - self

    def __invert__(self) -> Int:
        return self ^ -1

    def __abs__(self) -> Int:
        return apply("abs", self)

    def __floordiv__(self, divisor: Int) -> Int:
        bits = _exponent_of(divisor)
        return apply("div", self, divisor) if bits is None else self >> bits

    def __mod__(self, divisor: Int) -> Int:
        bits = _exponent_of(divisor)
        return apply("mod", self, divisor) if bits is None else self & ((1 << bits) - 1)

    def __bool__(self) -> bool:
        raise InputError(
            "a kernel cannot branch on a run-time value; in place of if, and, or, not, min and "
            "max, use select, &, |, == 0, minimum and maximum"
        )


def _exponent_of(divisor: Int) -> int | None:
    if isinstance(divisor, Value) or divisor < 1 or int(divisor).bit_count() != 1:
        return None
    return int(divisor).bit_length() - 1


def interval_of(value: Int) -> Interval:
    return value.interval if isinstance(value, Value) else Interval(value, value)


def apply(op: str, *operands: Int) -> Int:
    """Compute the operation if all operands are plain integers, and otherwise record it."""
    operands = tuple(map(_checked, operands))
    for operand in operands:
        if isinstance(operand, Value):
            return operand.graph.record(op, operands)
    return int(MEANINGS[op](*operands))


def _checked(operand: object) -> Int:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, int | Integral):
        return int(operand)  # NumPy's integers would overflow
    raise InputError(f"a kernel computes only with integers, not {operand!r}")


@dataclass(eq=False)
class Carried:
    """State: `read` is what `written` was `depth` steps earlier. Only a register has `reset`.

    In a memory, which has `words`, it is the word at the previous step's `read_address`.
    It stands still in a step whose `enable` is 0, and such a step does not count toward `depth`.
    """

    name: str
    depth: int
    reset: int | None
    read: Value
    words: int = 0
    contents: tuple[int, ...] = ()  # if it is read only
    written: Int = 0
    read_address: Int = 0
    write_address: Int = 0
    enable: Int = 1
    lane: int | None = None
    group: str = ""  # the name that the lanes' copies of this state share

    @property
    def sources(self) -> list[Value]:
        inputs = self.written, self.read_address, self.write_address, self.enable
        return [value for value in inputs if isinstance(value, Value)]


class Graph:
    """`nodes` lists each value after its operands. `ports` are the beat, then the controls."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.section = ""  # for the nodes that are added next
        self.loops: Loops = ()  # likewise
        self.input_lanes = 1  # the values in a beat, the first in its lowest bits
        self.words = self.word_bits = 0  # of a beat, if the kernel is a follower
        self.parts: dict[str, type | None] = {}  # the classes that sections name
        self.nodes: list[Value] = []
        self.ports: list[Value] = []
        self.states: list[Carried] = []
        # "data" and "valid"; "last" and "keep" for packets, or "last" and "cuts" for a follower
        self.outputs: dict[str, Int] = {}
        self.pacing: dict[str, Carried] = {}  # the kernel's "peeking" and "coasting", if any
        self.probes: dict[str, tuple[Int, Int]] = {}  # a value, and when to record it
        self.wired_probes: Sequence[str] = ()  # the probes that other hardware reads
        self._recorded: dict[tuple, Int] = {}

    @property
    def gives_packets(self) -> bool:
        return "keep" in self.outputs

    @property
    def wired_values(self) -> list[Int]:
        return [value for name in self.wired_probes for value in self.probes[name]]

    @property
    def output_bits(self) -> dict[str, int]:
        """The fields of an output beat."""
        bits = {name: interval_of(value).width for name, value in self.outputs.items()}
        del bits["valid"]
        return bits | {"data": 8 * bits["keep"]} if self.gives_packets else bits

    def add_port(self, name: str, interval: Interval) -> Value:
        self.ports.append(Value(self, "port", (), interval, name))
        return self.ports[-1]

    def add_state(self, name: str, interval: Interval, depth: int, reset: int | None) -> Carried:
        self.states.append(Carried(name, depth, reset, Value(self, "read", (), interval)))
        return self.states[-1]

    def record(self, op: str, operands: tuple[Int, ...]) -> Int:
        """The operation's result: an operand or a constant if it is one, and else a shared node."""
        if (unchanged := _without_effect(op, operands)) is not None:
            return unchanged
        interval = result_interval(op, [interval_of(operand) for operand in operands])
        if interval.low == interval.high:
            return interval.low
        key = (op, *map(_identity, operands))
        if key not in self._recorded:
            self._recorded[key] = self.build(op, operands, interval)
        return self._recorded[key]

    def build(self, op: str, operands: tuple[Int, ...], interval: Interval) -> Int:
        return Value(self, op, operands, interval)

    def prune(self) -> None:
        """Drop the operations and the state that the output does not depend on."""
        states = {state.read: state for state in self.states}
        used: set[Value] = set()
        waiting = [*self.outputs.values(), *self.ports]
        waiting += [state.read for state in self.pacing.values()]
        waiting += [value for probe in self.probes.values() for value in probe]
        while waiting:
            value = waiting.pop()
            if isinstance(value, Value) and value not in used:
                used.add(value)
                waiting += states.get(value, value).sources
        self.nodes = [node for node in self.nodes if node in used]
        self.states = [state for state in self.states if state.read in used]


def _identity(operand: Int) -> object:
    # `==` on a Value records an operation, so a Value cannot be part of a key.
    return ("node", operand.index) if isinstance(operand, Value) else operand


def _without_effect(op: str, operands: tuple[Int, ...]) -> "Int | None":
    match op, operands:
        case "add" | "sub" | "or" | "xor" | "shl" | "shr", [value, int(0)]:
            return value
        case ("add", [int(0), value]) | ("mul", [int(1), value]) | ("mul", [value, int(1)]):
            return value
        case "and", [Value() as value, int(mask)] if (mask + 1).bit_count() == 1:
            return value if Interval(0, mask).holds(value.interval) else None
        case "or", [Value() as bit, int(1)] if bit.interval == BIT:
            return 1
        case ("join", [int(0), value, _]) | ("join", [value, _, int(0)]):
            return value
        case "pick", [_, first, *others] if {_identity(first)} >= set(map(_identity, others)):
            return first
        case "select", [int(condition), if_true, if_false]:
            return if_true if condition else if_false
        case "select", [_, if_true, if_false] if _identity(if_true) == _identity(if_false):
            return if_true
        case "clip" | "within", [Value() as value, int(low), int(high)]:
            return value if Interval(low, high).holds(value.interval) else None
        case "wrap", [Value() as value, int(bits)]:
            return value if value.interval.signed_width <= bits else None
        case "abs", [Value() as value]:
            return None if value.interval.signed else value
    return None
