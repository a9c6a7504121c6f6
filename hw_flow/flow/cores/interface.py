"""What every kind of core offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from hw_flow.dataflow.plan import Timing
from hw_flow.eda.netlists import BlackBox
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import Stalls
from hw_flow.eda.verilog.triplication import triplicated_bits
from hw_flow.errors import InputError
from hw_flow.flow.cores.trial import NO_LIMITS, Limit, Trial
from hw_flow.flow.cores.upsets import Outcome
from hw_flow.flow.designs import Design
from hw_flow.gateware.payload.driver import Received
from hw_flow.gateware.payload.register_map import RegisterMap
from hw_flow.hls.scheduling import Schedule
from hw_flow.networks.catalogue import find_model
from hw_flow.reports.rows import MemoryUse, Rate, Row
from hw_flow.scenes import Scene
from hw_flow.targets import Part, Resources, correction

_PATIENCE_LINES = 64


class Project(NamedTuple):
    """For a vendor's tool. Each function takes the project's folder."""

    write: Callable[[Path], None]
    run_if_installed: Callable[[Path], bool]


class Core(ABC):
    """One kind of design, with its RTL, its estimate, its comparison and its files.

    Every kind is verified in one way. `trial` gives the stimulus and its judge. A simulator or a
    board runs the stimulus, and the judge compares what came out with the golden models.
    """

    kind: ClassVar[str]  # in messages, such as "a screen"
    top: ClassVar[str]  # the name of its Verilog module
    limit_names: ClassVar[tuple[str, ...]] = ()  # the run-time limits that `trial` takes
    gives_stream: ClassVar[bool] = True  # of bytes that `decompress` reads
    short_lines: ClassVar[int] = 4  # of a test bench's frame, and of those that upsets strike

    bands: int  # the samples of a pixel
    model: str | None = None

    def __init__(self, design: Design, part: Part) -> None:
        self.design, self.part, self.family = design, part, part.family

    # The hardware

    @abstractmethod
    def rtl(self) -> Rtl: ...

    @cached_property
    def ports(self) -> BlackBox:
        return BlackBox.of(self.rtl())

    @cached_property
    def registers(self) -> RegisterMap:
        """Unless a core has registers of its own, a board gives it one for each control port."""
        return RegisterMap.of_controls(self.ports.inputs)

    @property
    @abstractmethod
    def instructions(self) -> str:
        """The part of its data sheet that says how to drive it, in Markdown."""

    def write_own_files(self, folder: Path) -> dict[str, str]:
        """Those in the IP folder of this kind alone. Returns what each one is."""
        if self.schedule is None:
            return {}
        text = f"{self.schedule}\nrate: {self.rate().in_words()}\n"
        (folder / "schedule.txt").write_text(text, encoding="utf-8")
        return {"schedule.txt": "The pipeline's stages, and the loop that limits its clock"}

    @property
    def portable_design(self) -> Design:
        """The design as it is built, with names in place of this machine's paths."""
        design = self.design.model_copy(update={"part": self.part.short_name})
        return design.with_model(find_model(design.screen.model).name) if design.screen else design

    @property
    def projects(self) -> Mapping[str, Project]:
        """By the name of the target."""
        return {}

    # Its figures

    @abstractmethod
    def price_blocks(self) -> dict[str, Resources]:
        """The resources of each block, from the family's prices."""

    def estimate(self) -> dict[str, Resources]:
        """Registers are triplicated as the Verilog is written, so only that can count them."""
        if not self.family.corrects:
            return self.price_blocks()
        voters = correction.voters(triplicated_bits(self.rtl().verilog.read_text()))
        return self.price_blocks() | {"voters": voters.on(self.family)}

    @property
    @abstractmethod
    def pixels_per_clock(self) -> float: ...

    @property
    @abstractmethod
    def latency_clocks(self) -> int:
        """By how much the output runs behind the input, without stalls."""

    @property
    def clocks_per_line(self) -> float:
        """On average, with any pauses that the core makes within a frame."""
        return self.design.width / self.pixels_per_clock

    @property
    def schedule(self) -> Schedule | None:
        """Of a core that comes from an HLS kernel."""
        return None

    @property
    def timing(self) -> Timing | None:
        """Of a network, for a frame of the design's own height."""
        return None

    @property
    def look_ahead_lines(self) -> float | None:
        return None

    @property
    def sensor_lines_per_second(self) -> float | None:
        return self.design.sensor.lines_per_second if self.design.sensor else None

    def memory_use(self, lines_per_second: float) -> MemoryUse | None:
        """Of a core with a port for external memory."""
        return None

    @property
    def finn_lut(self) -> int | None:
        """Stock FINN's estimate, if it can stand beside this core's own total."""
        return None

    @property
    def clock_limit(self) -> tuple[int, str] | None:
        """The most MHz that the family's delays allow, and what sets that."""
        return (self.schedule.limit_mhz, "the schedule") if self.schedule else None

    @property
    def clock_fault(self) -> str | None:
        """Why the core cannot run at the design's clock."""
        if self.clock_limit is None or self.design.clock_mhz <= self.clock_limit[0]:
            return None
        most_mhz, cause = self.clock_limit
        return (
            f"the clock is {self.design.clock_mhz:g} MHz, but on {self.family} {cause} allows at "
            f"most {most_mhz}"
        )

    @property
    def remarks(self) -> list[str]:
        """What its user would not expect of the design."""
        remarks = [fault for fault in (self.clock_fault, self.line_rate_fault()) if fault]
        if self.schedule and self.schedule.interval > 1:
            remarks.append(
                f"the compressor takes {self.schedule.interval} clocks for a sample; one sample a "
                f"clock needs more bands, or a clock of at most {self.schedule.full_rate_mhz} MHz"
            )
        return remarks

    def rate(self, routed_mhz: float | None = None) -> Rate:
        """At a clock that routing has met, or else at the design's, within its limit."""
        mhz, basis = self.design.clock_mhz, "scheduled" if self.schedule else "assumed"
        if routed_mhz:
            mhz, basis = routed_mhz, "routed"
        elif self.clock_limit:
            mhz = min(mhz, self.clock_limit[0])
        lines = mhz * 1e6 / self.clocks_per_line
        samples = round(lines * self.design.width * self.bands)
        return Rate(mhz, basis, self.pixels_per_clock, samples, lines)

    def line_rate_fault(self, routed_mhz: float | None = None) -> str | None:
        """Why the core cannot keep up with its sensor."""
        wanted, rate = self.sensor_lines_per_second, self.rate(routed_mhz)
        if wanted is None or wanted <= rate.lines_per_second:
            return None
        return (
            f"the design cannot keep up: sensor.lines_per_second is {wanted:,g}, and at "
            f"{rate.clock_mhz:g} MHz it takes at most {math.floor(rate.lines_per_second):,}"
        )

    def row(self, used: Resources, basis: str, routed_mhz: float | None = None) -> Row:
        rate, wanted = self.rate(routed_mhz), self.sensor_lines_per_second
        return Row(
            **asdict(rate),
            **asdict(used),
            model=self.model,
            basis=basis,
            look_ahead_lines=self.look_ahead_lines,
            finn_lut=self.finn_lut,
            remarks=self.remarks,
            sensor_lines_per_second=wanted,
            line_rate_margin=rate.lines_per_second / wanted - 1 if wanted else None,
            external_memory=self.memory_use(wanted or rate.lines_per_second),
        )

    def estimated_row(self) -> Row:
        return self.row(sum(self.estimate().values(), Resources()), "estimated")

    # Its comparison with the golden models

    @abstractmethod
    def example(self, width: int = 256, lines: int = 256, seed: int = 0) -> Scene:
        """The generated scene, as the design's sensor would see it."""

    @abstractmethod
    def trial(self, scene: Scene, lines: int, limits: Mapping[str, Limit] = NO_LIMITS) -> Trial:
        """The scene's first lines as one frame. A limit that is not given exercises the core."""

    def masked_trial(
        self, scene: Scene, mask: np.ndarray, lines: int, limits: Mapping[str, Limit]
    ) -> Trial:
        """The same, with a cloud mask of the scene's size that comes from outside."""
        raise InputError(f"{self.kind} takes no --mask")

    def simulate(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        """Run the core's Verilog, or an edited copy, and record any inner streams as well."""
        return self.simulate_ports(trial, rtl, stalls)

    def simulate_ports(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        """Run any Verilog that has the core's ports, such as a netlist."""
        return trial.run_on_stream_ports(rtl, self.ports.outputs, stalls, self.patience)

    @property
    def patience(self) -> int:
        """The clocks of silence after which a simulation awaits no more."""
        return round(_PATIENCE_LINES * self.clocks_per_line)

    @abstractmethod
    def outcome(self, frames: Sequence[Trial], seen: Received) -> Outcome:
        """What an upset has done to these frames, which followed each other."""

    @property
    def cpp_simulator(self) -> Callable[[Trial], Received] | None:
        """Of a core that also exists as HLS C++."""
        return None
