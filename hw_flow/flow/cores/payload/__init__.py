# amaranth: UnusedElaboratable=no
"""A design's whole payload."""

import math
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from hw_flow.ccsds123.rules import require, require_range
from hw_flow.dataflow.integer_graph import compiler_key
from hw_flow.dataflow.plan import Timing
from hw_flow.downlink import Acquisition
from hw_flow.eda.cache import cached, sources
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.eda.yosys import to_rtl
from hw_flow.flow.cores.comparison import Comparison
from hw_flow.flow.cores.interface import Core
from hw_flow.flow.cores.network import network_remarks
from hw_flow.flow.cores.payload import scenes
from hw_flow.flow.cores.payload.finder import Finder
from hw_flow.flow.cores.payload.judge import judge_packets
from hw_flow.flow.cores.payload.upsets import outcome_of_packets
from hw_flow.flow.cores.trial import NO_LIMITS, Limit, Trial, repeat_or_crop
from hw_flow.flow.cores.upsets import Outcome
from hw_flow.flow.designs import Design, Memory
from hw_flow.gateware import Downlink
from hw_flow.gateware.front_end.bus import ADDRESS_BITS, PAGE_BITS, MemoryBus
from hw_flow.gateware.payload import description
from hw_flow.gateware.payload.bench import Bench, simulated_payload
from hw_flow.gateware.payload.blueprint import Blueprint
from hw_flow.gateware.payload.driver import Received
from hw_flow.gateware.payload.formats import Swath
from hw_flow.gateware.payload.front_half import FrontHalf
from hw_flow.gateware.payload.register_block import register_cost
from hw_flow.gateware.payload.register_map import RegisterMap, write_c_header
from hw_flow.gateware.payload.screening import CLOCKS_PER_VERDICT, Network
from hw_flow.gateware.payload.top import PayloadTop
from hw_flow.gateware.payload.weight_loader import as_words
from hw_flow.hls.scheduling import Schedule
from hw_flow.progress import log
from hw_flow.reports.rows import MemoryUse
from hw_flow.scenes import Scene
from hw_flow.scenes.alignment import aligned, aligned_mask
from hw_flow.scenes.scene import has_data
from hw_flow.targets import Cost, Part, Resources

EXERCISING_CLOUD_ERROR = 15

_LEAST_PATIENCE = 2000  # clocks


