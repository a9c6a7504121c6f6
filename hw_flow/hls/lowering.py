"""Rewrites a graph into steps that each map to one carry chain, LUT level or DSP block.

What remains is add, sub, mul, eq, lt, select, pick among constants, parity, majority and bit logic,
and wiring: shl and shr by a constant, join, wrap and within. The scheduler can then cut anywhere,
and costs are simple to state.
"""

import heapq
from collections.abc import Collection, Sequence

from hw_flow.hls.columns import Columns, side_by_side
from hw_flow.hls.functions import join, pick, select, within
from hw_flow.hls.graph import Carried, Graph, Int, Value, apply, interval_of
from hw_flow.hls.intervals import BIT, Interval
from hw_flow.hls.table_checks import with_checks, with_copies

LUT_INPUTS = 4
DSP_BITS = 18  # of each signed factor
_DSP_LEVELS = 2  # a product takes about as long as this many additions
_MOST_SHIFTED_TERMS = 3  # a constant factor with more ones takes a DSP block


def lower(source: Graph, *, checks_tables: bool = True, copied: Collection[str] = ()) -> Graph:
    """Tables need no checks of their own where all memories correct their errors.

    Those whose names are `copied` get three copies in place of check bits.
    """
    graph = _LoweredGraph(source.name)
    graph.checks_tables, graph.copied = checks_tables, copied
    graph.words, graph.word_bits = source.words, source.word_bits
    twins: dict[Value, Int] = {
        port: graph.add_port(port.name, port.interval) for port in source.ports
    }
    graph.input_lanes, graph.wired_probes = source.input_lanes, source.wired_probes
    graph.parts = source.parts
    packed = [Columns(graph, delays) for delays in side_by_side(source)]
    for columns in packed:
        twins |= zip((delay.read for delay in columns.delays), columns.read(), strict=True)
    graph.section, graph.loops = "", ()
    states = {}
    for state in (state for state in source.states if state.read not in twins):
        twin = graph.add_state(state.name, state.read.interval, state.depth, state.reset)
        twin.words, twin.contents = state.words, state.contents
        twin.lane, twin.group = state.lane, state.group
        graph.section = state.read.section if state.contents else ""
        states[state], twins[state.read] = twin, graph.read(twin)

    def twin_of(value: Int) -> Int:
        return twins[value] if isinstance(value, Value) else value

    for node in source.nodes:
        graph.section, graph.loops = node.section, node.loops
        if node not in twins:
            twins[node] = apply(node.op, *map(twin_of, node.operands))
        if isinstance(lowered := twins[node], Value):
            lowered.name = lowered.name or node.name
            lowered.section = lowered.section or node.section
    for columns in packed:
        written = [twin_of(delay.written) for delay in columns.delays]
        columns.write(written, twin_of(columns.delays[0].enable))
    for state, twin in states.items():
        twin.written, twin.enable = twin_of(state.written), twin_of(state.enable)
        twin.read_address = twin_of(state.read_address)
        twin.write_address = twin_of(state.write_address)
        graph.pacing |= {name: twin for name, flag in source.pacing.items() if flag is state}
    graph.outputs = {name: twin_of(value) for name, value in source.outputs.items()}
    graph.probes = {
        name: (twin_of(value), twin_of(when)) for name, (value, when) in source.probes.items()
    }
    graph.prune()
    return graph


class _LoweredGraph(Graph):
    checks_tables: bool
    copied: Collection[str]

    def read(self, state: Carried) -> Int:
        if state.contents and self.checks_tables:
            state.read.section = self.section
            return with_copies(state) if state.name in self.copied else with_checks(state)
        return state.read

    def build(self, op: str, operands: tuple[Int, ...], interval: Interval) -> Int:
        if op == "look_up":
            table = self.add_state(f"table{len(self.states)}", interval, depth=0, reset=None)
            table.read_address, *words = operands
            table.words, table.contents = len(words), tuple(interval_of(w).low for w in words)
            return self.read(table)
        rewritten = _rewrite(op, operands)
        if rewritten is None:
            return super().build(op, operands, interval)
        return within(rewritten, interval)


def _rewrite(op: str, operands: tuple[Int, ...]) -> "Int | None":
    """The same result from simpler operations, or None if this one is as simple as can be."""
    match op, operands:
        case "add" | "mul" | "eq", [int(constant), value]:
            return apply(op, value, constant)
        case "add", [Value(op="add", operands=(value, int(first))), int(second)]:
            return value + (first + second)
        case "add", [left, right]:
            return _add_above_zeros(left, right)
        case "sub", [value, int(constant)]:
            return value + -constant
        case "sub", [int(constant), Value() as value] if _is_complement(constant, value.interval):
            return value ^ constant
        case "mul", [left, right]:
            products = _partial_products(left, right)
            return _sum(products) if products else None
        case "dot", [*factors]:
            pairs = zip(factors[::2], factors[1::2], strict=True)
            terms = [_partial_products(a, b) or [(_DSP_LEVELS, a * b)] for a, b in pairs]
            return _sum([product for term in terms for product in term])
        case "div", [dividend, divisor]:
            return _long_division(dividend, divisor)[0]
        case "mod", [dividend, divisor]:
            return _long_division(dividend, divisor)[1]
        case "pick", [index, *options] if any(isinstance(option, Value) for option in options):
            return _multiplexers(index, options)
        case "shl", [int(constant), Value() as amount] if amount.interval.width <= LUT_INPUTS:
            return pick(amount, [constant << bits for bits in range(amount.interval.high + 1)])
        case "shl" | "shr", [value, Value() as amount]:
            return _barrel_shift(op, value, amount)
        case "shl", [Value(op="shl", operands=(value, int(first))), int(second)]:
            return value << (first + second)
        case "ne", [left, right]:
            return apply("eq", left, right) ^ 1
        case "eq", [Value() as bit, int(0)] if bit.interval == BIT:
            return bit ^ 1
        case "gt", [left, right]:
            return apply("lt", right, left)
        case "ge", [left, right]:
            return apply("lt", left, right) ^ 1
        case "le", [left, right]:
            return apply("lt", right, left) ^ 1
        case "lt", [int(constant), value]:
            return (value < constant + 1) ^ 1
        case "lt", [Value() as value, int(constant)]:
            return _below_constant(value, constant)
        case "select", [Value(op="xor", operands=(bit, int(1))), if_true, if_false]:
            return select(bit, if_false, if_true)
        case "abs", [value]:
            negative = value < 0
            return select(negative, -value, value)
        case "min", [left, right]:
            return select(left < right, left, right)
        case "max", [left, right]:
            return select(left < right, right, left)
        case "clip", [value, int(low), int(high)]:
            return select(value < low, low, select(value > high, high, value))
    return None


