"""The whole compressor, as one kernel."""

from hw_flow.ccsds123 import ImageParams
from hw_flow.gateware.compressor.header import Header
from hw_flow.gateware.compressor.hybrid import HybridCoder
from hw_flow.gateware.compressor.limits import ErrorLimits, PeriodicLimits
from hw_flow.gateware.compressor.packer import Code
from hw_flow.gateware.compressor.predictor import Predictor
from hw_flow.gateware.compressor.quantizer import Quantizer
from hw_flow.gateware.compressor.sample_adaptive import SampleAdaptiveCoder
from hw_flow.gateware.compressor.sequencer import MOST_LINES, Sequencer, Step
from hw_flow.gateware.compressor.skew import Skew
from hw_flow.gateware.compressor.wide_packer import WidePacker
from hw_flow.gateware.protection.image_guard import DEVIATION
from hw_flow.hls import (
    BIT,
    Beat,
    Int,
    Interval,
    Kernel,
    Lanes,
    Probe,
    Register,
    join,
    select,
    within,
)


class CompressorKernel(Kernel):
    """Samples in, in BIP order, and each image out as one packet: a finished stream.

    A beat holds `lanes` neighbouring bands of one pixel, and a pixel's last beat may be padded.
    The controls `lines` and the error limits are read with an image's first beat, and periodic
    limits with the first beat of each period. `spacing` is that of `Skew`.
    """

    name = "ccsds123_compressor"
    lanes: Lanes

    def __init__(self, params: ImageParams, lanes: int = 1, spacing: int | None = None) -> None:
        self.input = Interval.of_bits(params.dynamic_range, signed=params.signed)
        self.wired_probes = [DEVIATION.format(lane) for lane in range(lanes) if params.limit_kinds]
        deviation_bits = params.dynamic_range if self.wired_probes else 0
        self.header = Header(params)
        self.skew = Skew(params, spacing=spacing, lanes=lanes, result_bits=deviation_bits)
        self.lanes, latency = self.skew.lanes, self.skew.latency
        self.quantizer = Quantizer(params, self.input, self.lanes)
        self.predictor = Predictor(params, self.quantizer, self.skew.spacing)
        kind = HybridCoder if params.entropy_coder == "hybrid" else SampleAdaptiveCoder
        self.coder = coder = kind(params, lanes=self.lanes)
        self.packer = WidePacker(
            coder.longest_code,
            params.output_word_size,
            lanes,
            sample_bits=params.dynamic_range,
            value_bits=max(coder.longest_value, 8),
            serial_coder=coder.serial_coder() if isinstance(coder, HybridCoder) else None,
        )
        self.follower = self.packer.follower
        self.header_bytes = len(self.header.constants)
        self.sequencer = Sequencer(params, self.header_bytes, latency, coder.tail_steps, self.lanes)
        if params.error_update_period_exponent is None:
            self.limits = ErrorLimits(params, self.lanes)
        else:
            sets = self.skew.limit_sets
            self.limits = PeriodicLimits(params, self.lanes, sets, latency, coder.lag)
        self.controls = {"lines": Interval(1, MOST_LINES), **self.limits.controls}
        self.peeking, self.coasting = self.sequencer.header_phase, self.sequencer.run_out_phase
        if self.limits.update_steps:
            self.controls_change = True
            self.peeking = self.header_or_pause = Register(BIT, reset=1)

    @property
    def extra_steps(self) -> int:
        """The steps that an image takes beside its beats, and any updates of its limits."""
        return self.header_bytes + self.skew.latency + self.coder.tail_steps + 1

    def step(self, samples: list[Int], **controls: Int) -> Beat:
        step = self.sequencer.advance(controls["lines"])
        header_byte = self.header.byte(step.header_step, controls)
        step, update = self.limits.advance(step, controls)
        mapped = [self.map_lane(samples[lane], step) for lane in self.lanes]
        indices = [index for index, _ in mapped]
        first, *others = self.coder.codes(indices, step.slot)
        if isinstance(self.limits, PeriodicLimits):
            self.pause(self.limits)

        # The coder writes nothing during the header, nor beside a limit.
        length = within(first.length | update.length, Interval(0, self.coder.longest_code))
        body = first._replace(value=first.value | update.value, length=length)
        value = body.value | select(step.in_header, header_byte, 0)
        first = body._replace(value=value, length=select(step.in_header, 8, body.length))
        beat = self.packer.pack([first, *others], step.opens, step.closes)
        probes = _probes(step, indices, [body, *others])
        for name, (_, deviation) in zip(self.wired_probes, mapped, strict=False):
            probes[name] = Probe(deviation, step.slot.is_sample)
        return beat._replace(probes=probes)

    def map_lane(self, sample: Int, step: Step) -> tuple[Int, Int]:
        """Take a sample, and give the mapped index and deviation of that `skew.latency` before."""
        sample, position = self.skew.spread(sample, step)
        limits = self.limits.of_sample(position)
        quantized = self.predictor.quantize_sample(sample, position, limits)
        if not self.wired_probes:
            return self.skew.gather(quantized.mapped_index), 0
        copy = self.limits.copy_of_sample(position)
        deviation = self.quantizer.deviation(sample, quantized, copy)
        if not self.skew.latency:
            return quantized.mapped_index, deviation
        bits = self.input.width
        both = self.skew.gather(join(deviation, quantized.mapped_index, bits))
        return both % (1 << bits), both >> bits

    def pause(self, limits: PeriodicLimits) -> None:
        """While limits are written, the next beat waits, and so does all that is under way."""
        self.header_or_pause.next = self.sequencer.header_phase.next | limits.pausing.next
        for part in (self.sequencer, self.skew, self.predictor, self.coder.accumulators):
            part.hold(limits.pauses)


def _probes(step: Step, indices: list[Int], codes: list[Code]) -> dict[str, Probe]:
    """For each lane, its mapped indices, and what it writes in each step after the header."""
    in_body = step.in_header == 0
    probes = {"is_sample": Probe(step.slot.is_sample, in_body)}
    for lane, (index, code) in enumerate(zip(indices, codes, strict=True)):
        probes[f"index_{lane}"] = Probe(index, step.slot.is_sample)
        probes[f"length_{lane}"] = Probe(code.length, in_body)
        probes[f"owed_{lane}"] = Probe(code.owed, in_body)
        if code.token:
            probes[f"has_token_{lane}"] = Probe(code.token.acts, in_body)
    return probes
