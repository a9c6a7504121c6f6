"""A segment: some lines of one grid, which decode without any other."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from hw_flow.ccsds123.chunks import MAX_LINE_SAMPLES
from hw_flow.ccsds123.classes import CLASSES, PixelClasses, unmarked
from hw_flow.ccsds123.rules import integer_range, require, require_range
from hw_flow.downlink.packets import FORMAT_VERSION
from hw_flow.downlink.rate_control import limits_at
from hw_flow.downlink.settings import HIGHEST_PEAK, MOST_SEGMENT_LINES

MOST_SEGMENT_SAMPLES = 1 << 26
MOST_SENSOR_BYTES = (1 << 16) - 4

LIMIT_TYPE = np.dtype(">u2")
_COMPANDING = struct.Struct(">II")
_DESCRIPTORS = {1: struct.Struct(">BBBBHHIIIIQQI"), 2: struct.Struct(">BBBBHHIIIIQQIIHH")}
DESCRIPTOR_BYTES = _DESCRIPTORS[FORMAT_VERSION].size

HAS_MASK, DISCARDS = 1, 2  # a descriptor's flags

FILL = 0  # which sensors give where they have no data, whatever the no-data value is
LEAST_RANGE_FOR_THREE_GUARDS = 5


class Coding(IntEnum):
    PREQUANTIZE = 0
    PREQUANTIZE_ANSCOMBE = 1
    IN_LOOP = 2
    IN_LOOP_REPEATS = 3
    STANDARD = 4


class Companding(NamedTuple):
    """Bins of equal width in `sqrt(s + offset)`, which reach their full width at `peak`."""

    offset: int
    peak: int


class Geometry(NamedTuple):
    """What all segments of a grid agree on."""

    bands: int
    lines: int  # 0 if the sender did not know
    columns: int
    dynamic_range: int
    signed: bool

    @property
    def dtype(self) -> np.dtype:
        low, high = integer_range(self.dynamic_range, self.signed)
        return np.min_scalar_type(low or high)

    @property
    def most_segment_lines(self) -> int:
        return min(MOST_SEGMENT_LINES, MOST_SEGMENT_SAMPLES // (self.bands * self.columns))


class Descriptor(NamedTuple):
    """What a segment's samples start with."""

    coding: int
    flags: int
    dynamic_range: int
    signed: int
    grid: int
    grids: int
    bands: int
    columns: int
    lines: int
    first_line: int
    time: int
    model_hash: int
    nodata_bits: int  # the no-data value, modulo 2^dynamic_range
    saturation_bits: int = 0
    rate: int = 0  # as `Acquisition.rate_code`
    sensor_bytes: int = 0
    version: int = FORMAT_VERSION  # which the packets' labels hold

    def pack(self) -> bytes:
        return _DESCRIPTORS[FORMAT_VERSION].pack(*self[:-1])

    @classmethod
    def unpack(cls, data: bytes, version: int = FORMAT_VERSION) -> "Descriptor":
        layout = _DESCRIPTORS[version]
        require(len(data) >= layout.size, "a segment is too short for its descriptor")
        found = cls(*layout.unpack_from(data))._replace(version=version)
        require_range("a segment's flags", found.flags, 0, HAS_MASK | DISCARDS)
        require_range("a segment's coding", found.coding, 0, max(Coding))
        require_range("a segment's dynamic range", found.dynamic_range, 2, 32)
        require_range("a segment's grid", found.grid, 0, found.grids - 1)
        require_range("the samples in a line", found.bands * found.columns, 1, MAX_LINE_SAMPLES)
        return found

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.bands, self.lines, self.columns, self.dynamic_range, bool(self.signed))

    @property
    def is_in_loop(self) -> bool:
        return self.coding in (Coding.IN_LOOP, Coding.IN_LOOP_REPEATS)

    @property
    def is_prequantized(self) -> bool:
        return self.coding in (Coding.PREQUANTIZE, Coding.PREQUANTIZE_ANSCOMBE)

    @property
    def has_mask(self) -> bool:
        return bool(self.flags & HAS_MASK)

    @property
    def has_mask_unit(self) -> bool:
        return bool(self.has_mask or self.rate)

    @property
    def discards(self) -> bool:
        return bool(self.flags & DISCARDS)

    @property
    def nodata(self) -> int:
        return self._sample(self.nodata_bits)

    @property
    def saturation(self) -> int:
        return self._sample(self.saturation_bits)

    @property
    def guarded(self) -> tuple[int, ...]:
        """The values that loss neither changes nor makes, except under `standard`."""
        if self.version == 1 or self.dynamic_range < LEAST_RANGE_FOR_THREE_GUARDS:
            return (self.nodata,)
        return tuple(sorted({self.nodata, FILL, self.saturation}))

    def _sample(self, bits: int) -> int:
        low, _ = integer_range(self.dynamic_range, bool(self.signed))
        return low + (bits - low) % (1 << self.dynamic_range)


