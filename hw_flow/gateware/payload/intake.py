# amaranth: UnusedElaboratable=no
"""From a sensor's beats to frames in BIP order."""

from amaranth import Cat, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.gateware.front_end.aligner.top import Aligner
from hw_flow.gateware.front_end.reorder import Reorder
from hw_flow.gateware.payload.blueprint import Blueprint
from hw_flow.gateware.payload.formats import LINES_BITS
from hw_flow.gateware.payload.frame_tracker import FrameTracker, placed_layout
from hw_flow.gateware.payload.plumbing import chain
from hw_flow.gateware.payload.register_block import RegisterBlock
from hw_flow.gateware.protection.line_check import LineCheck
from hw_flow.streams import Fifo, SkidBuffer, Stream, link
from hw_flow.targets import Cost, costs

QUEUED_FRAMES = 8


class Intake(wiring.Component):
    """Gives each beat with its place in `o`, and each frame's height in `heights`.

    i -> reorder or aligner -> tracker -> o

    It signs each line as it comes in. `check.seen` must listen where the samples are coded, at most
    `lines_beyond` lines later. `check.fault` then pulses if a line has changed on its way there.
    """

    def __init__(self, blueprint: Blueprint, lines_beyond: int) -> None:
        self.swath = swath = blueprint.carried
        checked_bits, lines = blueprint.swath.sample_bits, lines_beyond + 4
        self.tracker, self.heights_queue = FrameTracker(swath), Fifo(LINES_BITS + 1, QUEUED_FRAMES)
        self.aligner = self.reorder = None
        if (most := blueprint.most_line_offset) is not None:
            self.aligner = Aligner(swath, blueprint.order, most, blueprint.bus, checked_bits)
            self.check = self.aligner.line_check(lines)
        else:
            self.check = LineCheck(checked_bits, swath.width, swath.bands, blueprint.order, lines)
            if blueprint.order == "bil":
                self.reorder = Reorder(swath.sample_bits, swath.bands, swath.width)
        self.memory_clients = [self.aligner] if self.aligner else []
        # The first block that knows the sensor's frames reports their faults.
        self.frame_finder = self.aligner or self.tracker
        super().__init__(
            {
                "i": In(Stream(swath.sample)),
                "o": Out(Stream(placed_layout(swath))),
                "heights": Out(Stream(LINES_BITS)),
                **dict.fromkeys(["idle", "height_is_sound"], Out(1)),
                "is_starved": Out(1),  # no beat will come until something downstream moves
            }
        )

    @property
    def costs(self) -> dict[str, Cost]:
        """Loose logic was counted in synthesis."""
        ordering = {"aligner": self.aligner, "reorder": self.reorder}
        return {
            **{name: block.cost for name, block in ordering.items() if block},
            "frame tracker": costs.logic(275, 205, 190)
            + self.heights_queue.shape.cost
            + SkidBuffer.cost(self.swath.sample.size)
            + SkidBuffer.cost(placed_layout(self.swath).size),
            "line check": self.check.cost,
        }

    def obey(self, m: Module, registers: RegisterBlock) -> None:
        value, event, frame_finder = registers.value, registers.event, self.frame_finder
        m.d.comb += [
            frame_finder.lines.eq(value["lines"]),
            self.tracker.bypass.eq(value["bypass"]),
            event["status.overflow"].eq(frame_finder.overflow),
            event["overflows"].eq(frame_finder.overflow),
            event["status.short_frame"].eq(frame_finder.short_frame),
            event["status.stray"].eq(frame_finder.stray),
        ]
        if aligner := self.aligner:
            m.d.comb += self.tracker.lines.eq(aligner.aligned_lines)
            m.d.comb += aligner.nodata.eq(value["nodata"].as_unsigned())
            for z, offset in enumerate(aligner.offsets):
                m.d.comb += offset.eq(value[f"line_offset{z}"])

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.tracker = tracker = self.tracker
        m.submodules.heights = heights = self.heights_queue
        m.submodules.placed = placed = SkidBuffer(tracker.o.payload.shape().size)
        m.submodules.check = self.check
        is_ordered = self._align(m, self.aligner) if self.aligner else self._reorder(m)
        chain(m, tracker, placed)
        link(m, placed.o, self.o)
        link(m, heights.o, self.heights)
        height = tracker.heights.payload
        m.d.comb += [
            heights.i.payload.eq(Cat(height, height.xor())),
            heights.i.valid.eq(tracker.heights.valid),
            tracker.heights.ready.eq(heights.i.ready),
            self.height_is_sound.eq(heights.o.valid & ~heights.o.payload.xor()),
            self.idle.eq(is_ordered & tracker.idle & ~heights.o.valid),
            self.is_starved.eq(tracker.idle | ~heights.i.ready),
        ]
        return m

    def _align(self, m: Module, aligner: Aligner) -> Value:
        """Returns whether it is idle, as `_reorder` does."""
        m.submodules.aligner = aligner
        link(m, self.i, aligner.i)
        chain(m, aligner, self.tracker)
        return aligner.idle

    def _reorder(self, m: Module) -> Value:
        m.submodules.input = source = SkidBuffer(self.swath.sample.size)
        beat, sent = self.i.payload, self.check.sent
        m.d.comb += [
            source.i.payload.eq(beat),
            source.i.valid.eq(self.i.valid & sent.room),
            self.i.ready.eq(source.i.ready & sent.room),
            *(getattr(sent, name).eq(beat[name]) for name in ("value", "first", "lost", "last")),
            sent.moves.eq(self.i.valid & self.i.ready),
        ]
        if self.reorder is None:
            chain(m, source, self.tracker)
            return ~source.o.valid
        m.submodules.reorder = self.reorder
        chain(m, source, self.reorder, self.tracker)
        return self.reorder.idle & ~source.o.valid
