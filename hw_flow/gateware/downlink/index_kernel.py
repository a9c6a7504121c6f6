"""The first half of the compressor under a policy: from samples to mapped indices."""

from amaranth.lib import data

from hw_flow.ccsds123 import ImageParams
from hw_flow.ccsds123.classes import CLASSES
from hw_flow.downlink.rate_control import STEP_BITS
from hw_flow.downlink.segments import LEAST_RANGE_FOR_THREE_GUARDS, Coding, Segment
from hw_flow.downlink.settings import MOST_SEGMENT_LINES
from hw_flow.gateware.compressor.predictor import Predictor
from hw_flow.gateware.compressor.quantizer import Quantizer
from hw_flow.gateware.compressor.sequencer import Position, Sequencer
from hw_flow.gateware.compressor.skew import Skew
from hw_flow.gateware.downlink.fields import packed, unpacked
from hw_flow.gateware.downlink.guards import GuardedZones, NodataZones, Zones
from hw_flow.gateware.downlink.header import DESCRIBED, SegmentHeader, ceiling_ports
from hw_flow.gateware.downlink.held import ChangeCheck, HeldControls, parity_of
from hw_flow.gateware.downlink.limits import error_rank, limit_of
from hw_flow.gateware.downlink.predictors import LoopPredictor
from hw_flow.gateware.downlink.quantizers import LoopQuantizer, prequantize
from hw_flow.hls import (
    BIT,
    Beat,
    Delay,
    Int,
    Interval,
    Kernel,
    Probe,
    Register,
    join,
    maximum,
    pick,
    select,
    wrap,
)

_SPACING = 15  # steps from a band to the next, which is more than the way through the quantizer
_HELD_OF_DESCRIPTOR = "rate", "discard_cloud", "nodata"


def sample_beat(bits: int) -> data.StructLayout:
    """A sample, its pixel's class, its line's step, and whether it ends the segment."""
    return data.StructLayout({"sample": bits, "cloudy": 1, "step": STEP_BITS, "ends": 1})


