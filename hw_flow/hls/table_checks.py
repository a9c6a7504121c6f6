"""Corrects a kernel's tables as they are read, since no reset mends an upset in a ROM."""

import math

from hw_flow.hls.functions import join, within
from hw_flow.hls.graph import Carried, Int, Value, apply
from hw_flow.hls.intervals import Interval


def with_checks(table: Carried) -> Int:
    """Adds check bits to the table's words. Returns the word that it reads, corrected.

    Each bit belongs to its own pair of parities, and is wrong if both fail. That takes more check
    bits than a Hamming code, but fewer LUTs.
    """
    interval, stored = table.read.interval, table.read
    bits, pairs = interval.width, _pairs(interval.width)
    covered = [
        sum(1 << bit for bit, pair in enumerate(pairs) if check in pair)
        for check in range(_check_count(bits))
    ]
    table.contents = tuple(_encoded(word % (1 << bits), bits, covered) for word in table.contents)
    stored.interval = Interval.of_bits(bits + len(covered))
    fails = [
        _named(apply("parity", stored, mask | 1 << bits + check), f"{table.name}_fails{check}")
        for check, mask in enumerate(covered)
    ]
    wrong: Int = 0
    for bit, (first, second) in reversed(list(enumerate(pairs))):
        is_wrong = _named(fails[first] & fails[second], f"{table.name}_bit{bit}_is_wrong")
        wrong = _named(join(wrong, is_wrong, 1), f"{table.name}_wrong_from_bit{bit}")
    return _as_value(stored % (1 << bits) ^ wrong, interval)


def with_copies(table: Carried) -> Int:
    """Stores each word three times. The vote takes one level of LUTs, so it fits a tight loop."""
    interval, stored = table.read.interval, table.read
    shifts, size = range(0, 3 * interval.width, interval.width), 1 << interval.width
    table.contents = tuple(sum(word % size << at for at in shifts) for word in table.contents)
    stored.interval = Interval.of_bits(3 * interval.width)
    return _as_value(apply("majority", *((stored >> at) % size for at in shifts)), interval)


def _as_value(bits: Int, interval: Interval) -> Int:
    return within(apply("wrap", bits, interval.width) if interval.signed else bits, interval)


def _check_count(bits: int) -> int:
    """One more than the pairs need, which keeps each parity short."""
    return math.ceil(math.sqrt(2 * bits)) + 2


def _pairs(bits: int) -> list[tuple[int, int]]:
    """Neighbours round a ring first, then those two apart, so that the parities grow evenly."""
    checks = _check_count(bits)
    return [(bit % checks, (bit + 1 + bit // checks) % checks) for bit in range(bits)]


def _encoded(word: int, bits: int, covered: list[int]) -> int:
    parities = ((word & mask).bit_count() % 2 for mask in covered)
    return word | sum(parity << check for check, parity in enumerate(parities)) << bits


def _named(value: Int, name: str) -> Int:
    if isinstance(value, Value):
        value.name = value.name or name
    return value
