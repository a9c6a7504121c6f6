# amaranth: UnusedElaboratable=no
"""What the aligner knows of each aligned line while its bands come in."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner.layout import Layout, pause_after
from hw_flow.gateware.front_end.aligner.turns import TURN_BITS
from hw_flow.gateware.protection.line_check import SignatureCheck
from hw_flow.gateware.protection.signatures import SIGNATURE_BITS, SIGNED_LINE, Scan, tap
from hw_flow.streams import CreditQueue, QueueShape, Ram, Stream, link
from hw_flow.streams.counters import Round
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

# An aligned line that is ready to be read. A `trailing` one comes after the sensor's last.
# One that `cuts` is no line, but the end of a frame that broke off.
LINE = data.StructLayout({"damaged": 1, "trailing": 1, "cuts": 1, "last": 1})

_RECORD = data.StructLayout({"signature": SIGNATURE_BITS, "damaged": 1})
_READ_AHEAD_LINES = 40  # in the reader's queues, where each may be a single beat


def note_layout(layout: Layout) -> data.StructLayout:
    """A note `finishes` the oldest line, or else adds a burst to the one `delay` lines later.

    A line `is_void` if the bands of a line that was cut short have gone into its signature.
    """
    flags = dict.fromkeys(["finishes", "is_void"], 1)
    burst = {"delay": layout.offset_bits, "signature": SIGNATURE_BITS}
    return data.StructLayout({**burst, **flags, "line": LINE, "turn": TURN_BITS})


class Ledger(wiring.Component):
    """Sums each line's signature, notes any damage, and lists the line once it is all written.

    With each line it `signs`, unless the queue of signatures `is_full`. After a reset it first
    clears its records, one a clock.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, self._records = layout, Ram(1 << layout.offset_bits, _RECORD.size)
        receipt = data.StructLayout({"note": note_layout(layout), "failed": 1})
        streams = {"receipts": In(Stream(receipt)), "lines": Out(Stream(LINE))}
        super().__init__({**streams, "signed": Out(SIGNED_LINE), "signs": Out(1), "is_full": In(1)})

    @property
    def cost(self) -> Cost:
        bits = self.layout.offset_bits
        counters = costs.counter(1 << bits) + costs.counter(self.layout.swath.segment_lines)
        return self._records.cost + counters + costs.adder(bits) + costs.logic(50, 40, bits + 23)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.records = records = self._records
        receipt, note = self.receipts.payload, self.receipts.payload.note
        is_clean = Signal()
        opens_frame = Signal(init=1)
        moves = self.receipts.valid & self.receipts.ready
        line = Round(m, records.words, self.signs & ~note.line.cuts | ~is_clean, "line")
        length, ends_frame = self.layout.swath.segment_lines, self.signs & note.line.last
        segment_line = Round(m, length, self.signs, "segment_line", clear=ends_frame)
        address = line.value + Mux(note.finishes | ~is_clean, 0, note.delay)
        address = delayed(m, address[: self.layout.offset_bits], "address")
        record = _RECORD(delayed(m, records.read.data, "record"))
        is_damaged = record.damaged | receipt.failed | note.line.damaged
        is_clearing = delayed(m, ~is_clean, "is_clearing")
        is_ready = ~pause_after(m, moves | ~self.receipts.valid | is_clearing, "pause") & is_clean
        m.d.sync += is_clean.eq(is_clean | line.last)
        with m.If(self.signs):
            m.d.sync += opens_frame.eq(note.line.last)
        updated = Cat(record.signature ^ note.signature, is_damaged)
        m.d.comb += [
            records.read.addr.eq(address),
            records.write.addr.eq(address),
            records.write.data.eq(Mux(note.finishes | is_clearing, 0, updated)),
            records.write.en.eq(moves | is_clearing),
            self.lines.payload.eq(note.line),
            self.lines.payload.damaged.eq(is_damaged),
            self.lines.valid.eq(self.receipts.valid & is_ready & note.finishes & ~self.is_full),
            self.receipts.ready.eq(is_ready & self.lines.ready & ~self.is_full),
            self.signs.eq(moves & note.finishes),
            self.signed.signature.eq(record.signature),
            self.signed.first.eq(opens_frame),
            self.signed.last.eq(note.line.last),
            self.signed.cut.eq(note.line.cuts),
            self.signed.void.eq(note.is_void),
            self.signed.ends_segment.eq(segment_line.last),
        ]
        return m


class AlignedLineCheck(wiring.Component):
    """A `SignatureCheck` of the ledger's lines, up to `lines` after they left the aligner.

    The writer and the ledger share their counters. If one is upset, the lines round that moment
    show it, but later ones may not. So a `fault` must end the frame.
    """

    def __init__(self, ledger: Ledger, fill: Value, lines: int) -> None:
        layout, swath = ledger.layout, ledger.layout.swath
        self._ledger, self._fill = ledger, fill
        scan = Scan("bip", swath.width, swath.bands, layout.tile_columns)
        self._check = SignatureCheck(layout.checked_bits, scan, knows_ends=True)
        depth = (1 << layout.slot_bits) + _READ_AHEAD_LINES + lines
        self._queue = QueueShape(SIGNED_LINE.size, depth)
        super().__init__({"seen": In(tap(layout.checked_bits)), "fault": Out(1)})

    @property
    def cost(self) -> Cost:
        return self._check.cost + self._queue.cost + len(self.seen.value) * costs.gate(2)

    def elaborate(self, platform: object) -> Module:
        m, ledger = Module(), self._ledger
        m.submodules.queue = queue = CreditQueue(self._queue.bits, self._queue.depth)
        m.submodules.check = check = self._check
        wiring.connect(m, wiring.flipped(self.seen), check.seen)
        link(m, queue.o, check.expected)
        m.d.comb += [
            check.seen.value.eq(self.seen.value ^ self._fill),
            queue.claim.eq(ledger.signs),
            queue.write.eq(ledger.signs),
            queue.data.eq(ledger.signed),
            ledger.is_full.eq(~queue.room),
            self.fault.eq(check.fault),
        ]
        return m
