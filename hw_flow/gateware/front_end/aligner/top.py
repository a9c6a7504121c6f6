# amaranth: UnusedElaboratable=no
"""The band aligner's top level. Start reading here."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner import end_check
from hw_flow.gateware.front_end.aligner.layout import Layout
from hw_flow.gateware.front_end.aligner.ledger import LINE, AlignedLineCheck, Ledger
from hw_flow.gateware.front_end.aligner.offsets import OffsetTable
from hw_flow.gateware.front_end.aligner.reader import LineReader
from hw_flow.gateware.front_end.aligner.writer import ENDING, LineWriter
from hw_flow.gateware.front_end.bus import MemoryBus, Packing
from hw_flow.gateware.front_end.reorder import Order, Reorder
from hw_flow.gateware.payload.formats import LINES_BITS, Swath
from hw_flow.gateware.payload.frame_tracker import FrameTracker
from hw_flow.gateware.protection.line_check import LineCheck
from hw_flow.gateware.protection.signatures import link_through
from hw_flow.streams import Fifo, QueueShape, SkidBuffer, Stream, link
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

_LEAST_OFFSET_BITS = 4
_QUEUED_FRAMES = 3
_EVENTS = ("is_open_ended", "overflow", "short_frame", "stray")


class Aligner(wiring.Component):
    """Delays each band in external memory until all show the same ground, and gives BIP.

    i -> into strips -> tracker -> writer -> memory -> reader -> into pixels -> o

    `lines` is the sensor's height. A frame leaves longer by the spread of its `offsets`, with
    `nodata` where a band has not seen the ground. `aligned_lines` holds that height while the
    frame's first beat is offered. A frame that breaks off leaves with all its whole lines.

    A bus error costs the rest of one segment. Lines that the sensor lost cost the rest of each
    segment that needs them.

    Against upsets, `fault` covers the way to the writer, the order of the strips and where each
    frame ends. `line_check` covers the rest.
    """

    def __init__(
        self,
        swath: Swath,
        order: Order,
        most_offset: int,
        bus: MemoryBus,
        checked_bits: int | None = None,
    ) -> None:
        self.swath, self.bus, bits = swath, bus, swath.sample_bits
        self.offset_bits = max(most_offset.bit_length(), _LEAST_OFFSET_BITS)
        layout = Layout(swath, Packing(bits, bus), self.offset_bits, checked_bits or bits)
        self.places, self.load = 1 << (layout.slot_bits + layout.place_bits), layout.load
        self._lines = QueueShape(LINE.size, (1 << layout.slot_bits) - 1)
        # A BIL line is in strips already.
        self._into_strips = Reorder(bits, layout.tile_columns, swath.bands if order == "bip" else 1)
        self._into_pixels = Reorder(bits, swath.bands, layout.tile_columns)
        self._table, self._writer = OffsetTable(layout), LineWriter(layout, order)
        self._ledger, self._reader = Ledger(layout), LineReader(layout)
        # The tracker may be some beats ahead of the writer, and each of them a lost line.
        columns = layout.tile_columns if order == "bip" else swath.width
        self._check = LineCheck(layout.checked_bits, columns, swath.bands, order, 15, "bil")
        super().__init__(
            {
                "i": In(Stream(swath.sample)),
                "o": Out(Stream(swath.sample)),
                "lines": In(LINES_BITS),
                "offsets": In(self.offset_bits).array(swath.bands),
                "nodata": In(bits),
                "aligned_lines": Out(LINES_BITS),
                **dict.fromkeys(["idle", "fault", *_EVENTS], Out(1)),
                "memory": Out(bus.port),
            }
        )

    def line_check(self, lines: int) -> AlignedLineCheck:
        """For samples that are seen up to so many lines after they left. Call it once."""
        return AlignedLineCheck(self._ledger, self.nodata, lines)

    @property
    def cost(self) -> Cost:
        blocks = self._into_strips, self._into_pixels, self._table, self._writer, self._reader
        own = self._ledger.cost + self._check.cost + end_check.COST
        own += costs.logic(130, 100, 110) + 3 * SkidBuffer.cost(self.swath.sample.size)
        own += self._lines.cost + 2 * QueueShape(LINES_BITS, _QUEUED_FRAMES).cost
        return sum((block.cost for block in blocks), own)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.input = source = SkidBuffer(self.swath.sample.size)
        m.submodules.into_strips = into_strips = self._into_strips
        m.submodules.tracker = tracker = FrameTracker(self.swath)
        m.submodules.tracked = tracked = SkidBuffer(self.swath.sample_bits + ENDING.size)
        m.submodules.heights = heights = Fifo(LINES_BITS, _QUEUED_FRAMES)
        m.submodules.table = table = self._table
        m.submodules.aligned_heights = aligned_heights = Fifo(LINES_BITS, _QUEUED_FRAMES)
        m.submodules.writer = writer = self._writer
        m.submodules.ledger = ledger = self._ledger
        m.submodules.lines = lines = Fifo(self._lines.bits, self._lines.depth)
        m.submodules.reader = reader = self._reader
        m.submodules.strips = strips = SkidBuffer(self.swath.sample.size)
        m.submodules.into_pixels = into_pixels = self._into_pixels
        for giver, taker in [
            (source.o, into_strips.i),
            (into_strips.o, tracker.i),
            (tracker.heights, heights.i),
            (heights.o, table.heights),
            (table.aligned_heights, aligned_heights.i),
            (writer.receipts, ledger.receipts),
            (ledger.lines, lines.i),
            (lines.o, reader.lines),
            (reader.o, strips.i),
            (strips.o, into_pixels.i),
            (into_pixels.o, self.o),
        ]:
            link(m, giver, taker)
        m.submodules.check = check = self._check
        beat = self.i.payload
        link_through(
            m, self.i, source.i, check.sent, first=beat.first, lost=beat.lost, last=beat.last
        )
        arrived = writer.i.payload.ending
        link_through(m, tracked.o, writer.i, check.seen, lost=arrived.cuts, last=arrived.last)
        wiring.connect(m, writer.table, table.writer)
        wiring.connect(m, reader.table, table.reader)
        wiring.connect(m, writer.memory, wiring.flipped(self.memory.write))
        wiring.connect(m, reader.memory, wiring.flipped(self.memory.read))

        # The tracker also gives a lost beat where a frame ends early, though nothing was lost.
        raw, given = tracker.o.payload.raw, self.o.valid & self.o.ready
        is_loss = raw.lost & tracker.i.ready & ~tracker.i.payload.last
        is_marked = tracker.i.payload.first | tracker.i.payload.last
        checked = check, into_strips, writer, reader, into_pixels, self._end_check(m, tracker)
        m.d.comb += [
            tracked.i.payload.eq(Cat(raw.value, raw.lost, is_loss, raw.last, is_marked)),
            tracked.i.valid.eq(tracker.o.valid),
            tracker.o.ready.eq(tracked.i.ready),
            tracker.lines.eq(self.lines),
            *(getattr(self, name).eq(getattr(tracker, name)) for name in _EVENTS),
            *(own.eq(offset) for own, offset in zip(table.offsets, self.offsets, strict=True)),
            writer.spread.eq(table.spread),
            writer.freed.eq(reader.freed),
            reader.fill.eq(self.nodata),
            writer.fill.eq(self.nodata),
            self.fault.eq(Cat(block.fault for block in checked).any()),
            self.aligned_lines.eq(aligned_heights.o.payload),
            aligned_heights.o.ready.eq(given & self.o.payload.last),
        ]
        is_announced = Signal(3)  # a height that is between two queues
        m.d.sync += is_announced.eq(Cat(~tracker.idle | heights.o.valid, is_announced))
        is_entering = delayed(m, source.o.valid, "is_entering", reset=True) | source.o.valid
        is_busy = (
            is_entering
            | ~into_strips.idle
            | ~tracker.idle
            | is_announced.any()
            | aligned_heights.o.valid
        )
        m.d.sync += self.idle.eq(~is_busy)
        return m

    def _end_check(self, m: Module, tracker: FrameTracker) -> end_check.EndCheck:
        m.submodules.end_check = check = end_check.EndCheck()
        entering, offered = (Cat(at.payload.first, at.payload.last) for at in (self.i, tracker.i))
        heights = self._table.heights
        m.d.comb += [
            check.entered.eq(Mux(self.i.valid & self.i.ready, entering, 0)),
            check.offered.eq(Mux(tracker.i.valid, offered, 0)),
            check.taken.eq(Mux(tracker.i.ready, check.offered, 0)),
            check.starts.eq(heights.ready),
            check.height.eq(heights.payload),
            check.adds_line.eq(self._writer.adds_line),
            check.ends_by_count.eq(self._writer.ends_by_count),
        ]
        return check
