"""The units that compute: pipelines that never stall, and so end in a queue."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from amaranth import Cat, Const, Signal, Value
from amaranth.lib.wiring import Member

from hw_flow.dataflow.units.adder_trees import AdderTrees, Term
from hw_flow.dataflow.units.circuit import Circuit, Timed, lanes_of, widened
from hw_flow.dataflow.units.tables import WRITE_PORT
from hw_flow.dataflow.units.thresholds import Total, count_reached
from hw_flow.dataflow.units.unit import Unit, paced
from hw_flow.targets import costs

_CREDIT_LOOP = 6  # clocks from a beat's arrival in the queue until its place is claimed anew


@dataclass(frozen=True, eq=False)
class Pipeline(Unit):
    backlog: int  # beats that the queue must hold besides those on their way

    def enqueue(
        self, c: Circuit, room: Signal, starts: Value, results: Sequence[Timed], folds: int = 1
    ) -> int:
        """Queue the lanes of each beat that `starts`, which it may do while there is `room`."""
        time = max(result.time for result in results)
        bits = self.outputs[0].shape.width
        queue = c.output_queue(self.backlog + math.ceil((time + _CREDIT_LOOP) / folds) + 1)
        c.m.d.comb += [
            room.eq(queue.room),
            queue.claim.eq(starts),
            queue.write.eq(c.at(Timed(starts, 0), time, "starts", reset=True)),
            queue.data.eq(Cat(widened(c.at(result, time), bits) for result in results)),
        ]
        return time + queue.shape.latency


@dataclass(frozen=True, eq=False)
class Products(Pipeline):
    """Dot products and their thresholds, with one engine for each output lane.

    Beat `turn` of an output pixel takes `folds` steps.
    """

    weights: np.ndarray  # [turn, engine, input]
    thresholds: np.ndarray  # [turn, engine, step]; with no steps, the sums themselves come out
    folds: int
    weight_limit: int  # the largest that can be loaded, or 0 where they are built in
    multipliers: int = 0  # DSPs that the thresholds may take
    table_blocks: int = 0  # block RAMs that the weight table may take
    bias: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), np.int64))  # [turn, engine]

    @property
    def is_loadable(self) -> bool:
        return self.weight_limit > 0

    @property
    def side_ports(self) -> dict[str, Member]:
        return WRITE_PORT if self.is_loadable else {}

    @property
    def clocks(self) -> int:
        return self.outputs[0].beats * self.folds

    @abstractmethod
    def _ends_beat(self, ends_pixel: Value) -> Value:
        """Whether this step is the last to need the input beat."""

    @abstractmethod
    def _sums(
        self, c: Circuit, trees: AdderTrees, values: list[Value], fold: Value
    ) -> list[Term]: ...

    def describe(self, c: Circuit) -> int:
        (source,), room = c.i, Signal()
        steps = source.valid & room
        fold = c.count(self.folds, steps, "fold")
        ends_turn = steps & fold.last
        turn = c.count(len(self.weights), ends_turn, "turn")
        step = c.count(self.clocks, steps, "step") if 1 < self.folds < self.clocks else None
        c.m.d.comb += source.ready.eq(room & self._ends_beat(fold.last & turn.last))
        c.cost += costs.logic(3, 3, 0)

        address = step.value if step else Cat(fold.value, turn.value)
        trees = AdderTrees(c, address, self.clocks, self.table_blocks)
        sums = self._sums(c, trees, lanes_of(source.payload, self.inputs[0]), fold.value)
        trees.finish()
        results, turn_now = [], Timed(turn.value, 0)
        for engine, term in enumerate(sums):
            offsets, highs = (
                n.reshape(-1, self.folds).sum(axis=1) for n in (term.offset, term.high)
            )
            timed, largest = term.timed, int(highs.max())
            if self.folds > 1:
                flags = Timed(steps, 0), Timed(ends_turn, 0)
                timed = _accumulate(c, f"lane{engine}", timed, largest, *flags)
            weights = self.inputs[0].high * self.weights[:, engine]
            ends = weights.clip(max=0).sum(axis=1), weights.clip(min=0).sum(axis=1)
            sign = int(term.sign[0])
            total = Total(f"lane{engine}", timed, largest, sign, offsets, *ends, turn_now)
            results.append(self._finish(c, engine, total))
        return self.enqueue(c, room, ends_turn, results, self.folds)

    def _finish(self, c: Circuit, engine: int, total: Total) -> Timed:
        bias = np.broadcast_to(self.bias, self.weights.shape[:2])[:, engine]
        if not self.thresholds.size:
            return total.plus(c, "bias", bias, self.outputs[0].shape.width)
        thresholds = self.thresholds[:, engine] - bias[:, None]
        return count_reached(c, total, thresholds, may_multiply=engine < self.multipliers)


def _accumulate(
    c: Circuit, name: str, part: Timed, high: int, steps: Timed, ends_turn: Timed
) -> Timed:
    running = Signal(max(high.bit_length(), 1), name=f"{name}_running")
    total = (running + part.value)[: len(running)]
    is_last = c.at(ends_turn, part.time, "ends_turn", reset=True)
    is_valid = c.at(steps, part.time, "steps", reset=True)
    with c.m.If(is_last):
        c.m.d.sync += running.eq(0)
    with c.m.Elif(is_valid):
        c.m.d.sync += running.eq(total)
    c.cost += costs.adder(len(running), len(part.value)) + costs.logic(1, 1, len(running))
    return Timed(c.register(total, f"{name}_total"), part.time + 1)


@dataclass(frozen=True, eq=False)
class Matrix(Products):
    """Takes a whole pixel in one beat, which stays until all its sums have begun."""

    def _ends_beat(self, ends_pixel: Value) -> Value:
        return ends_pixel

    def _sums(self, c: Circuit, trees: AdderTrees, values: list[Value], fold: Value) -> list[Term]:
        turns, engines, count = self.weights.shape
        lanes = math.ceil(count / self.folds)
        weights = np.pad(self.weights, [(0, 0), (0, 0), (0, lanes * self.folds - count)])
        weights = weights.reshape(turns, engines, self.folds, lanes).swapaxes(1, 2)
        chosen = [c.select(fold, values[lane::lanes]) for lane in range(lanes)]
        inputs = [c.at(Timed(x, 0), trees.start, f"input{n}") for n, x in enumerate(chosen)]
        weights = weights.reshape(-1, engines, lanes)
        return trees.sums(inputs, self.inputs[0].high, weights, self.weight_limit)

    def lag(self) -> Fraction:
        return Fraction(self.folds - 1, self.clocks)

    def finish_times(self, arrivals: np.ndarray) -> np.ndarray:
        return paced(arrivals + self.clocks - 1, self.clocks)


@dataclass(frozen=True, eq=False)
class Depthwise(Products):
    """Takes beats of `[tap, lane]` from a window, and gives one beat for each."""

    def _ends_beat(self, ends_pixel: Value) -> Value:
        return Const(1)

    def _sums(self, c: Circuit, trees: AdderTrees, values: list[Value], fold: Value) -> list[Term]:
        lanes, sums = self.outputs[0].lanes, []
        for lane in range(lanes):
            own = enumerate(values[lane::lanes])
            taps = [c.at(Timed(x, 0), trees.start, f"lane{lane}_tap{n}") for n, x in own]
            weights = self.weights[:, lane, None]
            sums += trees.sums(taps, self.inputs[0].high, weights, self.weight_limit)
        return sums
