# amaranth: UnusedElaboratable=no
"""A unit's hardware. Each piece is priced as it is added, so the estimate leaves nothing out."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.dataflow.units.unit import Link, Unit
from hw_flow.streams import CreditQueue, Fifo, Ram, SkidBuffer, Stream
from hw_flow.streams.counters import Round
from hw_flow.streams.memories import needs_block_ram
from hw_flow.targets import Cost, costs


class Timed(NamedTuple):
    """A value in a pipeline that never stalls, `time` clocks after its step began."""

    value: Value
    time: int


class Circuit(wiring.Component):
    i: list[stream.Interface]
    o: list[stream.Interface]

    def __init__(self, unit: Unit) -> None:
        members = {f"i{n}": In(Stream(link.bits)) for n, link in enumerate(unit.inputs)}
        members |= {f"o{n}": Out(Stream(link.bits)) for n, link in enumerate(unit.outputs)}
        members |= unit.side_ports
        super().__init__(members)
        self.i = [getattr(self, f"i{n}") for n in range(len(unit.inputs))]
        self.o = [getattr(self, f"o{n}") for n in range(len(unit.outputs))]
        self.unit, self.m, self.cost = unit, Module(), Cost()
        self.made_from = type(unit)  # for the comment on its Verilog module
        self.loadable_tables: list[list[int]] = []
        # What the unit's tables share: their stored bits, by address and time, and one flag.
        self.table_columns: dict[tuple[int, int], tuple[Timed, dict[bytes, tuple[Value, int]]]] = {}
        self.was_loaded: Value | None = None
        self._delayed: dict[int, list[Value]] = {}
        self.latency = unit.describe(self)

    def elaborate(self, platform: object) -> Module:
        return self.m

    def register(
        self, value: Value, name: str, enable: Value | None = None, *, reset: bool = False
    ) -> Signal:
        held = Signal(value.shape(), name=name, reset_less=not reset)
        if enable is None:
            self.m.d.sync += held.eq(value)
        else:
            with self.m.If(enable):
                self.m.d.sync += held.eq(value)
        self.cost += costs.registers(len(held))
        return held

    def at(self, timed: Timed, time: int, name: str = "", *, reset: bool = False) -> Value:
        """The value, delayed until then. All who ask share one chain of registers.

        Unless they are given a name, they take that of the signal which the value comes from.
        """
        # A register that nothing else has asked for is the first of the row.
        begins_row = timed.time > 0 and id(timed.value) not in self._delayed
        chain = self._delayed.setdefault(id(timed.value), [timed.value])
        missing = time - timed.time + 1 - len(chain)
        for _ in range(missing if len(timed.value) else 0):
            own_name = f"{name or _stem(chain[-1])}_s{timed.time + len(chain)}"
            chain.append(self.register(chain[-1], own_name, reset=reset))
        if missing > 0 and not reset:
            self.cost += costs.shift_register(len(timed.value), missing + begins_row)
        return chain[min(time - timed.time, len(chain) - 1)]

    def delay(self, value: Value, steps: int, tick: Value, name: str) -> Value:
        """The value of so many ticks ago."""
        if steps <= 4:
            for _ in range(steps):
                value = self.register(value, name, tick)
            self.cost += costs.shift_register(len(value), steps)
            return value
        block = needs_block_ram(steps, len(value))
        words = steps - block  # block RAM answers too late for anything but one more register
        self.m.submodules[name] = ram = Ram(words, len(value), block=block)
        write, read = ram.write, ram.read
        place = self.count(words, tick, f"{name}_place").value
        # Writing a place just after it was read avoids a collision.
        vacated = Signal.like(place, name=f"{name}_vacated", init=words - 1)
        with self.m.If(tick):
            self.m.d.sync += vacated.eq(place)
        self.m.d.comb += [write.addr.eq(vacated), write.data.eq(value), write.en.eq(tick)]
        self.m.d.comb += [read.addr.eq(place), read.en.eq(tick)]
        self.cost += ram.cost + costs.registers(len(place))
        return self.register(read.data, name, tick) if block else read.data

    def select(self, index: Value, choices: Sequence[Value]) -> Value:
        """An index past the last choice gives any of them."""
        self.cost += costs.multiplexer(len(choices[0]), len(choices))
        for bit in index:
            pairs = zip(choices[::2], choices[1::2], strict=False)
            odd_one = choices[-1:] if len(choices) % 2 else []
            choices = [*(Mux(bit, odd, even) for even, odd in pairs), *odd_one]
        return choices[0]

    def count(self, length: int, tick: Value, name: str, m: Module | None = None) -> Round:
        self.cost += costs.counter(length)
        return Round(self.m if m is None else m, length, tick, name)

    def fifo(self, bits: int, depth: int, name: str) -> Fifo:
        self.m.submodules[name] = fifo = Fifo(bits, depth)
        self.cost += fifo.shape.cost
        return fifo

    def output_queue(self, depth: int) -> CreditQueue:
        self.m.submodules.output_queue = queue = CreditQueue(len(self.o[0].payload), depth)
        wiring.connect(self.m, queue.o, wiring.flipped(self.o[0]))
        self.cost += queue.shape.cost
        return queue

    def buffered(self, output: stream.Interface) -> stream.Interface:
        """A stream that leads to this output, and whose `ready` is a register."""
        self.m.submodules.output = buffer = SkidBuffer(len(output.payload))
        wiring.connect(self.m, buffer.o, wiring.flipped(output))
        self.cost += SkidBuffer.cost(len(output.payload))
        return buffer.i


def _stem(value: Value) -> str:
    """The name of its first signal, without the stage."""
    return next((re.sub(r"_s\d+$", "", each.name) for each in value._rhs_signals()), "constant")


def lanes_of(beat: Value, link: Link) -> list[Value]:
    lanes = [beat.word_select(lane, link.shape.width) for lane in range(link.lanes)]
    return [lane.as_signed() for lane in lanes] if link.shape.signed else lanes


def widened(value: Value, bits: int) -> Value:
    return Cat(value, Const(0, bits))[:bits]
