"""Run-time settings that a kernel keeps for a whole segment."""

from collections.abc import Iterable, Mapping

from hw_flow.hls import BIT, Int, Interval, Part, Register
from hw_flow.hls.graph import interval_of


class ChangeCheck(Part):
    """Notices one flipped bit in values that should be the same from step to step."""

    def __init__(self) -> None:
        self.parity, self.has_held = Register(BIT), Register(BIT)

    def has_changed(self, parity: Int, must_hold: Int) -> Int:
        return must_hold & self.has_held.shift(must_hold) & (self.parity.shift(parity) ^ parity)


class HeldControls(Part):
    """Takes these controls in a segment's first step."""

    def __init__(self, controls: Mapping[str, Interval]) -> None:
        self.names = list(controls)
        self.registers = [Register(bounds) for bounds in controls.values()]

    def load(self, opens: Int, given: Mapping[str, Int]) -> dict[str, Int]:
        """Returns what is held, which is junk in that first step."""
        pairs = zip(self.names, self.registers, strict=True)
        return {name: register.load(opens, given[name]) for name, register in pairs}


def parity_of(values: Iterable[Int]) -> Int:
    """The values must not be negative."""
    word = _xor(sorted(values, key=lambda value: interval_of(value).width))
    return _xor([(word >> bit) & 1 for bit in range(interval_of(word).width)])


def _xor(values: list[Int]) -> Int:
    """In a balanced tree."""
    half = len(values) // 2
    return _xor(values[:half]) ^ _xor(values[half:]) if half else values[0]
