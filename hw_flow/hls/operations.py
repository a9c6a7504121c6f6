"""What each operation computes on plain integers, and the interval that its result lies in."""

import functools
import itertools
import operator
from collections.abc import Callable

from hw_flow.errors import InputError
from hw_flow.hls.intervals import BIT, Interval


def _within(value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise InputError(f"the kernel promised a value within {low}..{high}, but it is {value}")
    return value


def _wrap(value: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


MEANINGS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "mod": operator.mod,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "abs": abs,
    "parity": lambda value, mask: (value & mask).bit_count() % 2,
    "majority": lambda first, second, third: first & second | (first | second) & third,
    "min": min,
    "max": max,
    "clip": lambda value, low, high: min(max(value, low), high),
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
    "pick": lambda index, *options: options[index],
    "look_up": lambda index, *options: options[index],
    "dot": lambda *factors: sum(map(operator.mul, factors[::2], factors[1::2])),
    "wrap": _wrap,
    "within": _within,
    "join": lambda high, low, bits: (high << bits) + low,
}


def result_interval(op: str, operands: list[Interval]) -> Interval:
    """Bounds that hold for any choice of operands. All but those of bit logic are reached."""
    match op, operands:
        case "select", [_, if_true, if_false]:
            return if_true.hull(if_false)
        case "pick" | "look_up", [_, *options]:
            return functools.reduce(Interval.hull, options)
        case "div" | "mod", [dividend, divisor] if dividend.signed or divisor.low < 1:
            raise InputError(
                "unless the divisor is a constant power of two, it must be positive and the "
                f"dividend not negative, but this divides {dividend} by {divisor}"
            )
        case "mod", [dividend, divisor]:
            return Interval(0, min(dividend.high, divisor.high - 1))
        case "parity", _:
            return BIT
        case "majority", [first, _, _]:
            return first
        case "abs", [value]:
            return Interval(max(value.low, -value.high, 0), max(value.high, -value.low))
        case "eq" | "ne", [left, right]:
            apart = left.high < right.low or right.high < left.low
            return Interval(int(op == "ne"), int(op == "ne")) if apart else BIT
        case "and" | "or" | "xor", [left, right]:
            masks = [side.high for side in operands if op == "and" and not side.signed]
            both = left.hull(right)
            if masks:
                return Interval(0, min(masks))
            return Interval.of_bits(both.width, signed=both.signed)
        case "dot", _:
            pairs = zip(operands[::2], operands[1::2], strict=True)
            terms = [result_interval("mul", list(pair)) for pair in pairs]
            return Interval(sum(term.low for term in terms), sum(term.high for term in terms))
        case "wrap", [_, bits]:
            return Interval.of_bits(bits.low, signed=True)
        case "within", [value, low, high]:
            _within(min(max(low.low, value.low), value.high), low.low, high.high)  # can it hold?
            return Interval(max(value.low, low.low), min(value.high, high.high))
        case "shl" | "shr", [_, amount] if amount.signed:
            raise InputError(f"a shift amount must not be negative, but this one is {amount}")
    # The others are monotonic in each operand, so their extremes lie at the corners.
    corners = itertools.product(*((operand.low, operand.high) for operand in operands))
    results = [int(MEANINGS[op](*corner)) for corner in corners]
    return Interval(min(results), max(results))
