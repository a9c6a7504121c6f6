"""Weighted sums from adders alone, for weights that change with each step of a fold.

A zero weight clears an input's register, which costs no logic. A sum keeps the sign of its first
operand, and the second is inverted on the steps where theirs differ. Since ~x = max - x, all that
is added stays unsigned, and the constants that this leaves are folded into the thresholds.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from amaranth import Cat, Const, Mux, Signal, Value

from hw_flow.dataflow.units import digits
from hw_flow.dataflow.units.circuit import Circuit, Timed, widened
from hw_flow.dataflow.units.tables import look_up, pack, table_latency
from hw_flow.targets import costs


@dataclass(frozen=True, eq=False)
class Term:
    """On each step, `value` is `sign * (a part of the true sum) + offset`, from `low` to `high`."""

    value: Value
    time: int
    sign: np.ndarray
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def timed(self) -> Timed:
        return Timed(self.value, self.time)

    def signed(self, sign: int | np.ndarray) -> "Term":
        return replace(self, sign=self.sign * sign)

    def shifted(self, factor: int) -> "Term":
        """Times a power of two."""
        value = Cat(Const(0, factor.bit_length() - 1), self.value) if factor > 1 else self.value
        scaled = (factor * numbers for numbers in (self.offset, self.low, self.high))
        return Term(value, self.time, self.sign, *scaled)


class AdderTrees:
    """Call `sums` for the trees, then `finish` for the table that steers them."""

    def __init__(self, c: Circuit, step: Value, steps: int, table_blocks: int) -> None:
        self.c, self.step, self.steps, self.table_blocks = c, Timed(step, 0), steps, table_blocks
        self.start = table_latency(steps, table_blocks)  # when the inputs are due
        self._switches: defaultdict[int, list[tuple[Signal, np.ndarray]]] = defaultdict(list)
        self._known: dict[tuple[int, bytes], Signal] = {}
        self._lanes = itertools.count()

    def sums(
        self, inputs: Sequence[Value], high: int, weights: np.ndarray, limit: int
    ) -> list[Term]:
        """A sum for each row of `weights[step, sum, input]`, with the same sign on every step.

        Loadable trees take any weight up to `limit`, so their shape depends on nothing else.
        """
        zeros = np.zeros(self.steps, int)
        terms = [Term(x, self.start, zeros + 1, zeros, zeros, zeros + high) for x in inputs]
        loadable = self.c.unit.is_loadable
        if loadable:
            planes = digits.balanced_ternary(weights, limit)
        else:
            planes = (digits.signed_digits if self.steps == 1 else digits.fewest_planes)(weights)
        rows = (
            np.array(list(planes.values()), int).reshape(-1, *weights.shape).transpose(2, 0, 3, 1)
        )
        if self.steps == 1 and not loadable and planes:
            pairs, shared = digits.share_pairs(rows.reshape(-1, len(inputs)))
            for a, b, sign in pairs:
                terms.append(self._add(terms[a], terms[b].signed(sign), f"shared_term{len(terms)}"))
            rows = shared.reshape(*rows.shape[:2], -1, 1)

        totals = []
        for planes_of_sum in rows:
            parts, lane = [], f"lane{next(self._lanes)}"
            names = (f"{lane}_sum{number}" for number in itertools.count())
            for factor, plane in zip(planes, planes_of_sum, strict=True):
                used = range(len(terms)) if loadable else np.flatnonzero(plane.any(axis=1))
                if leaves := [self._weigh(terms[n], plane[n], f"{lane}_term{n}") for n in used]:
                    total = self._total(leaves, names)
                    for power, digit in digits.signed_digits(np.array(factor)).items():
                        parts.append(total.shifted(power).signed(digit))
            nothing = Term(Const(0, 1), self.start, zeros + 1, zeros, zeros, zeros)
            totals.append(self._one_sign(self._total(parts, names), lane) if parts else nothing)
        return totals

    def finish(self) -> None:
        """One table holds every switch, and registers carry each to the stage that needs it."""
        patterns = [pattern for group in self._switches.values() for _, pattern in group]
        if not patterns:
            return
        words, used = pack(np.array(patterns).T), 0
        word = look_up(self.c, "weights", words, len(patterns), self.step, self.table_blocks)
        for time, group in self._switches.items():
            bits = Timed(word.value[used : used + len(group)], word.time)
            self.c.m.d.comb += Cat(switch for switch, _ in group).eq(
                self.c.at(bits, time, "switches")
            )
            used += len(group)

    def _is_fixed(self, pattern: np.ndarray) -> bool:
        return not self.c.unit.is_loadable and bool((pattern == pattern[0]).all())

    def _switch(self, pattern: np.ndarray, time: int, name: str) -> Value:
        """A bit that follows `pattern[step]`."""
        key = time, pattern.tobytes()
        if self.c.unit.is_loadable or key not in self._known:
            self._known[key] = Signal(name=name)
            self._switches[time].append((self._known[key], pattern))
        return self._known[key]

    def _weigh(self, term: Term, weights: np.ndarray, name: str) -> Term:
        term = term.signed(np.where(weights < 0, -1, 1))
        if self._is_fixed(weights != 0):
            return term
        zero = self._switch(weights == 0, term.time, f"{name}_is_zero")
        value = self.c.register(Mux(zero, 0, term.value), name)
        high = term.high if self.c.unit.is_loadable else term.high * (weights != 0)
        return replace(term, value=value, time=term.time + 1, high=high)

    def _total(self, terms: list[Term], names: Iterator[str]) -> Term:
        """Adds the earliest two, then the smallest, so that trees are shallow and adders narrow."""
        order = itertools.count()
        heap = [(term.time, int(term.high.max()), next(order), term) for term in terms]
        heapq.heapify(heap)
        while len(heap) > 1:
            term = self._add(heapq.heappop(heap)[-1], heapq.heappop(heap)[-1], next(names))
            heapq.heappush(heap, (term.time, int(term.high.max()), next(order), term))
        return heap[0][-1]

    def _add(self, a: Term, b: Term, name: str) -> Term:
        if len(b.value) > len(a.value):
            a, b = b, a  # the narrower is the cheaper to invert
        time, opposed = max(a.time, b.time), a.sign != b.sign
        left, b = self.c.at(a.timed, time), replace(b, value=self.c.at(b.timed, time), time=time)
        # Yosys may swap the operands of an addition, and then cannot merge an inverter into it.
        subtracts = opposed.any() or not self._is_fixed(opposed)
        if subtracts:
            b = self._invert(b, ~opposed, name)
            base = 1 << len(b.value)
            b = Term(b.value, time, -b.sign, base - b.offset, base - b.high, base - b.low)
        high = a.high + b.high
        bits = int(high.max()).bit_length()
        self.c.cost += costs.adder(bits, len(b.value))
        # The leading ones are -base, modulo the width.
        value = (
            widened(left, bits) - Cat(b.value, Const(-1, bits))[:bits]
            if subtracts
            else left + b.value
        )
        value = self.c.register(widened(value, bits), name)
        return Term(value, time + 1, a.sign, a.offset + b.offset, a.low + b.low, high)

    def _invert(self, term: Term, pattern: np.ndarray, name: str) -> Term:
        """The same part of the sum, with the other sign on the steps that `pattern` marks."""
        bits, fixed = len(term.value), self._is_fixed(pattern)
        if fixed and not pattern[0]:
            return term
        inverts = Const(1) if fixed else self._switch(pattern, term.time, f"{name}_inverts")
        self.c.cost += costs.inverters(bits, before_adder=True)
        ones = (1 << bits) - 1
        low = np.where(pattern, ones - term.high, term.low)
        high = np.where(pattern, ones - term.low, term.high)
        if self.c.unit.is_loadable:
            low, high = np.zeros_like(low), np.full_like(high, ones)
        sign = np.where(pattern, -term.sign, term.sign)
        offset = np.where(pattern, ones - term.offset, term.offset)
        return Term(term.value ^ inverts.replicate(bits), term.time, sign, offset, low, high)

    def _one_sign(self, term: Term, lane: str) -> Term:
        if self._is_fixed(term.sign):
            return term
        if not self.c.unit.is_loadable:
            # Whatever follows subtracts a negative term, and so takes the inverters into its adder.
            return self._invert(term, term.sign > 0, lane)
        turned = self._invert(term, term.sign < 0, lane)
        self.c.cost += costs.logic(len(term.value), len(term.value))
        value = self.c.register(turned.value, f"{lane}_turned")
        return replace(turned, value=value, time=term.time + 1)
