# amaranth: UnusedElaboratable=no
"""The kernels and sizes of one downlink core, with what they cost in clocks and resources."""

import math
from collections.abc import Iterable

import numpy as np

from hw_flow.ccsds123.classes import CLASSES
from hw_flow.ccsds123.rules import require_range
from hw_flow.downlink import Acquisition, Sender
from hw_flow.downlink.packets import WORD
from hw_flow.downlink.rate_control import LAG
from hw_flow.gateware.compressor.core import MOST_HEADER_BYTES
from hw_flow.gateware.downlink.code_kernel import CodeKernel
from hw_flow.gateware.downlink.index_kernel import IndexKernel
from hw_flow.gateware.downlink.mask_kernel import MaskKernel
from hw_flow.gateware.downlink.rate_kernel import RateKernel
from hw_flow.gateware.downlink.segmenter import FRAME_CONTROLS, LEAST_DRAIN_CLOCKS
from hw_flow.gateware.downlink.units import DATA_WORDS, UNIT_WORD, WORD_BITS, UnitQueue
from hw_flow.gateware.protection.checksum import SampleChecksum
from hw_flow.hls import Core, Kernel, Schedule
from hw_flow.hls.storage import beats_on_their_way, plan_queue
from hw_flow.streams.queues import QueueShape
from hw_flow.targets import Family, Resources, costs

# The core shares its part with a network, which lengthens its wires.
_CLOCK_MARGIN = 1.2
_FROM_SEGMENTER = "frame_lines", "first_line"
_PORT_CLOCKS = 7  # of the queues and registers round the two kernels
_OPENING_CLOCKS = 8  # of the segmenter's phases

# As synthesised, with their small buffers. They hardly depend on the parameters.
_SEGMENTER = costs.logic(620, 440, 520)
_RATE_LOOP = costs.logic(90, 70, 100)
_ASSEMBLER = costs.logic(955, 695, 410)