def _trailing_zeros(value: Int) -> int:
    match value:
        case int():
            return (value & -value).bit_length() - 1
        case Value(op="shl", operands=(_, int(amount))):
            return amount
    return 0


def _add_above_zeros(left: Int, right: Int) -> "Int | None":
    """Where one side ends in zeros, the other side's low bits pass by the adder."""
    other, shifted = sorted((left, right), key=_trailing_zeros)
    if (zeros := _trailing_zeros(shifted)) < 1:
        return None
    high = _shift_right(shifted, zeros) + _shift_right(other, zeros)
    if _trailing_zeros(other) >= zeros:
        return high << zeros
    return apply("join", high, other % (1 << zeros), zeros)


def _shift_right(value: Int, bits: int) -> Int:
    match value:
        case Value(op="shl", operands=(unshifted, int(amount))) if amount >= bits:
            return unshifted << (amount - bits)
    return value >> bits


def _is_complement(constant: int, subtrahend: Interval) -> bool:
    all_ones = (constant + 1).bit_count() == 1
    return constant == -1 or (all_ones and Interval(0, constant).holds(subtrahend))


def _below_constant(value: Value, constant: int) -> "Int | None":
    """Only the bits from the constant's lowest one upward matter."""
    if constant == 0:
        return (value >> value.interval.width) & 1
    if zeros := _trailing_zeros(constant):
        return (value >> zeros) < (constant >> zeros)
    return None


def _barrel_shift(op: str, value: Int, amount: Value) -> Int:
    least = amount.interval.low
    excess = amount - least
    value = apply(op, value, least)
    # In this order, the fewest bits pass through each multiplexer.
    for bit in sorted(range(interval_of(excess).width), reverse=op == "shr"):
        value = select((excess >> bit) & 1, apply(op, value, 1 << bit), value)
    return value


def _long_division(dividend: Int, divisor: Int) -> tuple[Int, Int]:
    """The quotient and the remainder, from one subtraction for each bit of the dividend."""
    quotient: Int = 0
    remainder: Int = 0
    for bit in reversed(range(interval_of(dividend).width)):
        partial = join(remainder, dividend >> bit, 1)
        reduced = partial - divisor
        too_small = reduced < 0
        most = min(interval_of(partial).high, interval_of(divisor).high - 1)
        remainder = within(select(too_small, partial, reduced), Interval(0, most))
        quotient = join(quotient, too_small ^ 1, 1)
    return quotient, remainder


def _multiplexers(index: Int, options: Sequence[Int]) -> Int:
    bit = (len(options) - 1).bit_length() - 1
    half = 1 << bit
    lower, upper = pick(index % half, options[:half]), pick(index % half, options[half:])
    return select((index >> bit) & 1, upper, lower)


def _partial_products(left: Int, right: Int) -> list[tuple[int, Int]]:
    """Terms of the product, each with the adder levels it takes. Empty if one DSP block is best."""
    for factor, other in ((left, right), (right, left)):
        if isinstance(factor, int) and (factor == 0 or isinstance(other, int)):
            return [(0, factor * other)]
        if isinstance(factor, int) and factor > 0 and factor.bit_count() <= _MOST_SHIFTED_TERMS:
            return [(0, other << bit) for bit in range(factor.bit_length()) if factor >> bit & 1]
        if BIT.holds(interval_of(factor)):
            return [(0, select(factor, other, 0))]
    # The factor that is least too wide is split first: a single spare bit needs no DSP block.
    for factor, other in sorted(
        ((left, right), (right, left)), key=lambda pair: interval_of(pair[0]).signed_width
    ):
        if (excess := interval_of(factor).signed_width - DSP_BITS) > 0:
            bits = min(excess, DSP_BITS - 1)
            return [
                (levels, product << shift)
                for limb, shift in ((factor % (1 << bits), 0), (factor >> bits, bits))
                for levels, product in _partial_products(limb, other)
                or [(_DSP_LEVELS, limb * other)]
            ]
    return []


def _sum(terms: list[tuple[int, Int]]) -> Int:
    """An adder tree that takes early terms first, and among those the narrow ones."""
    heap = [
        (levels, interval_of(term).width, order, term) for order, (levels, term) in enumerate(terms)
    ]
    heapq.heapify(heap)
    while len(heap) > 1:
        (*_, left), (levels, _, order, right) = heapq.heappop(heap), heapq.heappop(heap)
        total = left + right
        heapq.heappush(heap, (levels + 1, interval_of(total).width, order, total))
    return heap[0][-1]