class IndexKernel(Kernel):
    """Gives a beat for each byte of the header, one for each sample, and an empty one that closes.

    A sample's beat has its mapped index as `value`. Under `standard` it also has the limit that the
    image must state for its line and band. `params` are those of the image's header. The controls
    are read with the first sample.

    The probe `deviation` is each sample XOR what the ground will make of it. A beat `is_upset` if
    its sample's error exceeds the ceiling, or if a setting has changed within the kernel. The
    probe `descriptor_parity` is what the parity of the header's descriptor should be.
    """

    name = "downlink_indices"
    wired_probes = "deviation", "descriptor_parity"

    def __init__(
        self, params: ImageParams, blank: Segment, error_bits: int, *, west_last: bool = False
    ) -> None:
        self.params, self.coding, bits = params, blank.descriptor.coding, params.dynamic_range
        self.samples = Interval.of_bits(bits, signed=params.signed)
        self.input = Interval.of_bits(sample_beat(bits).size)
        self.is_prequantized = blank.descriptor.is_prequantized
        stated_bits = error_bits * (self.coding == Coding.STANDARD)
        self.tag = data.StructLayout({"cloudy": 1, "limit": error_bits, "slack": stated_bits})
        passed_on = {"cloudy": 1, "limit": stated_bits}
        self.result = data.StructLayout(
            {"value": bits, **passed_on, "deviation": bits, "error_rank": error_bits + 1}
        )
        flags = dict.fromkeys(["is_sample", "in_header", "closes", "is_upset"], 1)
        self.output = data.StructLayout({"value": max(bits, 8), **passed_on, **flags})
        lossy = params if self.is_prequantized else _with_limits(params, error_bits)
        self.skew = Skew(lossy, self.tag.size, _SPACING, result_bits=self.result.size - bits)
        if self.is_prequantized:
            self.predictor = Predictor(params, Quantizer(params, self.samples), self.skew.spacing)
        else:
            self.quantizer = LoopQuantizer(lossy, self.samples)
            options = {"repeats": self.coding == Coding.IN_LOOP_REPEATS, "west_last": west_last}
            self.predictor = LoopPredictor(lossy, self.quantizer, self.skew.spacing, **options)
        self.header = SegmentHeader(params, blank, error_bits)
        self.header_bytes = len(self.header.constants)
        self.sequencer = Sequencer(params, self.header_bytes, self.skew.latency, 0)
        self.peeking, self.coasting = self.sequencer.header_phase, self.sequencer.run_out_phase
        self.error_bits, self.ceiling_ports = error_bits, ceiling_ports(params.nz)
        ceilings = {
            port: Interval.of_bits(error_bits) for row in self.ceiling_ports for port in row
        }
        self.controls = {
            "lines": Interval(1, MOST_SEGMENT_LINES),
            **{port: Interval.of_bits(width) for port, (_, _, width) in DESCRIBED.items()},
            **ceilings,
            "nodata": Interval.of_bits(bits),
        }
        held = *_HELD_OF_DESCRIPTOR, *ceilings
        self.held = HeldControls({name: self.controls[name] for name in held})
        self.held_check, self.header_check = ChangeCheck(), ChangeCheck()
        self.was_upset = Register(BIT)
        if not self.skew.latency:
            self.earlier_ceilings = Delay(Interval.of_bits(CLASSES * error_bits), params.nz)
        self.blank_parity = int.from_bytes(blank.descriptor.pack()).bit_count() % 2

    @property
    def extra_steps(self) -> int:
        """The steps that a segment takes beside one for each sample."""
        return self.header_bytes + self.skew.latency + 1

    def step(self, beat: Int, **controls: Int) -> Beat:
        given = unpacked(sample_beat(self.params.dynamic_range), beat)
        step = self.sequencer.advance(controls["lines"], cut=given.ends)
        held = self.held.load(step.opens, controls)
        # The skew delays whole pixels, so the sample that leaves has the band of that which enters.
        ceilings = [
            pick(step.slot.band, [held[name] for name in row]) for row in self.ceiling_ports
        ]
        tag = self.tagged(given.cloudy, ceilings, given.step, held["rate"] != 0)
        step = step._replace(position=step.position._replace(cloudy=tag))
        sample, position = self.skew.spread(self.as_sample(given.sample), step)
        result = self.map_sample(
            sample, position, self.as_sample(held["nodata"]), held["discard_cloud"]
        )
        leaving, is_sample = unpacked(self.result, self.skew.gather(result)), step.slot.is_sample

        checked = self.checked_ceilings(ceilings, step.slot.first_pixel)
        exceeds = is_sample & (leaving.error_rank > 2 * pick(leaving.cloudy, checked))
        described = parity_of(controls[name] for name in DESCRIBED if name not in held)
        only_in_header = described ^ parity_of([controls["lines"]])
        held_described = parity_of(held[name] for name in _HELD_OF_DESCRIPTOR)
        of_ceilings = parity_of(held[name] for row in self.ceiling_ports for name in row)
        has_changed = self.held_check.has_changed(held_described ^ of_ceilings, step.opens == 0)
        has_changed |= self.header_check.has_changed(only_in_header, step.in_header)
        header_byte = self.header.byte(step.header_step, controls | held)
        output = packed(
            self.output,
            value=select(step.in_header, header_byte, leaving.value),
            cloudy=leaving.cloudy,
            limit=leaving.limit,
            is_sample=is_sample,
            in_header=step.in_header,
            closes=step.closes,
            is_upset=exceeds | has_changed | self.was_upset.value,
        )
        is_valid, keep = (
            step.in_header | is_sample | step.closes,
            (1 << -(-self.output.size // 8)) - 1,
        )
        self.was_upset.next = has_changed | self.was_upset.value  # some steps give no beat
        descriptor_parity = described ^ held_described ^ self.blank_parity
        probes = {
            "deviation": Probe(leaving.deviation, is_sample),
            "descriptor_parity": Probe(descriptor_parity, step.in_header),
        }
        return Beat(output, is_valid, keep, step.closes, probes)

    def checked_ceilings(self, ceilings: list[Int], first_pixel: Int) -> list[Int]:
        """From another step than those that the leaving sample had, so no upset can widen both.

        A skew sees to that. Without one, they are those of the pixel before.
        """
        clear, cloudy = ceilings
        if not self.skew.latency:
            both = join(cloudy, clear, self.error_bits)
            both = select(first_pixel, both, self.earlier_ceilings.shift(both))
            clear, cloudy = both % (1 << self.error_bits), both >> self.error_bits
        # Under `standard`, cloud never has a lower limit.
        return [clear, maximum(clear, cloudy) if self.coding == Coding.STANDARD else cloudy]

    def as_sample(self, bits: Int) -> Int:
        return wrap(bits, self.params.dynamic_range) if self.params.signed else bits

    def tagged(self, cloudy: Int, ceilings: list[Int], step: Int, has_rate: Int) -> Int:
        """The standard knows no classes, so there cloud gets the clear limit and some slack."""

        def limit(own: Int) -> Int:
            return limit_of(pick(own, ceilings), own, step, has_rate, self.error_bits)

        if self.coding != Coding.STANDARD:
            return packed(self.tag, cloudy=cloudy, limit=limit(cloudy), slack=0)
        slack = select(cloudy, maximum(limit(1) - limit(0), 0), 0)
        return packed(self.tag, cloudy=cloudy, limit=limit(0), slack=slack)

    def zones(self, nodata: Int) -> Zones:
        if self.coding == Coding.STANDARD:
            return Zones(self.samples)
        has_room = self.params.dynamic_range >= LEAST_RANGE_FOR_THREE_GUARDS
        return (GuardedZones if has_room else NodataZones)(self.samples, nodata)

    def map_sample(self, sample: Int, at: Position, nodata: Int, discard_cloud: Int) -> Int:
        tag = unpacked(self.tag, at.cloudy)
        is_discarded = 0 if self.is_prequantized else tag.cloudy & discard_cloud
        if self.is_prequantized:
            number, decoded = prequantize(sample, tag.limit, self.zones(nodata))
            index = self.predictor.map_sample(number, at, {})
        else:
            is_lossy = (at.first_line & at.first_column) == 0
            limits = {
                "absolute": select(is_lossy, tag.limit, 0),
                "slack": select(is_lossy, tag.slack, 0),
                "discards": is_lossy & is_discarded,
            }
            limits["skips"] = 0 if self.coding == Coding.STANDARD else limits["discards"]
            self.quantizer.zones = self.zones(nodata)
            index = self.predictor.map_sample(sample, at, limits)
            decoded = self.quantizer.decoded
        return packed(
            self.result,
            value=index,
            cloudy=tag.cloudy,
            limit=tag.limit,
            deviation=sample ^ select(is_discarded, nodata, decoded),
            error_rank=select(is_discarded, 0, error_rank(decoded - sample, self.error_bits)),
        )


def _with_limits(params: ImageParams, error_bits: int) -> ImageParams:
    """Parameters by which the predictor knows that it has a quantizer in its loop."""
    if params.fidelity != "lossless":
        return params
    return params.replace(absolute_error_limit=0, absolute_error_bit_depth=error_bits)
