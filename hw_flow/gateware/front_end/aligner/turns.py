"""A check that orders leave a queue of open bursts as they entered it.

An upset pointer there drops an order or repeats a stale one. That can move a strip to a band that
has only fill, or finish a line too soon, and the line's signature may still be right.
"""

from amaranth import Module, Value

from hw_flow.gateware.front_end.bursts import MOST_OPEN
from hw_flow.streams.counters import Round
from hw_flow.streams.registers import delayed
from hw_flow.targets import costs

TURN_BITS = MOST_OPEN.bit_length()  # so that a stale order has another number
COST = 2 * costs.counter(1 << TURN_BITS) + costs.gate(2 * TURN_BITS)


def next_turn(m: Module, enters: Value) -> Value:
    return Round(m, 1 << TURN_BITS, enters, "next_turn").value


def is_out_of_turn(m: Module, turn: Value, is_offered: Value, leaves: Value) -> Value:
    due = Round(m, 1 << TURN_BITS, leaves, "due_turn").value
    return delayed(m, is_offered & (turn != due), "is_out_of_turn", reset=True)
