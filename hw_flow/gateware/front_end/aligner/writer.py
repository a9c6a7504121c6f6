# amaranth: UnusedElaboratable=no
"""The aligner's way into the memory."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner import turns
from hw_flow.gateware.front_end.aligner.layout import Layout, Walk, pause_after
from hw_flow.gateware.front_end.aligner.ledger import note_layout
from hw_flow.gateware.front_end.aligner.offsets import lookup
from hw_flow.gateware.front_end.bursts import BurstWriter
from hw_flow.gateware.front_end.reorder import Order
from hw_flow.gateware.protection.signatures import SIGNATURE_BITS, folded, in_band, next_column
from hw_flow.streams import Stream, link
from hw_flow.streams.counters import Round
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

# A beat that `cuts` holds no sample: it is `lost`, or else the frame has ended early. If the
# `last` beat `is_marked`, the sensor ended the frame, and not the count of its lines.
ENDING = data.StructLayout({"cuts": 1, "lost": 1, "last": 1, "is_marked": 1})


class LineWriter(wiring.Component):
    """Writes each band into the slot of the aligned line that it belongs to.

    It takes a frame's samples strip by strip, and gives `receipts` for the ledger. `freed` counts
    the lines that have been read. `adds_line` and `ends_by_count` are for an `EndCheck`. A `fault`
    is a burst out of its place or its turn, or of the wrong length.
    """

    def __init__(self, layout: Layout, order: Order) -> None:
        self.layout, self.order = layout, order
        tag = data.StructLayout({"ends_strip": 1, "ending": ENDING, "signature": SIGNATURE_BITS})
        self._bursts = BurstWriter(layout.packing, tag, note_layout(layout))
        beat = data.StructLayout({"value": layout.swath.sample_bits, "ending": ENDING})
        super().__init__(
            {
                "i": In(Stream(beat)),
                "receipts": Out(self._bursts.receipts.signature),
                "fill": In(layout.checked_bits),
                "freed": In(layout.line_bits),
                "spread": In(layout.offset_bits),
                **dict.fromkeys(["adds_line", "ends_by_count", "fault"], Out(1)),
                "table": Out(lookup(layout)),
                "memory": Out(layout.packing.bus.writing),
            }
        )

    @property
    def cost(self) -> Cost:
        layout = self.layout
        return (
            self._bursts.cost
            + Walk.cost(layout)
            + turns.COST
            + costs.gate(layout.packing.extent.size + 6)
            + costs.counter(layout.tile_columns)
            + costs.counter(layout.swath.segment_lines)
            + 4 * costs.adder(layout.line_bits)
            + costs.logic(140, 100, 4 * layout.line_bits + 30)
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bursts = bursts = self._bursts
        wiring.connect(m, bursts.memory, wiring.flipped(self.memory))
        beat, takes = self.i.payload, self.i.valid & self.i.ready
        ends = beat.ending.cuts | beat.ending.last
        column = Round(m, self.layout.tile_columns, takes, "column", clear=takes & ends)
        # Less the fill, so that a band which has not seen a line adds nothing to its signature.
        so_far = Signal(SIGNATURE_BITS)
        signature = next_column(so_far) ^ folded(beat.value[: len(self.fill)] ^ self.fill)
        with m.If(takes):
            m.d.sync += so_far.eq(Mux(column.last | ends, 0, signature))
        tag = Cat(column.last, beat.ending, signature)
        m.d.comb += [
            bursts.i.payload.eq(Cat(beat.value, column.last | ends, tag)),
            bursts.i.valid.eq(self.i.valid),
            self.i.ready.eq(bursts.i.ready),
        ]
        m.submodules.walk = walk = Walk(self.layout, self.order)
        self._place(m, walk, bursts.packed, bursts.orders)
        link(m, bursts.receipts, self.receipts)
        self._check(m, walk, bursts.packed)
        return m

    def _check(self, m: Module, walk: Walk, packed: stream.Interface) -> None:
        burst, receipts, is_misshapen = packed.payload, self.receipts, Signal()
        is_whole = packed.ready & ~burst.tag.ending.cuts & ~burst.tag.ending.last
        differs = Cat(burst.extent, burst.tag.ends_strip) != Cat(walk.extent, walk.ends_strip)
        m.d.sync += is_misshapen.eq(is_whole & differs)
        leaves = receipts.valid & receipts.ready
        is_out_of_turn = turns.is_out_of_turn(m, receipts.payload.note.turn, receipts.valid, leaves)
        m.d.comb += self.fault.eq(walk.is_astray | is_misshapen | is_out_of_turn)

    def _place(
        self, m: Module, walk: Walk, packed: stream.Interface, orders: stream.Interface
    ) -> None:
        layout, table, order, note = self.layout, self.table, orders.payload, orders.payload.tag
        line = Signal(layout.line_bits)
        trailing = Signal(layout.offset_bits)
        ending = Signal(ENDING)
        tag = packed.payload.tag
        moves = orders.valid & orders.ready
        finishes_line = moves & note.finishes & ~note.line.cuts
        segment_line = Round(
            m, layout.swath.segment_lines, finishes_line, "segment_line", clear=table.finishes
        )
        unread = delayed(m, (line - self.freed)[: len(line)], "unread_lines")
        has_slots = delayed(m, unread + self.spread < 1 << layout.slot_bits, "has_slots")
        slot = delayed(m, (line + table.delay)[: layout.slot_bits], "slot")
        is_ready = ~pause_after(m, moves | ~table.has_frame, "pause")
        m.d.sync += line.eq(line + finishes_line)
        m.d.comb += [
            table.band.eq(walk.band),
            order.place.eq(Cat(walk.place, slot)),
            order.extent.eq(packed.payload.extent),
            note.delay.eq(table.delay),
            note.turn.eq(turns.next_turn(m, moves)),
        ]
        with m.FSM() as fsm:
            with m.State("write"):
                m.d.comb += orders.valid.eq(is_ready & packed.valid & has_slots)
                m.d.comb += note.signature.eq(
                    Mux(tag.ends_strip, in_band(tag.signature, walk.band), 0)
                )
                is_whole = walk.ends_line & tag.ends_strip & ~tag.ending.cuts
                with m.If(moves):
                    m.d.comb += [packed.ready.eq(1), walk.step.eq(1)]
                    m.d.sync += [ending.eq(tag.ending), trailing.eq(self.spread)]
                    with m.If(is_whole):
                        m.next = "finish line"
                    with m.Elif(tag.ending.last):
                        m.d.comb += walk.clear.eq(1)
                        m.d.sync += ending.cuts.eq(1)
                        m.next = "trail"
                    with m.Elif(tag.ending.lost):
                        m.d.comb += walk.clear.eq(1)
                        m.next = "lose line"
            with m.State("lose line"):
                m.d.comb += [orders.valid.eq(is_ready), order.skips.eq(1), walk.step.eq(moves)]
                m.d.comb += note.line.damaged.eq(1)
                with m.If(moves & walk.ends_line):
                    m.next = "finish line"
            with m.State("finish line"):
                m.d.comb += [orders.valid.eq(is_ready), order.skips.eq(1), note.finishes.eq(1)]
                m.d.comb += note.line.last.eq(ending.last & (trailing == 0))
                with m.If(moves & ending.last):
                    m.next = "trail"
                with m.Elif(moves & ending.lost & ~segment_line.last):
                    m.next = "lose line"
                with m.Elif(moves):
                    m.next = "write"
            with m.State("trail"):
                m.d.comb += [orders.valid.eq(is_ready & (trailing != 0)), order.skips.eq(1)]
                m.d.comb += [note.finishes.eq(1), note.line.trailing.eq(1)]
                m.d.comb += [note.line.damaged.eq(ending.lost), note.is_void.eq(ending.cuts)]
                m.d.comb += note.line.last.eq((trailing == 1) & ~ending.cuts)
                m.d.sync += trailing.eq(trailing - moves)
                with m.If(trailing == 0):
                    m.next = "end frame"
            with m.State("end frame"):
                m.d.comb += [orders.valid.eq(is_ready & ending.cuts), order.skips.eq(1)]
                m.d.comb += [note.finishes.eq(1), note.line.cuts.eq(1), note.line.last.eq(1)]
                with m.If(moves | ~ending.cuts):
                    m.d.comb += table.finishes.eq(1)
                    m.next = "await frame"
            with m.State("await frame"):
                m.next = "write"
        is_ending = fsm.ongoing("trail") | fsm.ongoing("end frame")
        m.d.comb += [
            self.adds_line.eq(fsm.ongoing("finish line") & moves),
            self.ends_by_count.eq(is_ending & ~ending.is_marked & ~ending.lost),
        ]
