"""The delay of each lowered operation, and which of its bits are used."""

import math
from collections import Counter

from hw_flow.hls.graph import Graph, Int, Value, interval_of
from hw_flow.hls.lowering import LUT_INPUTS
from hw_flow.targets.family import Delays

_FREE_FAN_OUT = 24


def delays(graph: Graph, ns: Delays) -> dict[Value, float]:
    """Each node's delay in nanoseconds, given what it is connected to."""
    live = live_bits(graph)
    delay = {node: _delay(node, live[node], ns) for node in graph.nodes}
    delay |= {state.read: ns.small_ram for state in graph.states if state.depth > 1}
    delay |= {state.read: ns.block_ram for state in graph.states if state.words}
    conditions = {node: node.sources[0] for node in graph.nodes if node.op == "select"}
    steered = Counter[Value]()
    for node, condition in conditions.items():
        steered[condition] += live[node].bit_count()
    for node, condition in conditions.items():
        delay[node] += ns.fan_out * math.log2(max(steered[condition] / _FREE_FAN_OUT, 1))
    return delay


def _delay(node: Value, live: int, ns: Delays) -> float:
    """`live` is the mask of the node's bits that are used."""
    match node.op, node.operands:
        case "add" | "sub" | "lt", _:
            if not (bits := carry_bits(node, live)):
                return ns.lut
            return ns.carry_entry + ns.carry_bit * bits + ns.carry_exit * (node.op == "lt")
        case "eq" | "parity", _:
            return ns.lut * len(_logic_tree(node))
        case "mul", _:
            return ns.dsp
        case "pick", [Value() as index, *_]:
            return ns.lut * (1 + max(index.interval.width - LUT_INPUTS, 0))
        case ("select" | "majority", _) | ("and" | "or" | "xor", [Value(), Value()]):
            return ns.lut
    return 0.0


def carry_bits(node: Value, live: int) -> int:
    """The length of the carry chain of a sum or a comparison; 0 if plain LUTs do."""
    if input_bits(node) <= LUT_INPUTS:
        return 0
    left, right = map(interval_of, node.operands)
    return left.hull(right).width if node.op == "lt" else live.bit_length()


def _logic_tree(node: Value) -> list[int]:
    """The LUTs in each level of a parity, or of a test for equality."""
    levels, inputs = [], input_bits(node)
    while inputs > 1:
        inputs = math.ceil(inputs / LUT_INPUTS)
        levels.append(inputs)
    return levels


def table_columns(node: Value) -> list[int]:
    """For each bit of a pick among constants, that bit of every option, the first lowest."""
    options = [interval_of(option).low for option in node.operands[1:]]
    return [
        sum((option >> bit & 1) << at for at, option in enumerate(options))
        for bit in range(node.interval.width)
    ]


def input_bits(node: Value) -> int:
    if node.op == "parity":
        return interval_of(node.operands[1]).low.bit_count()
    return sum(source.interval.width for source in node.sources)


def live_bits(graph: Graph) -> dict[Value, int]:
    """For each node, the mask of its bits that something reads. Synthesis drops the others."""
    live = dict.fromkeys(graph.nodes, 0)

    def demand(value: Int, mask: int) -> None:
        if isinstance(value, Value):
            width = value.interval.width
            extends_sign = value.interval.signed and mask >> width != 0
            live[value] |= mask % (1 << width) | extends_sign << (width - 1)

    stored = [source for state in graph.states for source in state.sources]
    for result in (*graph.outputs.values(), *graph.wired_values, *stored):
        demand(result, -1)
    for node in reversed(graph.nodes):
        for operand, mask in zip(node.operands, _demands(node, live[node]), strict=False):
            demand(operand, mask)
    return live


def _demands(node: Value, live: int) -> list[int]:
    """The masks of each operand's bits that the node's live bits depend on."""
    match node.op, node.operands:
        case "add" | "sub" | "mul", [_, _]:
            return [(1 << live.bit_length()) - 1] * 2
        case "eq" | "lt" | "pick", _:
            return [-1, -1] if live else []
        case "parity", [_, int(mask)]:
            return [mask * live]
        case "majority", _:
            return [live] * 3
        case "select", [_, _, _]:
            return [1, live, live]
        case "shl", [_, int(bits)]:
            return [live >> bits]
        case "shr", [_, int(bits)]:
            return [live << bits]
        case "join", [_, _, int(bits)]:
            return [live >> bits, live % (1 << bits)]
        case "and", [_, int(mask)]:
            return [live & mask]
    return [live, live]
