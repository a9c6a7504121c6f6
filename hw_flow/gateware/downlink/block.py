# amaranth: UnusedElaboratable=no
"""The downlink core's blocks, and how they are joined. Start reading here."""

import functools
import operator

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from hw_flow.downlink.packets import WORD
from hw_flow.gateware.downlink.header import ceiling_ports
from hw_flow.gateware.downlink.monitors import Entry, Watchdog
from hw_flow.gateware.downlink.packet_assembler import PacketAssembler
from hw_flow.gateware.downlink.parts import Parts
from hw_flow.gateware.downlink.rate_loop import RateLoop
from hw_flow.gateware.downlink.segment_coding import SegmentCoding
from hw_flow.gateware.downlink.segmenter import FRAME_CONTROLS, Segmenter
from hw_flow.gateware.downlink.units import UnitQueue
from hw_flow.streams import Block, PacketBeat, Stream
from hw_flow.streams.redundancy import reset_only_by

_COUNTS = "segments", "packets", "short_segments"
_FLAGS = "frame_starts", "frame_ends", "rate_missed", "finds_upset", "holds_beat", "idle"


class DownlinkBlock(Block):
    """Takes samples with their class, and gives space packets.

    entry -> segmenter -+-> indices -> codes -> trimmer -> queue -+-> assembler
                 ^      +-> mask ------------------------> queue -+
                 +-- rate loop <- the bits of each line, from codes and mask

    What lies between the segmenter and the queues is reset before each segment, the rate loop
    before each frame, and the queues whenever the core has no work. If the core hangs or a queue is
    out of step, it resets all those, and skips the rest of the segment. docs/downlink-core.md has
    the ports.
    """

    def __init__(self, parts: Parts) -> None:
        self.parts, self.controls, image = parts, tuple(parts.control_bits), parts.image
        self.segmenter, self.coding = Segmenter(image, parts.segment_lines), SegmentCoding(parts)
        beat = self.segmenter.beat
        self.entry = Entry(beat, image.nx * image.nz)
        meters = self.coding.sample_bits, self.coding.mask_bits
        self.rate_loop = RateLoop(parts.controller, *(len(meter.payload) for meter in meters))
        self.queues = [UnitQueue(depth) for depth in parts.queue_depths]
        self.assembler = PacketAssembler(self.queues, self.segmenter.closing)
        streams = {"i": In(Stream(beat.size)), "o": Out(Stream(PacketBeat(WORD)))}
        controls = {name: In(bits) for name, bits in parts.control_bits.items()}
        status = dict.fromkeys(_COUNTS, Out(32)) | dict.fromkeys(_FLAGS, Out(1))
        wiring.Component.__init__(self, streams | controls | {"upset": In(1)} | status)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.entry = entry = self.entry
        m.submodules.segmenter = segmenter = self.segmenter
        m.submodules.assembler = assembler = self.assembler
        feeder, coding, rate_loop = segmenter.feeder, self.coding, self.rate_loop
        for source, sink in [
            (wiring.flipped(self.i), entry.i),
            (entry.o, feeder.i),
            (feeder.samples, coding.samples),
            (feeder.pixels, coding.pixels),
            (coding.sample_words, self.queues[0].i),
            (coding.mask_words, self.queues[1].i),
            (coding.sample_bits, rate_loop.sample_bits),
            (coding.mask_bits, rate_loop.mask_bits),
            (rate_loop.steps, feeder.steps),
            (segmenter.openings, assembler.openings),
            (segmenter.closings, assembler.closings),
            (assembler.o, wiring.flipped(self.o)),
        ]:
            wiring.connect(m, source, sink)
        self._control(m)
        self._flag_upsets(m, self._reset(m))

        closings = segmenter.closings
        frame_closes = closings.valid & closings.ready & closings.payload.ends_frame
        m.d.comb += [
            feeder.ends_line.eq(entry.ends_line),
            segmenter.checksum.eq(coding.checksum),
            segmenter.drained.eq(coding.drained),
            *(queue.is_odd.eq(segmenter.openings.payload.is_odd) for queue in self.queues),
            self.queues[0].descriptor_parity.eq(coding.descriptor_parity),
            self.segments.eq(assembler.segments),
            self.packets.eq(assembler.packets),
            self.frame_ends.eq(assembler.frame_ends),
            self.short_segments.eq(segmenter.short_segments),
            self.holds_beat.eq(entry.o.valid),
            self.frame_starts.eq(segmenter.frame_starts),
        ]
        m.d.sync += [
            self.rate_missed.eq(frame_closes & rate_loop.is_held),
            self.idle.eq(~(entry.o.valid | segmenter.in_frame | assembler.is_busy)),
        ]
        return m

    def _control(self, m: Module) -> None:
        segmenter, coding, rate_loop = self.segmenter, self.coding, self.rate_loop
        frame, given = segmenter.frame, {name: getattr(self, name) for name in self.controls}
        if not self.parts.takes_rate:
            given["rate"] = 0
        if not self.parts.takes_discard:
            given["discard_cloud"] = 0
        m.d.comb += [segmenter.controls[name].eq(given[name]) for name in FRAME_CONTROLS]
        held = {
            "rate": frame.rate,
            "discard_cloud": frame.discard_cloud,
            "frame_lines": frame.lines,
        }
        of_segment = {"lines": segmenter.segment_lines, "first_line": segmenter.first_line}
        values = given | held | of_segment
        m.d.comb += [getattr(coding, name).eq(values[name]) for name in coding.controls]
        m.d.comb += [getattr(rate_loop, name).eq(value) for name, value in held.items()]
        m.d.comb += rate_loop.in_segment.eq(segmenter.in_segment)
        m.d.sync += [
            coding.keeps.eq(~frame.discard_cloud | segmenter.feeder.has_clear_pixel),
            coding.drops.eq(segmenter.feeder.has_ended),
        ]
        joined = rate_loop.clear_ceilings, rate_loop.cloudy_ceilings
        with m.If(~segmenter.in_segment):
            for port, names in zip(joined, ceiling_ports(self.parts.image.nz), strict=True):
                m.d.sync += port.eq(functools.reduce(operator.or_, map(given.get, names)))

    def _reset(self, m: Module) -> Signal:
        """Adds the blocks that have local resets. Returns the pulse that starts a recovery."""
        segmenter, feeder, assembler = self.segmenter, self.segmenter.feeder, self.assembler
        m.submodules.watchdog = watchdog = Watchdog(self.parts.longest_silence)
        has_no_work = ~(segmenter.in_segment | assembler.is_busy)
        m.d.comb += watchdog.is_well.eq(
            feeder.samples.valid | feeder.i.ready | self.o.valid | has_no_work
        )
        fails, skips = assembler.aborts, segmenter.skips
        resets_coding = Signal(init=1)
        resets_rate_loop = Signal(init=1)
        resets_queues = Signal(init=1)
        m.d.sync += [
            fails.eq(watchdog.expires | assembler.is_out_of_step),
            skips.eq(fails | (skips & segmenter.in_segment)),
            resets_coding.eq(skips | ~segmenter.in_segment),
            resets_rate_loop.eq(skips | ~segmenter.in_frame),
            resets_queues.eq(fails | skips | has_no_work),
        ]
        m.submodules.coding = reset_only_by(m, resets_coding, "segment")(self.coding)
        m.submodules.rate_loop = reset_only_by(m, resets_rate_loop, "frame")(self.rate_loop)
        for_recovery = reset_only_by(m, resets_queues, "recovery")
        m.submodules.samples_queue, m.submodules.mask_queue = map(for_recovery, self.queues)
        return fails

    def _flag_upsets(self, m: Module, fails: Signal) -> None:
        """A damaged beat spoils its segment, and a lost place the rest of the frame."""
        segmenter, entry = self.segmenter, self.entry
        is_damaged = Signal()
        spoils_next = Signal()
        spoils_segment = Signal()
        spoils_frame = Signal()
        was_upset = Signal()
        m.d.sync += [
            is_damaged.eq(entry.o.valid & entry.o.ready & entry.is_damaged),
            spoils_next.eq(~segmenter.in_segment & (spoils_next | self.upset)),
            spoils_segment.eq(
                segmenter.in_segment & (spoils_segment | is_damaged | self.upset | spoils_next)
            ),
            spoils_frame.eq(segmenter.in_frame & (spoils_frame | segmenter.is_lost)),
        ]
        is_upset = spoils_frame | self.coding.is_upset
        m.d.comb += segmenter.is_upset.eq(spoils_segment | is_upset)
        m.d.sync += was_upset.eq(is_upset)
        m.d.sync += self.finds_upset.eq(
            fails | is_damaged | self.assembler.spoils_packet | (is_upset & ~was_upset)
        )
