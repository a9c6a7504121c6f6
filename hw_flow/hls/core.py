# amaranth: UnusedElaboratable=no
"""A kernel built for a clock: its schedule, its RTL and its C++."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from types import MappingProxyType

import numpy as np

from hw_flow.eda import verilator, yosys
from hw_flow.eda.beats import pack, unpack
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.errors import InputError
from hw_flow.hls import vitis
from hw_flow.hls.chain import Chain
from hw_flow.hls.estimation import estimate
from hw_flow.hls.graph import Int, interval_of
from hw_flow.hls.intervals import Interval
from hw_flow.hls.kernel import Control, Kernel
from hw_flow.hls.lowering import lower
from hw_flow.hls.pipeline import Pipeline
from hw_flow.hls.runs import Run
from hw_flow.hls.scheduling import Schedule, schedule
from hw_flow.hls.tracing import trace
from hw_flow.outputs import new_folder
from hw_flow.streams import AxiStreamTop
from hw_flow.targets import REFERENCE_FAMILY, VIVADO_PART, Family, Part, Resources

_NO_CONTROLS: Mapping[str, Control] = MappingProxyType({})
_PATIENCE = 1000  # clocks; far longer than any run of random stalls
_SIMULATED = Interval.of_bits(64, signed=True)
_BEATS_WORTH_OPTIMISING = 50_000  # for fewer, g++ takes longer than it saves


class Core:
    """`simulate` and `simulate_cpp` take what `Kernel.run` takes, and give the same beats."""

    statuses: tuple[str, ...] = ()  # plain outputs of the block, recorded with each TLAST

    def __init__(self, kernel: Kernel, clock_mhz: float, family: Family = REFERENCE_FAMILY) -> None:
        self.kernel, self.clock_mhz, self.family = kernel, clock_mhz, family
        self.graph = trace(kernel)
        self.follower = Core(kernel.follower, clock_mhz, family) if kernel.follower else None
        self.output_graph = self.follower.graph if self.follower else self.graph
        self.probes = self.graph.probes | self.output_graph.probes

    @cached_property
    def schedule(self) -> Schedule:
        checks = not self.family.corrects
        found = schedule(lower(self.graph, checks_tables=checks), self.clock_mhz, self.family)
        if checks and found.interval > 1 and found.critical_loop:
            tables = {state.name for state in found.graph.states if state.contents}
            if slow := tables.intersection(found.critical_loop.states):
                return schedule(lower(self.graph, copied=slow), self.clock_mhz, self.family)
        return found

    def block(self) -> Pipeline | Chain:
        if self.follower:
            return Chain(self.schedule, self.follower.schedule)
        return Pipeline(self.schedule)

    @cached_property
    def rtl(self) -> Rtl:
        """The block as Verilog, behind AXI4-Stream ports."""
        return yosys.to_rtl(AxiStreamTop(self.block()), self.kernel.name, family=self.family)

    def estimate(self) -> dict[str, Resources]:
        """The resources of each class of the kernel's parts, and of the ports."""
        return estimate(self.schedule, self.follower.schedule if self.follower else None)

    def simulate(
        self,
        beats: np.ndarray,
        controls: Mapping[str, Control] = _NO_CONTROLS,
        *,
        stalls: Stalls = NO_STALLS,
        rtl: Rtl | None = None,
        reset_after: int = 0,
        extra_steps: int = 0,
    ) -> Run:
        """Run the Verilog in Verilator, until it falls silent or has given too much.

        `rtl` puts other Verilog in its place. After `reset_after` beats comes a reset, and only
        what follows it is returned. `extra_steps` is the most steps that take no beat.
        """
        self._check(beats, controls)
        graph, probed = self.output_graph, self.probes
        run = verilator.simulate(
            rtl or self.rtl,
            pack(beats, self.kernel.input.width),
            (len(beats) + extra_steps) * max(graph.words, 1),
            controls=controls,
            probes=list(probed),
            sidebands=["tkeep", "tlast"] * graph.gives_packets,
            statuses=self.statuses,
            reset_after=reset_after,
            stalls=stalls,
            patience=_PATIENCE + (extra_steps + self.schedule.stages) * self.schedule.interval,
        )
        probes = {name: _numbers(run.probes[name], probed[name][0]) for name in probed}
        if not graph.gives_packets:
            return Run(_numbers(run.output, graph.outputs["data"]), [], probes, run.cycles)
        size = graph.output_bits["keep"]
        kept = np.unpackbits(run.sidebands["tkeep"], axis=1, count=size, bitorder="little") == 1
        is_last = run.sidebands["tlast"][:, 0] == 1
        ends = kept.sum(axis=1).cumsum()[is_last].tolist()
        at_ends = {name: unpack(run.sidebands[name], 32)[is_last, 0] for name in self.statuses}
        statuses = {name: values.tolist() for name, values in at_ends.items()}
        return Run(run.output[:, :size][kept], ends, probes, run.cycles, statuses)

    def simulate_cpp(
        self, beats: np.ndarray, controls: Mapping[str, Control] = _NO_CONTROLS
    ) -> Run:
        """Run the Vitis project's C++, compiled by g++."""
        stimulus, optimised = self._stimulus(beats, controls), len(beats) > _BEATS_WORTH_OPTIMISING
        testbench = vitis.compile_testbench(self._project_files("", VIVADO_PART), optimised)
        return vitis.simulate(
            testbench, stimulus, self.probes, packets=self.output_graph.gives_packets
        )

    def write_vitis_project(
        self,
        folder: Path,
        description: str,
        beats: np.ndarray,
        controls: Mapping[str, Control],
        expected: Sequence[int],
        part: Part = VIVADO_PART,
    ) -> None:
        """Write the project. Its test bench expects these beats or, of a packet, these bytes."""
        files = self._project_files(description, part)
        files["stimulus.txt"] = vitis.number_lines(self._stimulus(beats, controls))
        ending = [vitis.PACKET_END] * self.output_graph.gives_packets
        files["expected.txt"] = vitis.number_lines([*expected, *ending])
        with new_folder(folder, force=True) as scratch:
            for name, text in files.items():
                (scratch / name).write_text(text, encoding="utf-8")

    def _project_files(self, description: str, part: Part) -> dict[str, str]:
        cores = [self, self.follower] if self.follower else [self]
        kernels = [(core.kernel, core.schedule.interval) for core in cores]
        return vitis.project_files(kernels, self.clock_mhz, description, part)

    def _stimulus(self, beats: np.ndarray, controls: Mapping[str, Control]) -> list[int]:
        self._check(beats, controls)
        in_order = {name: controls[name] for name in self.kernel.controls}
        changes = verilator.control_changes(in_order, len(beats))
        numbers = []
        for burst, values in zip(np.split(beats, changes[1:, 0]), changes[:, 1:], strict=True):
            numbers += [len(burst), *values.tolist(), *burst.ravel().tolist()]
        return numbers

    def _check(self, beats: np.ndarray, controls: Mapping[str, Control]) -> None:
        kernel = self.kernel
        if not len(beats):
            raise InputError(f"{kernel.name} needs at least one beat to simulate")
        if (lanes := self.graph.input_lanes) * len(beats) != np.size(beats):
            raise InputError(f"a beat has {lanes} lanes, but the beats' shape is {np.shape(beats)}")
        if controls.keys() != kernel.controls.keys():
            raise InputError(f"the controls are {list(kernel.controls)}, not {list(controls)}")
        given: list[tuple[str, Interval, Control]] = [("a beat", kernel.input, beats)]
        given += [(name, kernel.controls[name], value) for name, value in controls.items()]
        for name, bounds, values in given:
            for value in (int(np.min(values)), int(np.max(values))):
                if value not in bounds:
                    raise InputError(f"{name} must be within {bounds}, not {value}")
        result = interval_of(self.graph.outputs["data"])
        if not (self.output_graph.gives_packets or _SIMULATED.holds(result)):
            raise InputError(f"a simulated output must fit 64 signed bits, but it spans {result}")


def _numbers(beats: np.ndarray, value: Int) -> np.ndarray:
    bounds = interval_of(value)
    return unpack(beats, bounds.width, signed=bounds.signed)[:, 0].astype(np.int64)
