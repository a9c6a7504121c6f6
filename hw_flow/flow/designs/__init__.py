"""Designs: what hardware to build, from a shipped name or a user's TOML file."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from hw_flow import __version__
from hw_flow.ccsds123 import Params
from hw_flow.ccsds123.rules import require_length
from hw_flow.downlink.metadata import SensorDescription
from hw_flow.downlink.settings import DownlinkSettings, model_hash
from hw_flow.errors import InputError, near_name
from hw_flow.networks.catalogue import find_model
from hw_flow.scenes.bands import SENTINEL2_BANDS
from hw_flow.scenes.scene import COUNT_SCALE
from hw_flow.settings import Settings
from hw_flow.targets import REFERENCE_PART

SMALLEST_FRAME = 16
MOST_WIDTH = 65536
MOST_LINE_OFFSET = 4095

_OF_NAMED_BANDS = {"bands", "scale", "offset"}
_PAYLOAD_REGISTERS = ("rate", "max_error", "cloud_error", "discard_cloud")
_SHIPPED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


class Screen(Settings):
    model: str = "default"
    backend: Literal["hw-flow", "finn"] = "hw-flow"
    clocks_per_pixel: Annotated[int, Field(ge=1, le=4096)] = 4
    lines: Annotated[int, Field(ge=SMALLEST_FRAME, le=65536)] = 256
    weights: Literal["built-in", "loadable"] = "built-in"
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5  # a payload's, after a reset
    fifo_depths: dict[str, Annotated[int, Field(ge=4, le=1 << 24)]] = Field(default_factory=dict)
    # Unless they are given, the network may take all that the design leaves idle on its part.
    max_dsp: Annotated[int, Field(ge=0)] | None = None
    max_table_blocks: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _suits_its_backend(self) -> Self:
        if self.backend == "finn" and (self.weights == "loadable" or self.fifo_depths):
            raise ValueError('the backend "finn" takes neither loadable weights nor fifo_depths')
        return self


class Sensor(Settings):
    """The instrument. A payload's registers start with its scaling and its line offsets.

    Reflectance is `sample * scale + offset`.
    """

    bands: tuple[str, ...] = SENTINEL2_BANDS
    scale: FiniteFloat | tuple[FiniteFloat, ...] = COUNT_SCALE
    offset: FiniteFloat | tuple[FiniteFloat, ...] = 0.0
    order: Literal["bip", "bil"] = "bip"
    lines_per_second: Annotated[FiniteFloat, Field(gt=0)] | None = None
    # By how many lines each band sees the same ground later.
    line_offsets: tuple[Annotated[int, Field(ge=0, le=MOST_LINE_OFFSET)], ...] | None = None

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each band's scale, and each band's offset."""
        scale, offset = (
            values if isinstance(values, tuple) else (values,) * len(self.bands)
            for values in (self.scale, self.offset)
        )
        return scale, offset

    @model_validator(mode="after")
    def _one_value_for_each_band(self) -> Self:
        for name, values in (("scale", self.scale), ("offset", self.offset)):
            if isinstance(values, tuple):
                require_length(name, values, len(self.bands), "band")
        return self


class Memory(Settings):
    """The external memory behind a payload's AXI4 port."""

    raw_delay: bool = False  # whether the samples wait there for the screen
    base: Annotated[int, Field(ge=0, multiple_of=4096)] = 0  # its first address, after a reset
    data_bits: Literal[32, 64, 128, 256] = 64
    megabytes_per_second: Annotated[FiniteFloat, Field(gt=0)] = 800  # of reads and writes together
    latency_clocks: Annotated[int, Field(ge=1, le=100_000)] = 100


