# amaranth: UnusedElaboratable=no
"""The input for a sensor, which has a clock of its own and cannot be stalled."""

from amaranth import Cat, ClockDomain, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.downlink.monitors import pseudo_random
from hw_flow.gateware.payload.formats import LINES_BITS, Swath
from hw_flow.streams import SkidBuffer, Stream
from hw_flow.streams.crossing import CrossingQueue
from hw_flow.targets import Cost, costs

QUEUED_SAMPLES = 1024


def sensor_ports(swath: Swath) -> dict[str, wiring.Member]:
    return {
        "sensor_clk": In(1),
        "sensor_frame": In(1),  # high throughout a frame, and low for a clock or more between two
        "sensor_valid": In(1),
        "sensor_data": In(swath.sample_bits),
    }


class SensorAdapter(wiring.Component):
    """Brings a sensor's samples into the core's clock.

    Once a sample finds the queue full, the rest of its segment is dropped, and one `lost` beat
    stands for it all. So the core has time to catch up, and the next segment is whole.

    A sensor ends a frame only after its last sample. With `awaits_end`, each sample therefore
    waits for the next word, so that the last one can be marked as such.

    Each word has a parity, which a sequence that both ends know scrambles. So `is_damaged` rises
    soon after a word has changed, or the queue has lost its place.
    """

    def __init__(self, swath: Swath) -> None:
        self.swath = swath
        # A `lost` word has no sample. Its lowest bit says that the frame ends.
        marks = dict.fromkeys(["first", "lost", "parity"], 1)
        self.word = data.StructLayout({"value": swath.sample_bits, **marks})
        flags = {"awaits_end": In(1), "is_damaged": Out(1)}
        super().__init__({**sensor_ports(swath), **flags, "o": Out(Stream(swath.sample))})

    @property
    def cost(self) -> Cost:
        """Loose logic was counted in synthesis."""
        bits = self.word.size
        loose = costs.logic(135, 135, 145) + 2 * costs.gate(bits)
        return loose + CrossingQueue.cost(bits, QUEUED_SAMPLES) + SkidBuffer.cost(bits)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sensor = domain = ClockDomain(local=True)
        m.submodules.queue = queue = CrossingQueue(self.word.size, QUEUED_SAMPLES, "sensor")
        m.submodules.words = words = SkidBuffer(self.word.size)
        m.d.comb += [domain.clk.eq(self.sensor_clk), domain.rst.eq(queue.write_reset)]
        wiring.connect(m, queue.o, words.i)
        self._admit(m, queue)
        self._give(m, words.o)
        return m

    def _give(self, m: Module, words: stream.Interface) -> None:
        held, is_held, beat = Signal(self.word, reset_less=True), Signal(), self.o.payload
        following = self.word(words.payload)
        # A loss has a word of its own before the end, so this sample was truly the last.
        is_last_sample = ~held.lost & words.valid & following.lost & following.value[0]
        m.d.comb += [
            beat.value.eq(held.value),
            beat.first.eq(held.first),
            beat.lost.eq(held.lost),
            beat.last.eq(is_last_sample | held.lost & held.value[0]),
            self.o.valid.eq(is_held & (words.valid | held.lost | ~self.awaits_end)),
            words.ready.eq(~is_held | self.o.valid & self.o.ready),
        ]
        with m.If(words.ready):
            m.d.sync += [held.eq(following), is_held.eq(words.valid & ~(is_held & is_last_sample))]
            scrambling = pseudo_random(m, words.valid, "read_sequence")[0]
            m.d.sync += held.parity.eq(following.parity ^ scrambling)
        m.d.sync += self.is_damaged.eq(is_held & held.as_value().xor())

    def _admit(self, m: Module, queue: CrossingQueue) -> None:
        value, parity, comes, is_first, opens_segment, frame_ends = self._listen(m)
        # The queue's level is late, and words wait in a register, so room is counted early.
        word, has_room = Signal(self.word, reset_less=True), Signal()
        scrambling = pseudo_random(m, queue.write, "write_sequence", "sensor")[0]
        m.d.comb += queue.data.eq(Cat(word.as_value()[:-1], word.parity ^ scrambling))
        m.d.sensor += has_room.eq(queue.level < QUEUED_SAMPLES - 8)

        owed = Signal(LINES_BITS)  # `lost` beats, one for each segment
        owes, owes_first, owes_end, is_dropping = (Signal() for _ in range(4))
        loses, pays = Signal(), Signal()
        may_pass = is_first | Mux(opens_segment, ~owes & ~loses, ~is_dropping)
        passes = comes & may_pass & has_room
        m.d.sensor += [queue.write.eq(0), pays.eq(0), owes.eq(loses | (owed != 0))]
        m.d.sensor += owed.eq(owed + loses - pays)
        m.d.sensor += loses.eq(comes & ~passes & (opens_segment | ~is_dropping))

        # `owes` lags a payment by two clocks.
        paid, is_free = Signal(), ~(comes & (is_first | opens_segment | ~is_dropping))
        m.d.sensor += paid.eq(pays)
        with m.If(passes):
            m.d.sensor += [word.value.eq(value), word.first.eq(is_first), word.lost.eq(0)]
            m.d.sensor += [word.parity.eq(parity ^ is_first), queue.write.eq(1)]
        with m.Elif(has_room & is_free & ~loses & ~pays & ~paid & (owes | owes_end | frame_ends)):
            m.d.sensor += [word.value.eq(~owes), word.first.eq(owes_first), word.lost.eq(1)]
            m.d.sensor += word.parity.eq(owes ^ owes_first)
            m.d.sensor += [queue.write.eq(1), pays.eq(owes), owes_first.eq(0)]
            m.d.sensor += owes_end.eq((owes_end | frame_ends) & owes)
        with m.Elif(frame_ends):
            m.d.sensor += owes_end.eq(1)
        with m.If(comes):
            m.d.sensor += is_dropping.eq(~passes)
            with m.If(is_first):  # it ends the frame before, which is owed nothing more
                m.d.sensor += [owed.eq(0), owes.eq(0), owes_end.eq(0), owes_first.eq(~passes)]

    def _listen(self, m: Module) -> tuple[Signal, ...]:
        """Each sample, with its place. A frame that was under way at the reset is ignored."""
        pins = [self.sensor_data, self.sensor_valid, self.sensor_frame]
        held = [Signal.like(pin, name=f"{pin.name}_at_pin", reset_less=True) for pin in pins]
        sample, valid, frame = held
        m.d.sensor += [register.eq(pin) for register, pin in zip(held, pins, strict=True)]

        length = self.swath.width * self.swath.bands * self.swath.segment_lines
        position, at_end = Signal(range(length)), Signal()
        is_armed, is_open, at_start = Signal(), Signal(), Signal()
        takes = is_armed & frame & valid
        with m.If(~frame):
            m.d.sensor += [is_armed.eq(1), is_open.eq(0)]
            m.d.sensor += [position.eq(0), at_start.eq(1), at_end.eq(0)]
        with m.Elif(takes):
            m.d.sensor += [is_open.eq(1), at_start.eq(at_end), at_end.eq(position == length - 2)]
            m.d.sensor += position.eq(Mux(at_end, 0, position + 1))

        value = Signal.like(sample, name="value", reset_less=True)
        parity = Signal(reset_less=True)
        comes, is_first, opens_segment, frame_ends = (Signal() for _ in range(4))
        m.d.sensor += [
            value.eq(sample),
            parity.eq(sample.xor()),
            comes.eq(takes),
            is_first.eq(~is_open),
            opens_segment.eq(at_start),
            frame_ends.eq(is_open & ~frame),
        ]
        return value, parity, comes, is_first, opens_segment, frame_ends