class Segment(NamedTuple):
    """The unit of a segment's samples, in its parts."""

    descriptor: Descriptor
    sensor: bytes  # a packed `SensorDescription`, or nothing
    limits: np.ndarray  # [class, band]; under a rate, their ceilings
    companding: Companding | None
    image: bytes  # of CCSDS 123, and marked if the coding is in-loop; none if all is discarded
    steps: np.ndarray | None = None  # under a rate, each line's, from the mask's unit

    def opening(self) -> bytes:
        """The whole unit, if every pixel is discarded."""
        return self.descriptor.pack() + self.sensor

    def pack(self) -> bytes:
        limits = self.limits.astype(LIMIT_TYPE).tobytes()
        companding = _COMPANDING.pack(*self.companding) if self.companding else b""
        return b"".join([self.opening(), limits, companding, self.image])

    @classmethod
    def unpack(cls, data: bytes, version: int = FORMAT_VERSION) -> "Segment":
        descriptor = Descriptor.unpack(data, version)
        count, sensor_start = CLASSES * descriptor.bands, _DESCRIPTORS[version].size
        limits_start = sensor_start + descriptor.sensor_bytes
        sensor = data[sensor_start:limits_start]
        if descriptor.discards and len(data) == limits_start:
            return cls(
                descriptor, sensor, np.zeros((CLASSES, descriptor.bands), np.int64), None, b""
            )
        is_companded = descriptor.coding == Coding.PREQUANTIZE_ANSCOMBE
        limits_end = limits_start + count * LIMIT_TYPE.itemsize
        start = limits_end + is_companded * _COMPANDING.size
        require(len(data) > start, "a segment is too short for its error limits")
        limits = np.frombuffer(data, LIMIT_TYPE, count, limits_start).reshape(CLASSES, -1)
        check_limits(limits, descriptor.dynamic_range)
        companding = None
        if is_companded:
            companding = Companding(*_COMPANDING.unpack_from(data, limits_end))
            require_range("a segment's Anscombe offset", companding.offset, 0, HIGHEST_PEAK)
            require_range("a segment's Anscombe peak", companding.peak, 1, HIGHEST_PEAK)
        return cls(descriptor, sensor, limits.astype(np.int64), companding, data[start:])

    def line_limits(self, lines: int) -> np.ndarray:
        """The limits that the first lines were coded with, as [line, class, band]."""
        if self.steps is None:
            return np.broadcast_to(self.limits, (lines, *self.limits.shape))
        steps, places = np.unique(self.steps[:lines], return_inverse=True)
        return np.array([limits_at(step, self.limits) for step in steps.tolist()])[places]

    def classes(self, cloudy: np.ndarray) -> PixelClasses:
        descriptor = self.descriptor
        limits = self.limits if self.steps is None else self.line_limits(len(cloudy))
        return PixelClasses(
            cloudy,
            limits,
            descriptor.guarded,
            repeats=descriptor.coding == Coding.IN_LOOP_REPEATS,
            discards=descriptor.discards,
            conforming=descriptor.coding == Coding.STANDARD,
        )

    def unmarked_image(self) -> bytes:
        return unmarked(self.image) if self.descriptor.is_in_loop else self.image


def check_limits(limits: np.ndarray, dynamic_range: int) -> None:
    most, why = (1 << (dynamic_range - 1)) - 1, f"dynamic_range is {dynamic_range}"
    require_range("an error limit", int(limits.max()), 0, most, why)