class Design(Settings):
    """A compressor, a screen, or a payload, which has a compressor and a downlink."""

    format_version: Literal[1] = 1
    width: Annotated[int, Field(ge=1, le=MOST_WIDTH)]
    clock_mhz: Annotated[float, Field(ge=1, le=500)] = 100
    part: str = REFERENCE_PART.short_name  # a shipped part, or a TOML file
    protection: Literal["detect", "correct"] = "detect"  # against upsets
    samples_per_clock: Annotated[int, Field(ge=1, le=64)] = 1  # a compressor's lanes
    compressor: Params | None = None
    screen: Screen | None = None
    downlink: DownlinkSettings | None = None  # a payload has this table, and no other design does
    sensor: Sensor | None = None
    memory: Memory | None = None  # only with `sensor.line_offsets` or `memory.raw_delay`

    @model_validator(mode="before")
    @classmethod
    def _complete_the_tables(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        compressor, screen, tables = given.get("compressor"), given.get("screen"), {}
        if compressor is not None and (screen is not None or given.get("downlink") is not None):
            tables = {table: given.get(table) or {} for table in ("downlink", "sensor")}
        if isinstance(screen, dict) and isinstance(compressor, dict):
            tables["screen"] = {"clocks_per_pixel": compressor.get("nz", 1)} | screen
        sensor = (given | tables).get("sensor")
        if screen is None and isinstance(sensor, dict) and not sensor.keys() & _OF_NAMED_BANDS:
            tables["sensor"] = sensor | {"bands": ()}  # only a screen needs names
        is_staggered = isinstance(sensor, dict | Sensor) and dict(sensor).get("line_offsets")
        if is_staggered and given.get("memory") is None:
            tables["memory"] = {}
        return given | tables

    @model_validator(mode="before")
    @classmethod
    def _sets_no_registers(cls, given: Any) -> Any:
        tables = [given, *given.values()] if isinstance(given, dict) else []
        for name in _PAYLOAD_REGISTERS:
            if any(isinstance(table, dict) and name in table for table in tables):
                raise ValueError(
                    f"{name} is set at run time, and is no key of a design; give "
                    f"--{name.replace('_', '-')} to verify or compress"
                )
        return given

    @field_validator("compressor")
    @classmethod
    def _fix_form_of_limits(cls, params: Params | None) -> Params | None:
        """Hardware changes only the values of its limits, so nothing else may follow from them."""
        if params is None or not params.limit_kinds:
            return params
        names = ["fidelity"]
        for kind in params.limit_kinds:
            names += [f"{kind}_error_bit_depth", f"{kind}_error_band_dependent"]
        return params.replace(**{name: getattr(params, name) for name in names})

    @model_validator(mode="after")
    def _is_one_core(self) -> Self:
        if self.compressor is None and self.screen is None:
            raise ValueError("a design needs either a [compressor] or a [screen] table, or both")
        if self.downlink and not self.compressor:
            raise ValueError("[downlink] needs a [compressor]")
        if self.downlink and self.compressor and self.compressor.limit_kinds:
            raise ValueError(
                "a payload's error limits are registers, so its [compressor] states none; give "
                "--max-error and --cloud-error to verify or compress"
            )
        if self.samples_per_clock > 1 and (self.screen or self.downlink):
            raise ValueError("samples_per_clock is for a bare compressor, and 1 in other designs")
        if self.screen and not self.downlink and self.screen.threshold != 0.5:
            raise ValueError("screen.threshold is a payload's: a screen alone gives scores")
        if self.downlink and self.screen and self.screen.backend == "finn":
            raise ValueError(
                'a payload cannot use the backend "finn": FINN\'s frames have one height, and a '
                "payload's do not"
            )
        if self.compressor and self.compressor.nx not in (None, self.width):
            raise ValueError(f"compressor.nx is {self.compressor.nx}, but width is {self.width}")
        if self.screen and self.width < SMALLEST_FRAME:
            raise ValueError(f"a screen is at least {SMALLEST_FRAME} wide, not {self.width}")
        return self

    @model_validator(mode="after")
    def _suits_its_sensor(self) -> Self:
        if (sensor := self.sensor) is None:
            return self
        if self.compressor is None:
            if dict(sensor) != dict(Sensor(lines_per_second=sensor.lines_per_second)):
                raise ValueError("a screen alone takes codes, so of [sensor] only lines_per_second")
            return self
        bands = self.compressor.nz
        if (sensor.bands or self.screen) and bands != len(sensor.bands):
            raise ValueError(
                f"compressor.nz is {bands}, but sensor.bands names {len(sensor.bands)} bands"
            )
        if sensor.line_offsets is not None:
            if not self.downlink:
                raise ValueError("sensor.line_offsets are registers, which only a payload has")
            require_length("sensor.line_offsets", sensor.line_offsets, bands or 0, "band")
        return self

    @model_validator(mode="after")
    def _uses_its_memory(self) -> Self:
        if self.memory is None:
            return self
        if self.memory.raw_delay and not (self.downlink and self.screen):
            raise ValueError("only a payload with a [screen] has a raw delay")
        if not (self.memory.raw_delay or (self.sensor and self.sensor.line_offsets)):
            raise ValueError("[memory] is used only by sensor.line_offsets and memory.raw_delay")
        return self

    @property
    def sensor_description(self) -> SensorDescription | None:
        """What a payload's packets say of their bands. Only a screen assumes a scaling."""
        if not (self.sensor and self.sensor.bands):
            return None
        described = SensorDescription.of(self.sensor.bands, *self.sensor.scaling)
        is_known = bool(self.screen or self.sensor.model_fields_set & {"scale", "offset"})
        return described.model_copy(update={"scaling_known": is_known})

    @property
    def build_id(self) -> int:
        """32 bits that tell builds apart, whatever their clock, part and model's path."""
        text = self.model_dump_json(exclude={"clock_mhz": True, "part": True, "screen": {"model"}})
        if self.screen and self.screen.weights == "built-in":
            text += str(model_hash(find_model(self.screen.model)))
        return int.from_bytes(hashlib.sha256(f"{__version__} {text}".encode()).digest()[:4])

    def with_model(self, model: str | Path) -> "Design":
        if self.screen is None:
            raise InputError("only a design with a [screen] takes a model")
        return self.model_copy(
            update={"screen": self.screen.model_copy(update={"model": str(model)})}
        )


DesignSource = Design | str | Path


def load_design(source: DesignSource) -> Design:
    """A shipped design, or else the file at that path."""
    if isinstance(source, Design):
        return source
    path = _SHIPPED.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"a design must be a TOML file or one of {', '.join(_SHIPPED)}, not {str(source)!r}"
            + near_name(source, _SHIPPED)
        )
    design = Design.from_file(path)
    # Paths start at the design's folder, so that the files can move together.
    if Path(design.part).suffix:
        design = design.model_copy(update={"part": str(path.parent / design.part)})
    if design.screen and Path(design.screen.model).suffix:
        return design.with_model(path.parent / design.screen.model)
    return design
