"""From a sample and its prediction to a mapped index. Bracketed numbers are the standard's."""

from collections.abc import Mapping
from typing import NamedTuple

from hw_flow.ccsds123 import ImageParams
from hw_flow.hls import ONE_LANE, Int, Interval, Lanes, Part, clip, join, minimum, select, within


class Prediction(NamedTuple):
    high_resolution: Int
    double_resolution: Int


class Quantized(NamedTuple):
    mapped_index: Int
    representative: Int
    error_is_negative: Int
    bin_center: Int = 0  # what the sample decodes to, if that is not the sample itself
    predicted: Int = 0


def feeds_back(params: ImageParams) -> bool:
    """Whether later predictions start from something other than the samples themselves."""
    return params.fidelity != "lossless" or any(per_band(params.damping))


def per_band(setting: int | tuple[int, ...]) -> tuple[int, ...]:
    """A table for `pick`, which repeats a single value for every band."""
    return setting if isinstance(setting, tuple) else (setting,)


class Quantizer(Part):
    """Without error limits `max_error` is the constant 0, and most of this folds away."""

    def __init__(self, params: ImageParams, samples: Interval, lanes: Lanes = ONE_LANE) -> None:
        self.params, self.samples, self.lanes = params, samples, lanes

    def max_error(self, limits: Mapping[str, Int], predicted: Int) -> Int:
        if "relative" not in limits:
            return limits.get("absolute", 0)  # (42), (43)
        relative = (limits["relative"] * abs(predicted)) >> self.params.dynamic_range  # (44)
        return minimum(limits["absolute"], relative) if "absolute" in limits else relative  # (45)

    def quantize(
        self,
        sample: Int,
        prediction: Prediction,
        limits: Mapping[str, Int],
        band: Int,
        first_pixel: Int,
    ) -> Quantized:
        low, high = self.samples.low, self.samples.high
        double_predicted = prediction.double_resolution
        predicted, is_odd = double_predicted >> 1, double_predicted & 1  # (39)
        max_error = select(first_pixel, 0, self.max_error(limits, predicted))
        bin_width = join(max_error, 1, 1)  # 2m + 1
        lowest, highest = sample - max_error, sample + max_error
        is_below = sample < predicted
        distance = select(is_below, predicted - lowest, highest - predicted)  # |(40)| + m
        distance = within(distance, Interval(0, high - low + self.most_error()))
        magnitude = within(distance // bin_width, Interval(0, high - low))  # (41)
        # Only the remainder is in the loop: it says how far into its bin the sample lies.
        remainder = distance % bin_width
        unclipped = select(is_below, lowest + remainder, highest - remainder)
        bin_center = clip(unclipped, low, high)  # (48)
        error_is_negative = 2 * select(is_odd, lowest, highest) < double_predicted  # (49)

        representative = bin_center
        if any(per_band(self.params.damping) + per_band(self.params.offset)):
            shift = max_error * self.lanes.pick(band, per_band(self.params.offset))
            signed_shift = select(distance < bin_width, 0, select(is_below, -shift, shift))
            damped = self.damp(bin_center, signed_shift, prediction.high_resolution, band)
            representative = within(select(first_pixel, sample, damped), self.samples)

        in_lower_half = predicted < self.params.sample_mid
        to_nearest_end = select(in_lower_half, predicted - low, high - predicted)
        to_nearest_end = within(to_nearest_end, Interval(0, (high - low) // 2))
        room = (to_nearest_end + max_error) // bin_width  # (56)
        against_parity = (is_odd ^ is_below) & (magnitude != 0)
        interleaved = 2 * magnitude - against_parity
        mapped_index = select(magnitude > room, magnitude + room, interleaved)  # (55)
        mapped_index = within(mapped_index, Interval(0, high - low))
        return Quantized(mapped_index, representative, error_is_negative, bin_center, predicted)

    def deviation(self, sample: Int, quantized: Quantized, limits: Mapping[str, Int]) -> Int:
        """The sample XOR what it decodes to, spoiled if an upset has made that break the limits.

        These must be a copy of the limits, which shares no flip-flop with those of `quantize`.
        """
        error = sample - quantized.bin_center
        half_steps = select(error < 0, ~(2 * error), 2 * error)  # cheaper than its size
        breaks_limit = half_steps > 2 * self.max_error(limits, quantized.predicted)
        return (sample ^ quantized.bin_center ^ breaks_limit) % (1 << self.samples.width)

    def map_exact(self, sample: Int, double_predicted: Int) -> Int:
        """The mapped index where bins are one sample wide, from a subtraction and a comparison.

        Inverting all bits mirrors a value in the range. That turns each pair of cases into one.
        """
        low, ones = self.samples.low, self.samples.high - self.samples.low
        value, predicted = sample - low, (double_predicted >> 1) - low  # (39)
        is_odd, in_upper_half = double_predicted & 1, predicted > ones // 2

        def mirrored(number: Int, condition: Int) -> Int:
            return select(condition, number ^ ones, number)

        residual = mirrored(value, is_odd) - mirrored(predicted, is_odd)  # (40), negated if odd
        interleaved = mirrored(2 * residual & ones, residual < 0)
        from_nearest_end = mirrored(value, in_upper_half)
        room = mirrored(predicted, in_upper_half) & (ones >> 1)  # (56)
        return select(from_nearest_end > 2 * room, from_nearest_end, interleaved)  # (55)

    def most_error(self) -> int:
        depths = (
            getattr(self.params, f"{kind}_error_bit_depth") for kind in self.params.limit_kinds
        )
        return (1 << min(depths, default=0)) - 1

    def damp(self, bin_center: Int, signed_shift: Int, high_resolution: Int, band: Int) -> Int:
        """The sample representative: the bin's centre, moved toward the prediction."""
        omega, theta = self.params.weight_resolution, self.params.sample_representative_resolution
        dampings = per_band(self.params.damping)
        damping = self.lanes.pick(band, dampings)
        complement = self.lanes.pick(band, [(1 << theta) - each for each in dampings])
        shifted_center = (bin_center << theta) - signed_shift
        from_center = (complement * shifted_center) << (omega - theta + 2)
        from_prediction = damping * (high_resolution - (1 << (omega + 1)))
        double_representative = (from_center + from_prediction) >> (omega + theta + 1)  # (47)
        return (double_representative + 1) >> 1  # (46)
