"""A model as the payload runs it: on codes from a fixed-point gain and offset."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hw_flow.ccsds123.rules import require
from hw_flow.flow.models import CompiledModel, compile_model
from hw_flow.gateware.payload.formats import GAIN, OFFSET
from hw_flow.scenes import InputEncoding, Scene
from hw_flow.scenes.encoding import MAX_CODE

_CODES = np.arange(1, MAX_CODE + 1)
_NEARBY_GAINS = np.arange(-512, 513)
_OFFSET_SHIFT = GAIN.fraction_bits - OFFSET.fraction_bits


@dataclass(frozen=True)
class Calibration:
    """The registers of one input: its code is `sample * gain + offset`, floored and clipped."""

    gain: int
    offset: int
    exact: bool  # whether every possible sample gets the very code of `InputEncoding`

    def codes(self, samples: np.ndarray) -> np.ndarray:
        scaled = samples.astype(np.int64) * self.gain + (self.offset << _OFFSET_SHIFT)
        return (scaled >> GAIN.fraction_bits).clip(0, MAX_CODE)


@functools.cache
def calibrate(encoding: InputEncoding, z: int, scale: float, offset: float) -> Calibration:
    """For input `z` of a network, where reflectance is `sample * scale + offset`."""
    slope, band = MAX_CODE * scale / encoding.full_scale[z], encoding.bands[z]
    rule = f"the payload's gain must be above 0 and below {GAIN.limit - 1} codes a count"
    rule += f", but {band} needs {slope:g}; check sensor.scale, which is reflectance per count"
    require(2**-GAIN.fraction_bits <= slope < GAIN.limit - 1, rule)
    # Rounding the two would put some ties on the wrong side. So find where each code starts, and
    # take the line that passes those steps with the most room.
    below, first = np.full(MAX_CODE, -(1 << 40)), np.full(MAX_CODE, 1 << 40)
    while (first - below > 1).any():
        middle = (below + first) // 2
        reached = encoding.quantize(middle * scale + offset, z) >= _CODES
        below, first = np.where(reached, below, middle), np.where(reached, middle, first)
    intercept = 1 - slope * first[0]
    rule = f"the payload's offset is within {OFFSET.limit - GAIN.limit} codes"
    require(abs(intercept) < OFFSET.limit - GAIN.limit, f"{rule}, but {band} needs {intercept:.0f}")
    gains = (round(slope * 2**GAIN.fraction_bits) + _NEARBY_GAINS).clip(1)[:, None]
    steps = _CODES << GAIN.fraction_bits
    least, most = (steps - gains * first).max(axis=1), (steps - 1 - gains * below).min(axis=1)
    best = np.argmax(most - least)
    chosen = int(least[best] + most[best] + (1 << _OFFSET_SHIFT)) >> (_OFFSET_SHIFT + 1)
    exact = least[best] <= chosen << _OFFSET_SHIFT <= most[best]
    return Calibration(int(gains[best, 0]), chosen, bool(exact))


class FixedPointEncoding(InputEncoding):
    own: InputEncoding  # the model's

    def calibrations(self, scene: Scene) -> list[tuple[int, Calibration]]:
        """For each input, its band in the scene and its registers."""
        bands = map(scene.band_index, self.bands)
        return [
            (band, calibrate(self.own, z, scene.scale[band], scene.offset[band]))
            for z, band in enumerate(bands)
        ]

    def codes(self, scene: Scene) -> np.ndarray:
        codes = self.own.codes(scene)
        for plane, (band, calibration) in zip(codes, self.calibrations(scene), strict=True):
            if not calibration.exact:
                plane[scene.valid] = calibration.codes(scene.cube[band][scene.valid])
        return codes


def payload_model(model: str | Path) -> CompiledModel:
    """Its mask is the payload's for any scaling, and `screen`'s wherever the fit is exact."""
    compiled = compile_model(model)
    own = compiled.description.input
    encoding = FixedPointEncoding(bands=own.bands, full_scale=own.full_scale, own=own)
    return replace(
        compiled, description=compiled.description.model_copy(update={"input": encoding})
    )
