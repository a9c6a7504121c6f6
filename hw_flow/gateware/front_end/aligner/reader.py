# amaranth: UnusedElaboratable=no
"""The aligner's way out of the memory."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner import turns
from hw_flow.gateware.front_end.aligner.layout import Layout, Walk, pause_after
from hw_flow.gateware.front_end.aligner.ledger import LINE
from hw_flow.gateware.front_end.aligner.offsets import lookup
from hw_flow.gateware.front_end.bursts import BurstReader
from hw_flow.streams import Stream
from hw_flow.streams.counters import Round
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

_TAG = data.StructLayout({"damaged": 1, "ends_line": 1, "last": 1, "turn": turns.TURN_BITS})


class LineReader(wiring.Component):
    """Gives the listed lines strip by strip, with `fill` for a band that has not seen the line.

    From a damaged line or a failed read on, the segment becomes one lost beat. A `fault` is a
    burst out of its place or its turn.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self._bursts = layout, BurstReader(layout.packing, _TAG)
        super().__init__(
            {
                "lines": In(Stream(LINE)),
                "o": Out(Stream(layout.swath.sample)),
                "fill": In(layout.swath.sample_bits),
                "freed": Out(layout.line_bits),
                "fault": Out(1),
                "table": Out(lookup(layout)),
                "memory": Out(layout.packing.bus.reading),
            }
        )

    @property
    def cost(self) -> Cost:
        layout = self.layout
        return (
            self._bursts.cost
            + Walk.cost(layout)
            + costs.counter(layout.swath.segment_lines)
            + turns.COST
            + 6 * costs.adder(layout.slot_bits)
            + costs.logic(50, 35, 4 * layout.slot_bits + 10)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bursts = bursts = self._bursts
        wiring.connect(m, bursts.memory, wiring.flipped(self.memory))
        m.d.comb += bursts.fill.eq(self.fill)
        m.submodules.walk = walk = Walk(self.layout, "bip")
        self._ask(m, walk, bursts.orders)
        self._give(m, bursts.o)
        sample = bursts.o.payload
        ends_burst = bursts.o.valid & bursts.o.ready & sample.ends_burst
        is_out_of_turn = turns.is_out_of_turn(m, sample.tag.turn, bursts.o.valid, ends_burst)
        m.d.comb += self.fault.eq(walk.is_astray | is_out_of_turn)
        return m

    def _ask(self, m: Module, walk: Walk, orders: stream.Interface) -> None:
        layout, table, line, order = self.layout, self.table, self.lines.payload, orders.payload
        slot = Signal(layout.slot_bits)
        moves = orders.valid & orders.ready
        # The frame's lines before this one, as far as any delay reaches, and the trailing ones.
        earlier = Signal(layout.offset_bits)
        trailed = Signal(layout.offset_bits)
        is_seen = (table.delay <= earlier) & (~line.trailing | (table.delay > trailed))
        is_skipped = line.damaged | line.cuts  # one sample stands for it, so that this is quick
        ends_line = is_skipped | walk.ends_line
        is_waiting = ~(self.lines.valid & table.has_frame)
        m.d.comb += [
            table.band.eq(walk.band),
            order.place.eq(Cat(walk.place, slot)),
            order.extent.eq(Mux(is_skipped, 0, walk.extent)),
            order.skips.eq(is_skipped | ~delayed(m, is_seen, "is_seen")),
            order.tag.damaged.eq(is_skipped),
            order.tag.ends_line.eq(ends_line & ~line.cuts),
            order.tag.last.eq(ends_line & line.last),
            order.tag.turn.eq(turns.next_turn(m, moves)),
            orders.valid.eq(~pause_after(m, moves | is_waiting, "pause")),
            walk.step.eq(moves & ~is_skipped),
            self.lines.ready.eq(moves & ends_line),
            table.finishes.eq(self.lines.ready & line.last),
        ]
        with m.If(self.lines.ready):
            m.d.sync += [
                slot.eq(slot + ~line.cuts),
                earlier.eq(Mux(line.last, 0, earlier + ~earlier.all())),
                trailed.eq(Mux(line.last, 0, trailed + line.trailing)),
            ]

    def _give(self, m: Module, samples: stream.Interface) -> None:
        sample, beat, moves = samples.payload, self.o.payload, samples.valid & samples.ready
        ends_line, ends_frame = (sample.ends_burst & sample.tag[at] for at in ("ends_line", "last"))
        length = self.layout.swath.segment_lines
        line = Round(m, length, moves & ends_line, "segment_line", clear=moves & ends_frame)
        ends_segment = ends_line & line.last | ends_frame
        opens_frame = Signal(init=1)
        is_dropping = Signal()
        m.d.comb += [
            beat.value.eq(sample.value),
            beat.first.eq(opens_frame),
            beat.lost.eq(is_dropping | sample.failed | sample.tag.damaged),
            beat.last.eq(ends_frame),
            self.o.valid.eq(samples.valid & (~beat.lost | ends_segment)),
            samples.ready.eq(self.o.ready),
        ]
        with m.If(moves):
            m.d.sync += [
                is_dropping.eq(beat.lost & ~ends_segment),
                self.freed.eq(self.freed + ends_line),
            ]
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += opens_frame.eq(ends_frame)
