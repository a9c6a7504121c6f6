"""Cuts frames into segments, and tells the packet assembler how each begins and ends."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from hw_flow.ccsds123 import ImageParams
from hw_flow.downlink.settings import MOST_SEGMENT_LINES
from hw_flow.gateware.downlink.feeder import SEGMENT_LINE_BITS, Feeder, input_beat
from hw_flow.gateware.downlink.header import LINE_BITS, RATE_BITS
from hw_flow.gateware.downlink.monitors import ChangeDetector
from hw_flow.streams import Stream
from hw_flow.streams.redundancy import voted

_LABELS = {"acquisition": 16, "sample_apid": 11, "mask_apid": 11}
FRAME_CONTROLS = {"lines": LINE_BITS, **_LABELS, "rate": RATE_BITS, "discard_cloud": 1}
LEAST_DRAIN_CLOCKS = 32  # from a segment's last sample, in which it may yet prove to be upset
_COUNTED = "good_lines", "coded_lines", "cloudy_pixels"

# `is_odd` changes with each segment, from frame to frame too.
OPENING = data.StructLayout({**_LABELS, "segment": 24, "is_odd": 1})


class _Phase(enum.Enum, shape=3):  # type: ignore[call-arg]
    WAIT = 0
    MEASURE = 1
    PLAN = 2
    RUN = 3
    CLOSE = 4
    ADVANCE = 5


def closing_layout(columns: int) -> data.StructLayout:
    lines = dict.fromkeys(["good_lines", "coded_lines"], SEGMENT_LINE_BITS)
    flags = dict.fromkeys(["ends_grid", "ends_frame", "is_upset"], 1)
    cloudy = {"cloudy_pixels": (MOST_SEGMENT_LINES * columns).bit_length()}
    return data.StructLayout({**lines, **flags, **cloudy, "checksum": 32})


class Segmenter(wiring.Component):
    """Opens a segment when a beat waits, lets its `feeder` run, and closes it.

    A segment closes once the kernels are `drained`. They are then held in reset until the next
    opens, while `in_segment` is low, so nothing in them outlives a segment. `frame` holds the
    frame's controls. While it `skips`, it neither waits for the kernels nor closes the segment.
    `is_lost` pulses if it no longer knows its place in the frame.
    """

    def __init__(self, params: ImageParams, segment_lines: int) -> None:
        self.feeder, self.most_lines = Feeder(params), segment_lines
        self.beat, self.closing = input_beat(params.dynamic_range), closing_layout(params.nx)
        super().__init__(
            {
                "controls": In(data.StructLayout(FRAME_CONTROLS)),
                "checksum": In(32),
                **dict.fromkeys(["drained", "is_upset", "skips"], In(1)),
                "openings": Out(Stream(OPENING)),
                "closings": Out(Stream(self.closing)),
                "frame": Out(data.StructLayout(FRAME_CONTROLS)),
                "segment_lines": Out(SEGMENT_LINE_BITS),
                "first_line": Out(32),
                **dict.fromkeys(["frame_starts", "in_frame", "in_segment", "is_lost"], Out(1)),
                "short_segments": Out(32),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.feeder = feeder = self.feeder
        phase = Signal(_Phase)
        is_final = Signal()
        is_odd = Signal()
        frame, opening, closing = self.frame, self.openings.payload, self.closings.payload
        segment = Signal.like(opening.segment)
        frame_lines_left = Signal(LINE_BITS)
        # A feeder that opened twice would take two segments' lines, and shift all that follow.
        is_open, stays_open = voted(m, "is_open")
        is_planning = (phase == _Phase.MEASURE) | (phase == _Phase.PLAN)
        m.d.comb += [
            stays_open.eq((phase == _Phase.RUN) | (phase == _Phase.CLOSE) | is_open & is_planning),
            feeder.is_open.eq(is_open),
            *(opening[name].eq(frame[name]) for name in _LABELS),
            opening.segment.eq(segment),
            opening.is_odd.eq(is_odd),
            *(closing[name].eq(getattr(feeder, name)) for name in _COUNTED),
            closing.ends_frame.eq(is_final | feeder.has_last),
            closing.ends_grid.eq((is_final | feeder.has_last) & ~feeder.is_short),
            feeder.lines.eq(self.segment_lines),
            feeder.skips.eq(self.skips),
            closing.is_upset.eq(self.is_upset),
            closing.checksum.eq(self.checksum),
        ]
        m.d.sync += [
            self.frame_starts.eq(0),
            self.in_segment.eq(1),
            feeder.has_rate.eq(frame.rate != 0),
            feeder.is_open_ended.eq(frame.lines == 0),
            is_final.eq((frame.lines != 0) & (frame_lines_left <= self.most_lines)),
        ]
        with m.If(self.in_segment):
            m.d.sync += self.in_frame.eq(1)
        with m.If(self.openings.ready | self.skips):
            m.d.sync += self.openings.valid.eq(0)

        waited = Signal(LEAST_DRAIN_CLOCKS.bit_length())
        m.d.sync += waited.eq(Mux(feeder.has_ended, waited + ~waited[-1], 0))

        with m.Switch(phase):
            with m.Case(_Phase.WAIT):
                m.d.sync += self.in_segment.eq(0)
                with m.If(~self.in_frame):
                    m.d.sync += [frame.eq(self.controls), frame_lines_left.eq(self.controls.lines)]
                    m.d.sync += [segment.eq(0), self.first_line.eq(0)]
                with m.If(feeder.i.valid):
                    m.d.sync += [self.frame_starts.eq(~self.in_frame), phase.eq(_Phase.MEASURE)]
            with m.Case(_Phase.MEASURE):
                m.d.sync += [self.in_frame.eq(1), self.openings.valid.eq(1), phase.eq(_Phase.PLAN)]
            with m.Case(_Phase.PLAN):
                lines = Mux(is_final, frame_lines_left[:SEGMENT_LINE_BITS], self.most_lines)
                m.d.sync += [self.segment_lines.eq(lines), phase.eq(_Phase.RUN)]
            with m.Case(_Phase.RUN), m.If(waited[-1] & (self.drained | self.skips)):
                m.d.sync += phase.eq(_Phase.CLOSE)
            with m.Case(_Phase.CLOSE):
                m.d.comb += self.closings.valid.eq(~self.skips)
                with m.If(self.closings.ready | self.skips):
                    m.d.sync += phase.eq(_Phase.ADVANCE)
            with m.Default():
                m.d.sync += [
                    segment.eq(segment + 1),
                    is_odd.eq(~is_odd),
                    self.first_line.eq(self.first_line + self.most_lines),
                    frame_lines_left.eq(frame_lines_left - self.most_lines),
                    self.in_frame.eq(~closing.ends_frame),
                    self.in_segment.eq(0),
                    self.short_segments.eq(self.short_segments + feeder.is_short),
                    phase.eq(_Phase.WAIT),
                ]

        place = Cat(frame, segment, self.first_line, frame_lines_left)
        has_advanced = Signal()
        m.d.sync += has_advanced.eq(phase == _Phase.ADVANCE)
        m.submodules.place_check = check = ChangeDetector(len(place))
        m.d.comb += [check.value.eq(place), check.must_hold.eq(self.in_frame & ~has_advanced)]
        m.d.sync += self.is_lost.eq(check.has_changed | feeder.is_lost)
        return m