class PayloadCore(Core):
    kind, top = "a payload", "payload"
    limit_names = ("max_error", "cloud_error", "rate", "discard_cloud")

    def __init__(self, design: Design, part: Part) -> None:
        super().__init__(design, part)
        assert design.compressor and design.downlink and design.sensor  # noqa: PT018
        self.settings, self.sensor = design.downlink, design.sensor
        self.params = design.compressor.replace(nx=design.width)
        self.downlink = Downlink(
            self.params, self.settings, design.clock_mhz, self.family, design.sensor_description
        )
        image = self.downlink.built_for
        self.bands = image.nz
        self.swath = Swath(
            image.nx, image.nz, image.dynamic_range, image.signed, self.settings.segment_lines
        )
        self.finder = Finder(design, part, self._beside_network) if design.screen else None
        self.model = self.finder.model.name if self.finder else None
        self.model_hash = self.finder.model_hash if self.finder else 0
        self.blueprint = self._blueprint(self.finder.network if self.finder else None)
        if design.memory and (master := self._front.master):
            why = f"the design takes {master.size:,} bytes from there"
            require_range("memory.base", design.memory.base, 0, 2**ADDRESS_BITS - master.size, why)

    # The hardware

    @cached_property
    def systemrdl(self) -> str:
        model = self.finder.after_reset if self.finder else None
        page = self.design.memory.base >> PAGE_BITS if self.design.memory else 0
        resets = self.design.build_id, model, self.sensor.line_offsets or (), page
        return description.systemrdl(self.blueprint, self.downlink, *resets)

    @cached_property
    def registers(self) -> RegisterMap:
        return RegisterMap.from_systemrdl(self.systemrdl)

    @cached_property
    def model_load(self) -> list[tuple[str, int]]:
        """The writes, in order, that load this design's model into a payload of the same layout."""
        return self.finder.load(self.registers) if self.finder else []

    def rtl(self) -> Rtl:
        def build(folder: Path) -> None:
            log.info("Generating the payload's RTL")
            circuit = PayloadTop(self.blueprint, self.downlink.block(), self.registers)
            shutil.copyfile(
                to_rtl(circuit, self.top, family=self.family).verilog, folder / f"{self.top}.v"
            )

        packages = "ccsds123", "downlink", "hls", "gateware", "targets", "flow/cores/payload"
        design = self.design.model_dump_json(exclude={"part": True, "screen": {"model"}})
        key: list[str | Path] = [design, self.systemrdl, self.family.key]
        key.append(compiler_key() + sources(*packages))
        if self.finder:
            key += [self.finder.model.integer_graph, repr(self.finder.screen.hardware.options)]
        return Rtl(self.top, cached("payload-rtl", key, build) / f"{self.top}.v")

    @property
    def instructions(self) -> str:
        encoding = self.finder.encoding if self.finder else None
        return description.readme(self.blueprint, encoding, self.registers)

    def write_own_files(self, folder: Path) -> dict[str, str]:
        files = super().write_own_files(folder) | {
            f"{self.top}.h": "The registers, for C99",
            f"{self.top}.rdl": "The same in SystemRDL, from which PeakRDL makes IP-XACT and UVM",
        }
        (folder / f"{self.top}.rdl").write_text(self.systemrdl, encoding="utf-8")
        write_c_header(self.systemrdl, folder / f"{self.top}.h")
        if self.model_load:
            (folder / "model.bin").write_bytes(as_words(self.registers, self.model_load).tobytes())
            files["model.bin"] = (
                "The writes that load this model: little-endian addresses and words"
            )
        return files

    def _blueprint(self, network: Network | None) -> Blueprint:
        memory, offsets = self.design.memory or Memory(), self.sensor.line_offsets
        most_offset = max(offsets) if offsets else None
        bus = MemoryBus(memory.data_bits)
        return Blueprint(
            self.swath,
            network,
            self.sensor.order,
            most_offset,
            memory.raw_delay,
            bus,
            self.downlink.parts.longest_silence,
        )

    # Its figures

    def price_blocks(self) -> dict[str, Resources]:
        costs = {"registers": register_cost(self.registers), **self._front.costs}
        blocks = {name: cost.on(self.family) for name, cost in costs.items()}
        if self.finder:
            blocks["network"] = sum(self.finder.screen.price_blocks().values(), Resources())
        return blocks | {"downlink": self._downlink_resources}

    @property
    def schedule(self) -> Schedule:
        return self.downlink.schedule

    @property
    def pixels_per_clock(self) -> float:
        compressor = 1 / (self.bands * self.schedule.interval)
        if self.finder is None:
            return compressor
        return min(compressor, self.finder.screen.pixels_per_clock, 1 / CLOCKS_PER_VERDICT)

    @property
    def clocks_per_line(self) -> float:
        on_chip = max(super().clocks_per_line, self.downlink.clocks_per_line)
        return max(on_chip, self._memory_clocks_per_line)

    @property
    def latency_clocks(self) -> int:
        """Up to the coder. A packet then waits until it is full, or its segment ends."""
        offsets = self.sensor.line_offsets
        waits = max(offsets) + 1 if offsets else int(self.sensor.order == "bil")
        return (
            round((waits + (self.look_ahead_lines or 0)) * self.clocks_per_line)
            + self.schedule.stages
        )

    def memory_use(self, lines_per_second: float) -> MemoryUse | None:
        if not ((master := self._front.master) and (memory := self.design.memory)):
            return None
        megabytes = master.traffic.bytes_per_line * lines_per_second / 1e6
        return MemoryUse(math.ceil(master.size / 1000), megabytes, memory.megabytes_per_second)

    @property
    def timing(self) -> Timing | None:
        return self.finder.screen.timing if self.finder else None

    @property
    def look_ahead_lines(self) -> float | None:
        return self.finder.screen.look_ahead_lines if self.finder else None

    @property
    def remarks(self) -> list[str]:
        remarks, clocks = super().remarks, 1 / self.pixels_per_clock
        if self.schedule.interval > 1 and self.settings.policy != "prequantize":
            remarks.append('with downlink.policy = "prequantize" the compressor has shorter loops')
        if (in_memory := self._memory_clocks_per_line) == self.clocks_per_line:
            remarks.append(f"the external memory sets the rate: {in_memory:,.0f} clocks for a line")
        if self.finder is None:
            return remarks
        if self.schedule.interval == 1 and round(clocks, 3) > self.bands:
            is_network = self.pixels_per_clock == self.finder.screen.pixels_per_clock
            block = "the network" if is_network else "the threshold stage"
            remarks.append(f"{block} takes {clocks:.4g} clocks for a pixel of {self.bands} samples")
        return [*remarks, *network_remarks(self.finder.model)]

    @cached_property
    def _front(self) -> FrontHalf:
        return FrontHalf(self.blueprint)

    @property
    def _memory_clocks_per_line(self) -> float:
        if not ((master := self._front.master) and (memory := self.design.memory)):
            return 0
        speeds = self.design.clock_mhz, memory.megabytes_per_second, memory.latency_clocks
        return master.traffic.clocks_per_line(*speeds)

    def _beside_network(self, network: Network) -> Resources:
        own = sum(FrontHalf(self._blueprint(network)).costs.values(), Cost())
        return own.on(self.family) + self._downlink_resources

    @cached_property
    def _downlink_resources(self) -> Resources:
        return sum(self.downlink.estimate().values(), Resources())

    # Its comparison with the golden models

    def example(self, width: int = 256, lines: int = 256, seed: int = 0) -> Scene:
        return scenes.example(self.sensor, self.swath, width, lines, seed)

    def settings_for(
        self, scene: Scene, acquisition: Acquisition | None = None, threshold: float | None = None
    ) -> dict[str, int]:
        """The registers with which the packets are those of `compress --design` on this scene."""
        lines, scene, classes = scene.height, self._aligned(scene), scene.class_bands
        nodata = scenes.stated_nodata(scene, self.swath)
        acquisition = self._with_exact_bands(acquisition or Acquisition(), scene)
        controls = self.downlink.controls(acquisition, lines)  # it refuses what the core lacks
        names = "lines", "acquisition", "time_low", "time_high", "rate", "discard_cloud"
        settings = {name: controls[name] for name in names if name in self.registers}
        settings["nodata"] = nodata or 0
        for z, (clear, cloud) in enumerate(acquisition.limits(self.bands).T.tolist()):
            settings |= {f"band[{z}].limit.clear": clear, f"band[{z}].limit.cloud": cloud}
        if self.finder is None:
            require(threshold is None, "the design has no screen, so it takes no threshold")
            return settings
        for z, band in enumerate(scene.cube):
            is_empty = not has_data(band, scene.nodata).any()
            settings[f"band[{z}].empty"] = int(is_empty or z in classes)
        settings["nodata_stated"] = int(nodata is not None)
        return settings | self.finder.settings_for(scene, threshold)

    def trial(self, scene: Scene, lines: int, limits: Mapping[str, Limit] = NO_LIMITS) -> Trial:
        return self.masked_trial(scene, None, lines, limits)

    def masked_trial(
        self, scene: Scene, mask: np.ndarray | None, lines: int, limits: Mapping[str, Limit]
    ) -> Trial:
        finder, note = self.finder, None
        if finder:
            require(mask is None, "the design has a screen, so it takes no --mask")
            finder.require_reflectance(scene)  # a crop may be too small to judge by
        scene = scenes.fitted(scene, self.sensor, self.swath, lines)
        if mask is not None:
            mask = repeat_or_crop(mask[None], (1, lines, self.swath.width))[0]
        elif finder is None:
            mask, note = scenes.bright_pixels(scene.cube), "its brightest third is marked as cloud"
        if self.sensor.bands and not np.allclose((scene.scale, scene.offset), self.sensor.scaling):
            note = "; ".join(filter(None, [note, "its packets state the design's scaling instead"]))
        beats, marks = scenes.frame_beats(scene.cube, self.blueprint, mask)
        limits = self._exercising(limits)
        nodata = scenes.stated_nodata(scene, self.swath) or 0
        facts = {"model_hash": self.model_hash, "nodata": nodata}
        acquisition = self._with_exact_bands(Acquisition.from_dict({**limits, **facts}), scene)
        steps = [{name: value} for name, value in self.model_load]
        steps.append(self.settings_for(scene, acquisition))
        sent, offsets = self._aligned(scene), self.sensor.line_offsets or (0,)
        cloudy = finder.mask(sent) if finder else aligned_mask(np.asarray(mask), offsets)
        packets = self.downlink.sender().packets(sent.cube, cloudy, acquisition)
        ends = np.cumsum([len(packet) for packet in packets]).tolist()
        expected = Received(np.frombuffer(b"".join(packets), np.uint8), ends)

        def judge(seen: Received) -> list[Comparison]:
            in_file = [finder.compare_with_file(sent)] if finder else []
            return [*in_file, *judge_packets(expected, sent.cube, cloudy, acquisition, seen)]

        return Trial(scene.cube, steps, beats, marks, expected, judge, limits, note, sent.cube)

    @contextmanager
    def bench(self, stalls: Stalls = NO_STALLS, rtl: Rtl | None = None) -> Iterator[Bench]:
        """The payload in Verilator, for a `with` block. With stalls, its memory is erratic too."""
        # The longest silence is a watchdog's wait, and then a segment that hardly makes a bit.
        wait = 2 * self.finder.network.patience if self.finder else 0
        wait += 2 * self.blueprint.longest_silence
        lines = 4 + self.swath.segment_lines * bool(self.sensor.line_offsets)
        patience = wait + round(lines * self.clocks_per_line) + _LEAST_PATIENCE
        idle = self.registers["status.idle"]
        with simulated_payload(rtl or self.rtl(), self.blueprint, idle, patience, stalls) as bench:
            if memory := self.design.memory:
                spread = memory.latency_clocks * bool(stalls.stall_percent)
                latency = range(memory.latency_clocks - spread, memory.latency_clocks + spread + 1)
                bench.set_memory(latency, stalls.stall_percent)
            yield bench

    def simulate_ports(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        with self.bench(stalls, rtl) as bench:
            return trial.run(bench, self.registers)

    def simulate(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        log.info("Simulating the payload on %d samples", len(trial.beats))
        return self.simulate_ports(trial, rtl, stalls)

    def outcome(self, frames: Sequence[Trial], seen: Received) -> Outcome:
        return outcome_of_packets(frames, seen.data.tobytes())

    def _aligned(self, scene: Scene) -> Scene:
        if not self.sensor.line_offsets:
            return scene
        return aligned(
            scene, self.sensor.line_offsets, scenes.stated_nodata(scene, self.swath) or 0
        )

    def _with_exact_bands(self, acquisition: Acquisition, scene: Scene) -> Acquisition:
        highest = self.settings.highest_limit(self.swath.sample_bits)
        return acquisition.with_exact_bands(scene.class_bands, self.bands, highest)

    def _exercising(self, limits: Mapping[str, Limit]) -> dict[str, Limit]:
        if "rate" in limits:  # the controller sets the limits
            return dict(limits)
        max_error, most = limits.get("max_error", 0), (1 << self.settings.error_bits) - 1
        cloud_error = max(min(EXERCISING_CLOUD_ERROR, most), int(np.max(max_error)))
        return {"max_error": max_error, "cloud_error": cloud_error, **limits}