class Parts:
    """What a `DownlinkBlock` is built from, to give the packets of `sender`."""

    def __init__(self, sender: Sender, clock_mhz: float, family: Family) -> None:
        params, settings = sender.params, sender.settings
        self.clock_mhz, self.family, self.segment_lines = clock_mhz, family, settings.segment_lines
        shape = (params.nz or 0, 1, params.nx or 0)
        self.image = image = sender.image_for(shape, np.dtype(np.int32), iter([]))
        blank = sender.blank(image, Acquisition(), np.zeros((CLASSES, image.nz), int))
        descriptor, coded = blank.descriptor, sender.coded_image(image)
        most_lines = descriptor.geometry.most_segment_lines
        require_range("segment_lines", settings.segment_lines, 1, most_lines, "at this width")

        choices = [
            IndexKernel(coded, blank, settings.error_bits, west_last=west_last)
            for west_last in ([False] if descriptor.is_prequantized else [False, True])
        ]
        require_range("a segment's header bytes", choices[0].header_bytes, 1, MOST_HEADER_BYTES)
        self.indices = self._at_full_rate(choices)
        self.index_kernel = next(each for each in choices if each is self.indices.kernel)
        self.code_kernel = CodeKernel(coded, descriptor, self.index_kernel.output)
        self.codes = self._at_full_rate([self.code_kernel])
        self.mask = self._at_full_rate([mask_kernel := MaskKernel(image.nx)])
        line_bits = 1 + max(
            each.meter.bits.interval.width for each in (self.code_kernel, mask_kernel)
        )
        rate_kernel = RateKernel(sender.costs(image), line_bits, settings.error_bits)
        self.controller = Core(rate_kernel, _CLOCK_MARGIN * clock_mhz, family)

        # A line's last bits come only once later samples have pushed them through the kernels.
        waiting_steps = self.index_kernel.skew.latency + self.code_kernel.coder.lag
        self.least_columns = math.ceil(waiting_steps / (image.nz * (LAG - 1)))
        self.takes_rate = image.nx >= self.least_columns
        self.takes_discard = not descriptor.is_prequantized
        self.opening_words = len(blank.opening()) // WORD * descriptor.is_in_loop
        # The mask is sent after the samples, so a whole segment's must fit, whatever it holds.
        mask_words = math.ceil(MaskKernel.most_bits(self.segment_lines, image.nx) / WORD_BITS)
        self.queue_depths = DATA_WORDS + 20, mask_words
        self.control_bits = FRAME_CONTROLS | {
            name: bounds.width
            for name, bounds in self.index_kernel.controls.items()
            if name not in (*FRAME_CONTROLS, *_FROM_SEGMENTER)
        }

    def _at_full_rate(self, choices: Iterable[Kernel]) -> Core:
        """The first that takes a step a clock with the margin, or else the last with less."""
        for kernel in choices:
            core = Core(kernel, _CLOCK_MARGIN * self.clock_mhz, self.family)
            if core.schedule.interval == 1:
                return core
        return Core(kernel, max(core.schedule.full_rate_mhz, self.clock_mhz), self.family)

    @property
    def backlog_words(self) -> int:
        """The words that may have to wait for the trimmer, if the coder's queue is too short."""
        image, schedule = self.image, self.codes.schedule
        first_pixel_bytes = math.ceil(image.nz * image.dynamic_range / 8)
        waiting = self.index_kernel.header_bytes + first_pixel_bytes - WORD * self.opening_words
        beats = plan_queue(schedule)[0] - beats_on_their_way(schedule) - 4
        fits = waiting + WORD <= beats * self.code_kernel.packer.bytes
        return 0 if fits or not self.opening_words else math.ceil(waiting / WORD)

    @property
    def slowest(self) -> Schedule:
        return max(self.indices.schedule, self.codes.schedule, key=lambda each: each.interval)

    @property
    def line_clocks(self) -> int:
        """A short line also waits for the rate controller, if there is a rate."""
        indices, codes, image = self.indices.schedule, self.codes.schedule, self.image
        return max(
            image.nx * image.nz * indices.interval,
            self.code_kernel.steps_a_line * codes.interval,
            image.nx * self.mask.schedule.interval,
        )

    @property
    def pause_clocks(self) -> int:
        """Between two segments, while one runs out and the header of the next is written."""
        indices, codes, interval = self.indices.schedule, self.codes.schedule, self.slowest.interval
        steps = self.index_kernel.skew.latency + self.code_kernel.coder.tail_steps + 1
        draining = steps * interval + indices.stages + codes.stages + _PORT_CLOCKS
        if self.backlog_words:
            draining += QueueShape(UNIT_WORD.size, self.backlog_words).latency
        opening = self.index_kernel.header_bytes * interval + _OPENING_CLOCKS
        return max(draining, LEAST_DRAIN_CLOCKS) + opening

    @property
    def longest_silence(self) -> int:
        """More clocks than the core ever spends with both of its ports at rest, and work to do."""
        return 2 * (self.pause_clocks + (DATA_WORDS + self.image.nz) * self.slowest.interval)

    def estimate(self) -> dict[str, Resources]:
        queues = sum((UnitQueue.cost(depth) for depth in self.queue_depths), _ASSEMBLER)
        if self.backlog_words:
            queues += QueueShape(UNIT_WORD.size, self.backlog_words).cost
        ceilings = CLASSES * self.index_kernel.error_bits * costs.gate(self.image.nz)

        def total(core: Core) -> Resources:
            return sum(core.estimate().values(), Resources())

        return {
            "Segmenter": _SEGMENTER.on(self.family),
            "IndexKernel": total(self.indices),
            "CodeKernel": total(self.codes),
            "MaskKernel": total(self.mask),
            "Checksum": (2 * SampleChecksum(self.image.dynamic_range, 1).cost).on(self.family),
            "RateLoop": total(self.controller) + (_RATE_LOOP + ceilings).on(self.family),
            "PacketAssembler": queues.on(self.family),
        }
