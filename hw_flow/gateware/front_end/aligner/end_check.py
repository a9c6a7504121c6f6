# amaranth: UnusedElaboratable=no
"""A second opinion on where each of the sensor's frames ends."""

from amaranth import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.payload.formats import LINES_BITS
from hw_flow.streams.registers import delayed
from hw_flow.targets import costs

COST = costs.counter(1 << LINES_BITS) + costs.gate(LINES_BITS) + costs.logic(45, 35, 15)

_MARK_COUNT_BITS = 8  # fewer than 64 marks fit between the aligner's input and its tracker


class EndCheck(wiring.Component):
    """Pulses `fault` if a frame ends where it should not.

    The aligner would pad such a frame with no-data, under right signatures. A frame may end at a
    mark, so every mark that is `offered` to the tracker must have `entered` the aligner, and not
    yet have been `taken`. Each of these three has a beat's `first` and `last`.

    Or else a frame `ends_by_count`. It must then have had a pulse of `adds_line` for each line of
    the `height` with which it `starts`.
    """

    def __init__(self) -> None:
        marks = dict.fromkeys(["entered", "offered", "taken"], In(2))
        events = dict.fromkeys(["starts", "adds_line", "ends_by_count"], In(1))
        super().__init__({**marks, **events, "height": In(LINES_BITS), "fault": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        spare_marks = Signal(signed(_MARK_COUNT_BITS), init=-1)  # one less than those inside
        change = delayed(m, sum(self.entered) - sum(self.taken), "change", reset=True)
        has_mark = delayed(m, self.offered.any(), "has_mark", reset=True)
        m.d.sync += spare_marks.eq(spare_marks + change)

        lines_left, is_complete = Signal(LINES_BITS), Signal()
        adds_line = delayed(m, self.adds_line, "added_line", reset=True)
        ends = delayed(m, self.ends_by_count, "ended_by_count", reset=True)
        with m.If(self.starts):
            m.d.sync += [lines_left.eq(self.height), is_complete.eq(0)]
        with m.Elif(adds_line):
            m.d.sync += [lines_left.eq(lines_left - 1), is_complete.eq(lines_left == 1)]
        m.d.sync += self.fault.eq(has_mark & spare_marks[-1] | ends & ~is_complete)
        return m
