# amaranth: UnusedElaboratable=no
"""Keeps an upset in a compressor from outlasting its image, and from passing unnoticed."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.reorder import Order
from hw_flow.gateware.protection.checksum import CHECKSUM_BITS, BilChecksum, SampleChecksum
from hw_flow.streams import Block, Stream
from hw_flow.streams.counters import Round
from hw_flow.streams.redundancy import COPIES, PRESERVED, majority, reset_only_by
from hw_flow.targets import Cost, costs

# The probe in which a lane of a lossy compressor gives each sample XOR what it will decode to.
DEVIATION = "deviation_{}"


class ImageGuard(Block):
    """Lets one image at a time into a compressor, and resets it once its packet has left.

    The input does not mark where an image starts, so three counters vote on which beat is the last.
    Nothing else has to be right for the next image to be right. If the compressor keeps the guard
    waiting for `patience` clocks, the guard discards the rest of the image, and ends the packet
    with a beat that holds no bytes.

    With TLAST, `checksum` is that of the image as it must decode. It is taken from the samples at
    the port, before anything stores them. Under loss, the compressor's `DEVIATION` is added to it.
    """

    statuses = ("checksum",)

    def __init__(
        self,
        compressor: Block,
        patience: int,
        *,
        width: int,
        bands: int,
        lanes: int = 1,
        order: Order = "bip",
    ) -> None:
        self.compressor, self.patience, self.controls = compressor, patience, compressor.controls
        self.beats_per_line = width * -(-bands // lanes)
        bits = len(compressor.i.payload) // lanes
        self.checksums: dict[str, SampleChecksum | BilChecksum]
        self.checksums = {"samples": SampleChecksum(bits, bands, lanes)}
        if order == "bil":
            self.beats_per_line = bands * -(-width // lanes)
            self.checksums = {"samples": BilChecksum(bits, width, bands, lanes)}
        if DEVIATION.format(0) in compressor.probes:
            self.checksums["deviations"] = SampleChecksum(bits, bands, lanes, is_linear=True)
        self.probes = {
            name: Stream(len(probe.payload), always_ready=True).create(path=(name,))
            for name, probe in compressor.probes.items()
        }
        members = {**compressor.signature.members, "checksum": Out(CHECKSUM_BITS)}
        wiring.Component.__init__(self, members)

    @property
    def cost(self) -> Cost:
        """Without the compressor."""
        waited_bits, output_bytes = self.patience.bit_length() + 1, len(self.o.payload.keep)
        loose = 16 + output_bytes + CHECKSUM_BITS * (len(self.checksums) - 1)
        cost = costs.logic(loose, loose, 5 + waited_bits) + costs.adder(waited_bits, 0)
        cost += COPIES * _BeatCounter.cost(self.beats_per_line, len(self.lines))
        return sum((checksum.cost for checksum in self.checksums.values()), cost)

    def elaborate(self, platform: object) -> Module:
        m, inner = Module(), self.compressor
        restarts, is_open, has_failed = Signal(init=1), Signal(), Signal()
        takes, ends, is_stalled = Signal(), Signal(), Signal()
        for_one_image = reset_only_by(m, restarts, "image")
        m.submodules.compressor = for_one_image(inner)
        for name, checksum in self.checksums.items():
            m.submodules[f"checksum_of_{name}"] = for_one_image(checksum)
        m.d.comb += [getattr(inner, name).eq(getattr(self, name)) for name in self.controls]
        m.d.comb += [
            inner.i.payload.eq(self.i.payload),
            inner.i.valid.eq(self.i.valid & is_open),
            self.i.ready.eq(is_open & (inner.i.ready | has_failed)),
            self.o.payload.data.eq(inner.o.payload.data),
            self.o.payload.keep.eq(Mux(has_failed, 0, inner.o.payload.keep)),
            self.o.payload.last.eq(~is_open & (inner.o.payload.last | has_failed)),
            self.o.valid.eq(Mux(has_failed, ~is_open, inner.o.valid & ~restarts)),
            inner.o.ready.eq(self.o.ready),
            takes.eq(self.i.valid & self.i.ready),
            ends.eq(self.o.valid & self.o.ready & self.o.payload.last),
            is_stalled.eq(self.o.valid & ~self.o.ready),
        ]
        for name, probe in inner.probes.items():
            m.d.comb += self.probes[name].payload.eq(probe.payload)
            m.d.comb += self.probes[name].valid.eq(probe.valid & ~restarts)
        self._add_checksums(m, takes)

        has_moved, waits = Signal(init=1), Signal()
        waited = Signal(self.patience.bit_length() + 1)
        m.d.sync += [
            has_moved.eq(takes | ends | restarts),
            waits.eq((self.i.valid | ~is_open) & ~is_stalled),
            waited.eq(Mux(has_moved, 0, waited + waits)),
            has_failed.eq(~ends & (has_failed | waited[-1] & ~is_stalled & ~restarts)),
            restarts.eq(ends | has_failed),
            is_open.eq(Mux(is_open, ~self._closes(m, takes), restarts & ~has_failed)),
        ]
        return m

    def _closes(self, m: Module, takes: Value) -> Value:
        closes = Signal()
        counters = [_BeatCounter(self.beats_per_line, len(self.lines)) for _ in range(COPIES)]
        for number, counter in enumerate(counters):
            m.submodules[f"beat_counter{number}"] = counter
            m.d.comb += [counter.takes.eq(takes), counter.closes.eq(closes)]
            m.d.comb += counter.lines.eq(self.lines)
        m.d.comb += closes.eq(takes & majority(*(counter.is_last_beat for counter in counters)))
        return closes

    def _add_checksums(self, m: Module, takes: Value) -> None:
        samples = self.checksums["samples"]
        m.d.comb += [samples.i.payload.eq(self.i.payload), samples.i.valid.eq(takes)]
        m.d.comb += self.checksum.eq(samples.value)
        if deviations := self.checksums.get("deviations"):
            lanes = [self.compressor.probes[DEVIATION.format(n)] for n in range(samples.lanes)]
            for number, lane in enumerate(lanes):
                m.d.comb += deviations.i.payload.word_select(number, samples.bits).eq(lane.payload)
            m.d.comb += deviations.i.valid.eq(lanes[0].valid)
            m.d.comb += self.checksum.eq(samples.value ^ deviations.value)


class _BeatCounter(wiring.Component):
    """`lines` is read with an image's first beat. Two clocks after `closes`, it starts afresh."""

    def __init__(self, beats_per_line: int, lines_bits: int) -> None:
        self.beats_per_line = beats_per_line
        inputs = {"takes": In(1), "closes": In(1), "lines": In(lines_bits)}
        super().__init__({**inputs, "is_last_beat": Out(1)})

    @staticmethod
    def cost(beats_per_line: int, lines_bits: int) -> Cost:
        lines = costs.adder(lines_bits - 1, 0) + costs.multiplexer(lines_bits - 1, 2)
        flags = costs.gate(lines_bits) + costs.logic(5, 3, lines_bits + 2)
        return costs.counter(beats_per_line) + lines + flags

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Each copy has a reset of its own, so that no one upset clears all three.
        has_closed = Signal(init=1, attrs=PRESERVED)
        m.d.sync += has_closed.eq(self.closes)
        counting = Module()
        m.submodules.counting = reset_only_by(m, has_closed, "counting")(counting)
        self._count(counting)
        return m

    def _count(self, m: Module) -> None:
        is_first, in_last_line = Signal(init=1, attrs=PRESERVED), Signal(reset_less=True)
        lines_left = Signal(len(self.lines) - 1, reset_less=True)  # the most wraps round to 0
        beat = Round(m, self.beats_per_line, self.takes, "beat")
        with m.If(self.takes):
            m.d.sync += is_first.eq(0)
        if self.beats_per_line == 1:  # the first beat then ends a line too
            left = Mux(is_first, self.lines[:-1], lines_left)
            with m.If(self.takes):
                m.d.sync += lines_left.eq(left - 1)
            m.d.comb += self.is_last_beat.eq(left == 1)
            return
        with m.If(is_first):
            m.d.sync += [lines_left.eq(self.lines), in_last_line.eq(self.lines == 1)]
        with m.Elif(self.takes & beat.last):
            m.d.sync += [lines_left.eq(lines_left - 1), in_last_line.eq(lines_left == 2)]
        m.d.comb += self.is_last_beat.eq(beat.last & in_last_line)
