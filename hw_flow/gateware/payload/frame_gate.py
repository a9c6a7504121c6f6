# amaranth: UnusedElaboratable=no
"""Starts the front half afresh for each frame, so that no upset outlasts one."""

from amaranth import Cat, Module, Signal
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.payload.formats import Swath
from hw_flow.streams import SkidBuffer, Stream
from hw_flow.targets import Cost, costs

_SETTLING_BITS = 5  # the last line's check takes fewer clocks than this counts


class _Phase(enum.Enum, shape=3):  # type: ignore[call-arg]
    PASSING = 0
    ENDING = 1  # the frame before, which may still be open
    DRAINING = 2
    RESETTING = 3
    RELEASING = 4
    ADMITTING = 5
    ABORTING = 6
    DISCARDING = 7


class FrameGate(wiring.Component):
    """Holds a frame's first beat until the frame before has left, and then pulses `resets`.

    A sensor cannot wait, so its frame goes straight in if the one before is still inside.

    On a `fault` it resets the front half at once, `closes` the frame in the downlink core if that
    `has_open_frame`, and discards the input up to the next first beat. Its own buffer has a parity
    that alternates, so `is_damaged` also pulses if a beat is dropped or repeated there.
    """

    def __init__(self, swath: Swath) -> None:
        self.sample = swath.sample
        self._entry = data.StructLayout({"beat": swath.sample, "from_sensor": 1, "parity": 1})
        given = "from_sensor", "is_empty", "has_open_frame", "fault"
        found = "closes", "is_damaged", "is_waiting", "serves_sensor", "idle"
        super().__init__(
            {
                "i": In(Stream(swath.sample)),
                "o": Out(Stream(swath.sample)),
                **dict.fromkeys(given, In(1)),
                **dict.fromkeys(found, Out(1)),
                "resets": Out(1, init=1),
            }
        )

    @property
    def cost(self) -> Cost:
        parities = 2 * costs.gate(self._entry.size)
        return SkidBuffer.cost(self._entry.size) + parities + costs.logic(45, 32, 18)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.buffer = buffer = SkidBuffer(self._entry.size)
        head, phase = self._entry(buffer.o.payload), Signal(_Phase)
        odd_in, odd_out, is_wrong = Signal(), Signal(), Signal()
        entering = Cat(self.i.payload, self.from_sensor)
        m.d.comb += [
            buffer.i.payload.eq(Cat(entering, entering.xor() ^ odd_in)),
            buffer.i.valid.eq(self.i.valid),
            self.i.ready.eq(buffer.i.ready),
            self.idle.eq(~buffer.o.valid),
            is_wrong.eq(buffer.o.payload.xor() ^ odd_out),
        ]
        leaves, starts = buffer.o.valid & buffer.o.ready, buffer.o.valid & head.beat.first
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += odd_in.eq(~odd_in)
        with m.If(leaves):
            m.d.sync += odd_out.eq(~odd_out ^ is_wrong)  # so it falls back into step

        empty_clocks = Signal(_SETTLING_BITS + 1)
        is_settled = empty_clocks[-1]
        with m.If(~self.is_empty | (phase == _Phase.ADMITTING) | (phase == _Phase.ENDING)):
            m.d.sync += empty_clocks.eq(0)
        with m.Elif(~is_settled):
            m.d.sync += empty_clocks.eq(empty_clocks + 1)

        # These three follow the phase, but come straight from registers.
        passes, admits, ends = Signal(), Signal(), Signal()
        is_open = passes & ~head.beat.first | admits
        m.d.comb += [
            self.o.payload.eq(head.beat),
            self.o.payload.first.eq(head.beat.first & ~ends),
            self.o.payload.lost.eq(head.beat.lost | ends),
            self.o.payload.last.eq(head.beat.last | ends),
            self.o.valid.eq(buffer.o.valid & is_open | ends),
            buffer.o.ready.eq(
                self.o.ready & is_open | (phase == _Phase.DISCARDING) & ~head.beat.first
            ),
        ]
        following = self._following(m, phase, starts, head.from_sensor, is_settled)
        is_in_frame = (phase == _Phase.PASSING) & ~is_settled
        is_foreign = is_in_frame & (head.from_sensor != self.serves_sensor)
        # A flipped `first` ends the frame before, long before its own beat leaves.
        is_used = leaves & (phase != _Phase.DISCARDING) | ends
        m.d.sync += [
            phase.eq(following),
            passes.eq(following == _Phase.PASSING),
            admits.eq(following == _Phase.ADMITTING),
            ends.eq(following == _Phase.ENDING),
            self.resets.eq((phase == _Phase.RESETTING) | (phase == _Phase.ABORTING)),
            self.is_damaged.eq(is_used & is_wrong | leaves & is_foreign | ends & ~starts),
            self.is_waiting.eq(buffer.o.valid & ~buffer.o.ready),
        ]
        m.d.comb += self.closes.eq((phase == _Phase.ABORTING) & self.resets & self.has_open_frame)
        with m.If(admits):
            m.d.sync += self.serves_sensor.eq(head.from_sensor)
        return m

    def _following(
        self, m: Module, phase: Signal, starts: Signal, from_sensor: Signal, is_settled: Signal
    ) -> Signal:
        following = Signal(_Phase)
        m.d.comb += following.eq(phase)
        with m.Switch(phase):
            with m.Case(_Phase.PASSING), m.If(starts):
                with m.If(is_settled):
                    m.d.comb += following.eq(_Phase.RESETTING)
                with m.Elif(from_sensor):
                    m.d.comb += following.eq(_Phase.ADMITTING)
                with m.Else():
                    m.d.comb += following.eq(_Phase.ENDING)
            with m.Case(_Phase.ENDING), m.If(self.o.ready):
                m.d.comb += following.eq(_Phase.DRAINING)
            with m.Case(_Phase.DRAINING), m.If(is_settled):
                m.d.comb += following.eq(_Phase.RESETTING)
            with m.Case(_Phase.RESETTING), m.If(self.resets):
                m.d.comb += following.eq(_Phase.RELEASING)
            with m.Case(_Phase.RELEASING), m.If(~self.resets):
                m.d.comb += following.eq(_Phase.ADMITTING)
            with m.Case(_Phase.ADMITTING), m.If(self.o.ready):
                m.d.comb += following.eq(_Phase.PASSING)
            with m.Case(_Phase.ABORTING), m.If(self.resets & ~self.has_open_frame):
                m.d.comb += following.eq(_Phase.DISCARDING)
            with m.Case(_Phase.DISCARDING), m.If(starts & is_settled):
                m.d.comb += following.eq(_Phase.RESETTING)
        # A reset in mid-frame can only come from an upset.
        with m.If(self.fault | self.resets & self.has_open_frame):
            m.d.comb += following.eq(_Phase.ABORTING)
        return following
