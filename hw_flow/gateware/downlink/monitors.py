"""Small blocks that notice an upset. docs/downlink-core.md says what each of them covers."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.streams import SkidBuffer, Stream

_PARITY_GROUP_BITS = 16  # which two levels of LUTs sum


def pseudo_random(m: Module, steps: Value, name: str, domain: str = "sync") -> Signal:
    """A sequence for both ends of a queue. Its period of 127 divides no queue's size."""
    state = Signal(7, name=name, init=0b0101101)
    with m.If(steps):
        m.d[domain] += state.eq(Cat(~(state[-1] ^ state[-2]), state))
    return state


class Entry(wiring.Component):
    """Registers the input beats, with a parity and a mark of a line's end that it counts itself.

    The beat at `o` should end a line if `ends_line` is high, and is damaged if `is_damaged` is.
    """

    def __init__(self, beat: data.StructLayout, line_samples: int) -> None:
        self.beat, self.line_samples = beat, line_samples
        streams = {"i": In(Stream(beat.size)), "o": Out(Stream(beat.size))}
        super().__init__({**streams, "ends_line": Out(1), "is_damaged": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, beat = Module(), self.beat(self.i.payload)
        m.submodules.buffer = buffer = SkidBuffer(self.beat.size + 2)
        takes = self.i.valid & self.i.ready
        place = Signal(range(self.line_samples))
        ends_line = Signal()
        if self.line_samples == 1:
            m.d.comb += ends_line.eq(1)
        else:
            restarts = ends_line | beat.cut | beat.last
            with m.If(takes):
                m.d.sync += place.eq(Mux(restarts, 0, place + 1))
                m.d.sync += ends_line.eq(~restarts & (place == self.line_samples - 2))
        m.d.comb += [
            buffer.i.payload.eq(Cat(self.i.payload, self.i.payload.xor(), ends_line)),
            buffer.i.valid.eq(self.i.valid),
            self.i.ready.eq(buffer.i.ready),
            self.o.payload.eq(buffer.o.payload),
            self.o.valid.eq(buffer.o.valid),
            buffer.o.ready.eq(self.o.ready),
            self.is_damaged.eq(buffer.o.payload[:-1].xor()),
            self.ends_line.eq(buffer.o.payload[-1]),
        ]
        return m


class ChangeDetector(wiring.Component):
    """`has_changed` pulses three clocks after one in which a bit flipped that `must_hold`."""

    def __init__(self, bits: int) -> None:
        super().__init__({"value": In(bits), "must_hold": In(1), "has_changed": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, lows = Module(), range(0, len(self.value), _PARITY_GROUP_BITS)
        groups = Signal(len(lows))
        parities = Signal(2)
        held = Signal(2)
        m.d.sync += [
            groups.eq(Cat(self.value[low:][:_PARITY_GROUP_BITS].xor() for low in lows)),
            parities.eq(Cat(groups.xor(), parities)),
            held.eq(Cat(self.must_hold, held)),
            self.has_changed.eq(parities.xor() & held[-1]),
        ]
        return m


class Watchdog(wiring.Component):
    """`expires` pulses once `is_well` has been low for more than `patience` clocks."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        super().__init__({"is_well": In(1), "expires": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        was_well = Signal()
        waited = Signal(self.patience.bit_length() + 1)
        m.d.sync += [
            was_well.eq(self.is_well),
            waited.eq(Mux(was_well | waited[-1], 0, waited + 1)),
        ]
        m.d.comb += self.expires.eq(waited[-1])
        return m
