# amaranth: UnusedElaboratable=no
"""From BIL to BIP, or back, in one line of memory."""

from typing import Literal

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.streams import CreditQueue, QueueShape, Stream, link
from hw_flow.streams.counters import Round
from hw_flow.streams.pipelined_ram import PipelinedRam, pipelined_ram_cost
from hw_flow.streams.queues import EXIT_DEPTH
from hw_flow.streams.registers import delayed
from hw_flow.targets import Cost, costs

Order = Literal["bip", "bil"]

MARKS = data.StructLayout({"first": 1, "lost": 1, "last": 1})


def marked(bits: int) -> data.StructLayout:
    """The beat of a payload's input."""
    return data.StructLayout({"value": bits, **MARKS.members})


class Reorder(wiring.Component):
    """Takes each line row by row, and gives it column by column, at a sample a clock.

    A BIL line has a row for each band. Each sample is written where the line before has just been
    read, so one line of memory is enough. With N samples a line, sample `i` of a line lies at
    `i * stride mod (N - 1)`, and each line's stride is `columns` times that of the line before.

    A line leaves once it is whole. One that is cut short, by a beat marked `lost`, `last` or
    `first`, leaves as one beat: its first sample if it has one and lost none, or else a lost beat.

    A `fault` is a line whose places have not come full circle. Its bands may have changed places,
    which a signature does not show if the others are all zero.
    """

    def __init__(self, bits: int, rows: int, columns: int) -> None:
        self.bits, self.rows, self.columns, self.samples = bits, rows, columns, rows * columns
        self.changes_order = min(rows, columns) > 1
        beats = Stream(marked(bits))
        super().__init__({"i": In(beats), "o": Out(beats), "idle": Out(1), "fault": Out(1)})

    @property
    def cost(self) -> Cost:
        if not self.changes_order:
            return Cost()
        width = self.samples.bit_length()
        cursor = costs.counter(self.rows) + costs.counter(self.columns)
        cursor += 2 * costs.adder(width + 1) + costs.logic(2 * width, width, width)
        cursor += costs.gate(width + 1)
        return (
            2 * cursor
            + 2 * costs.adder(width + 1, 0)
            + costs.logic(45, 35, 5 * width + self.bits + 40)
            + pipelined_ram_cost(self.samples, self.bits)
            + QueueShape(self.bits + MARKS.size, EXIT_DEPTH).cost
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if not self.changes_order:
            link(m, self.i, self.o)
            m.d.comb += self.idle.eq(1)
            return m
        m.submodules.line = line = PipelinedRam(self.samples, self.bits)
        m.submodules.exit = exit = CreditQueue(self.bits + MARKS.size, EXIT_DEPTH)
        m.submodules.writer = writer = _Cursor(self.rows, self.columns)
        m.submodules.reader = reader = _Cursor(self.rows, self.columns)
        link(m, exit.o, self.o)

        beat = self.i.payload
        holds_line = Signal()
        is_cutting = Signal()
        opens_frame = Signal()
        is_interrupted = beat.first & ~writer.at_start
        is_sample = ~beat.lost & ~is_interrupted & (writer.at_end | ~beat.last)
        has_lead = self._lead(m, reader.step, writer.step & holds_line, holds_line)
        may_write = ~is_cutting & (~holds_line | exit.room | has_lead)
        cuts, completes = is_cutting & ~holds_line & exit.room, writer.step & writer.at_end
        m.d.comb += [
            writer.step.eq(self.i.valid & is_sample & may_write),
            writer.clear.eq(cuts),
            reader.step.eq(holds_line & exit.room),
            self.i.ready.eq(is_sample & may_write | cuts & ~is_interrupted),
            # A write comes a clock late, behind the read that frees its place.
            line.write.addr.eq(delayed(m, writer.address, "write_address")),
            line.write.data.eq(delayed(m, beat.value, "write_data")),
            line.write.en.eq(delayed(m, writer.step, "writes", reset=True)),
            line.read.addr.eq(reader.address),
            line.read.en.eq(reader.step | cuts),
            exit.claim.eq(line.read.en),
            exit.write.eq(line.arrives),
        ]
        m.d.sync += is_cutting.eq(self.i.valid & ~is_sample & ~cuts)
        with m.If(writer.step & writer.at_start | cuts | completes):
            m.d.sync += opens_frame.eq(writer.step & beat.first)

        held = Signal(MARKS)
        marks = Signal(MARKS)
        with m.If(completes):
            m.d.sync += [holds_line.eq(1), held.first.eq(opens_frame), held.last.eq(beat.last)]
        with m.Elif(reader.step & reader.at_end):
            m.d.sync += holds_line.eq(0)
        with m.If(holds_line):
            m.d.comb += marks.first.eq(held.first & reader.at_start)
            m.d.comb += marks.last.eq(held.last & reader.at_end)
        with m.Else():
            m.d.comb += [
                marks.first.eq(Mux(writer.at_start, beat.first, opens_frame)),
                marks.lost.eq(~is_interrupted & (beat.lost | writer.at_start)),
                marks.last.eq(~is_interrupted & beat.last),
            ]
        late_marks = delayed(m, marks.as_value(), "marks", line.latency)
        m.d.comb += exit.data.eq(Cat(line.read.data, late_marks))

        is_empty = ~holds_line & writer.at_start & ~self.i.valid
        self._stride(m, writer, reader, completes, is_empty)
        on_their_way = Signal(line.latency + 2)
        m.d.sync += on_their_way.eq(Cat(line.read.en, on_their_way))
        is_busy = self.i.valid | opens_frame | holds_line | on_their_way.any() | self.o.valid
        m.d.sync += self.idle.eq(~is_busy)
        m.d.sync += self.fault.eq(writer.is_astray | reader.is_astray)
        return m

    def _lead(self, m: Module, reads: Value, writes: Value, holds_line: Value) -> Value:
        """Whether the reader is surely ahead of the writer. Both are counted a clock late."""
        lead = Signal(signed(self.samples.bit_length() + 1), init=-2)
        read, written = (
            delayed(m, event, name, reset=True)
            for event, name in ((reads, "was_read"), (writes, "was_written"))
        )
        m.d.sync += lead.eq(
            Mux(holds_line, lead + Cat(read ^ written, written & ~read).as_signed(), lead.init)
        )
        return ~lead[-1]

    def _stride(
        self, m: Module, writer: "_Cursor", reader: "_Cursor", completes: Value, is_empty: Value
    ) -> None:
        """The next stride is where the second row starts. An empty memory starts afresh."""
        modulus = self.samples - 1
        stride = Signal(range(modulus), init=1)
        following = Signal(range(modulus))
        wrapping = Signal(signed(len(stride) + 1), init=1 - modulus)
        with m.If(writer.opens_second_row):
            m.d.sync += following.eq(writer.address)
        with m.If(is_empty):
            m.d.sync += [stride.eq(stride.init), wrapping.eq(wrapping.init)]
        with m.Elif(completes):
            m.d.sync += [stride.eq(following), wrapping.eq(following - modulus)]
        for cursor in (writer, reader):
            m.d.comb += [cursor.stride.eq(stride), cursor.wrapping_stride.eq(wrapping)]


class _Cursor(wiring.Component):
    """Steps through a line's addresses. `wrapping_stride` is `stride` less the modulus."""

    def __init__(self, rows: int, columns: int) -> None:
        self.rows, self.columns, self.modulus = rows, columns, rows * columns - 1
        bits = (self.modulus - 1).bit_length()
        super().__init__(
            {
                **dict.fromkeys(["step", "clear"], In(1)),
                "stride": In(bits),
                "wrapping_stride": In(signed(bits + 1)),
                "address": Out(range(rows * columns)),
                "at_start": Out(1, init=1),
                **dict.fromkeys(["at_end", "opens_second_row", "is_astray"], Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        column = Round(m, self.columns, self.step, "column")
        row = Round(m, self.rows, self.step & column.last, "row")
        place = Signal.like(self.stride)
        in_first_row = Signal(init=1)
        wrapped = (place + self.wrapping_stride)[: len(self.wrapping_stride)]
        # The last sample's place comes round to 0, which the first one has.
        m.d.comb += self.address.eq(place | Mux(self.at_end, self.modulus, 0))
        m.d.comb += self.is_astray.eq(self.at_end & (place != 0))
        with m.If(self.step):
            m.d.sync += [
                place.eq(Mux(self.at_end, 0, Mux(wrapped[-1], place + self.stride, wrapped))),
                self.at_start.eq(self.at_end),
                self.at_end.eq(row.last & (column.value == self.columns - 2)),
                in_first_row.eq(self.at_end | in_first_row & ~column.last),
                self.opens_second_row.eq(in_first_row & column.last),
            ]
        return ResetInserter(self.clear)(m)
