"""A design that is a network alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from hw_flow.dataflow.finn import vivado
from hw_flow.dataflow.finn.estimate import stock_finn_lut
from hw_flow.dataflow.hardware import NetworkHardware
from hw_flow.dataflow.loading import as_text, weight_writes
from hw_flow.dataflow.plan import Timing
from hw_flow.dataflow.timing import frame_timing, look_ahead_lines
from hw_flow.eda.beats import pack, unpack
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import Stalls
from hw_flow.flow.cores.comparison import Comparison, compare
from hw_flow.flow.cores.examples import example_with_bands
from hw_flow.flow.cores.instructions import instructions
from hw_flow.flow.cores.interface import Core, Project
from hw_flow.flow.cores.network import compare_with_file, network_hardware, network_remarks
from hw_flow.flow.cores.score_table import score_scalings, write_outputs
from hw_flow.flow.cores.trial import NO_LIMITS, Limit, Trial, repeat_or_crop
from hw_flow.flow.cores.upsets import Outcome
from hw_flow.flow.designs import SMALLEST_FRAME, Design
from hw_flow.flow.models import compile_network
from hw_flow.gateware.payload.driver import Received
from hw_flow.scenes import Scene, canonical_band
from hw_flow.scenes.bands import SENTINEL2_BANDS
from hw_flow.streams.axi import whole_bytes
from hw_flow.targets import VIVADO_PART, Part, Resources


class ScreenCore(Core):
    kind, top = "a screen", "screen"
    gives_stream = False
    short_lines = SMALLEST_FRAME

    def __init__(
        self,
        design: Design,
        part: Part,
        beside: Callable[[NetworkHardware], Resources] = lambda _: Resources(),
    ) -> None:
        """`beside` gives what the rest of a larger design takes of the part."""
        super().__init__(design, part)
        assert design.screen
        self.compiled = compile_network(design.screen.model)
        self.model, self.bands = self.compiled.name, self.compiled.golden.bands
        self.hardware = network_hardware(
            self.compiled.integer_graph, design.screen, design.width, part, beside
        )

    def rtl(self) -> Rtl:
        return self.hardware.rtl()

    @property
    def instructions(self) -> str:
        description = self.compiled.description
        return instructions(
            "screen",
            bands=self.bands,
            plan=self.hardware.plan,
            lines=self.hardware.geometry.height,
            inputs=self.ports.inputs,
            encoding=description.input if description else None,
            has_heads=bool(description and description.heads),
            is_classifier=self.compiled.golden.is_classifier,
            scalings=score_scalings(self.hardware),
        )

    def write_own_files(self, folder: Path) -> dict[str, str]:
        files = {}
        if self.hardware.options.loadable:
            (folder / "weights.hex").write_text(as_text(weight_writes(self.hardware.plan)))
            files["weights.hex"] = "The writes that load this model: an address and a word a line"
        if (description := self.compiled.description) and description.heads:
            write_outputs(folder / "outputs.csv", description, self.hardware)
            files["outputs.csv"] = (
                "Each score's class and bits. Its logit is `scale * score + bias`."
            )
        return files

    @property
    def projects(self) -> Mapping[str, Project]:
        part = self.part if self.family.has_vivado else VIVADO_PART
        write = partial(
            vivado.write_vivado_project, self.hardware, self.design.clock_mhz, part=part
        )
        return {"vivado": Project(write, vivado.run_if_installed)}

    def price_blocks(self) -> dict[str, Resources]:
        return self.hardware.plan.resources_by_layer(self.family)

    @property
    def pixels_per_clock(self) -> float:
        return self.hardware.plan.pixels_per_clock

    @property
    def timing(self) -> Timing | None:
        return frame_timing(self.hardware.plan, self.hardware.geometry.height)

    @property
    def latency_clocks(self) -> int:
        ahead = round(self.look_ahead_lines * self.clocks_per_line)
        return self.timing.latency if self.timing else ahead

    @property
    def look_ahead_lines(self) -> float:
        return look_ahead_lines(self.hardware.plan)

    @property
    def clock_limit(self) -> tuple[int, str] | None:
        if not any(block.bram_kbit for block in self.price_blocks().values()):
            return None
        delays = self.family.delays
        return int(1000 / (delays.flip_flop + delays.block_ram)), "block RAM"

    @property
    def finn_lut(self) -> int | None:
        if self.family.fabric.lut_inputs != VIVADO_PART.family.fabric.lut_inputs:
            return None
        return stock_finn_lut(self.hardware.integer_graph, self.hardware.padded_geometry)

    @property
    def remarks(self) -> list[str]:
        return [*super().remarks, *network_remarks(self.compiled)]

    def example(self, width: int = 256, lines: int = 256, seed: int = 0) -> Scene:
        description = self.compiled.description
        needed = map(canonical_band, description.input.bands if description else ())
        names = tuple(dict.fromkeys([*SENTINEL2_BANDS, *needed]))
        return example_with_bands(names, width, lines, seed)

    def trial(self, scene: Scene, lines: int, limits: Mapping[str, Limit] = NO_LIMITS) -> Trial:
        """As one frame, whatever the design's own height."""
        codes = self.compiled.stimulus(scene)
        codes = repeat_or_crop(codes, (len(codes), lines, self.design.width))
        golden, plan = self.hardware.expected(codes), self.hardware.plan
        *_, scores = golden.values()
        pixels, rows = (cube.reshape(len(cube), -1).T for cube in (codes, scores.astype(np.int64)))
        loading = [
            {"weight_address": address, "weight_data": word, "weight_write": level}
            for address, word in weight_writes(plan).tolist()
            for level in (1, 0)
        ]
        return Trial(
            codes,
            [*loading, {"lines": lines} | (loading[-1] if loading else {})],
            pack(pixels, 8),
            np.zeros(len(pixels), np.uint8),
            Received(pack(rows, plan.score_bits).ravel(), []),
            partial(self._judge, codes, golden),
            note=self.compiled.stimulus_note,
        )

    def simulate(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        """The scores are among the inner streams, as the last layer."""
        run = self.hardware.simulate([trial.cube], stalls, rtl)
        return Received(np.empty(0, np.uint8), [], run.cycles, run.layers)

    def outcome(self, frames: Sequence[Trial], seen: Received) -> Outcome:
        """Nothing marks a score as lost, so one that is missing counts as wrong."""
        size = len(frames[0].expected.data)
        parts = np.split(seen.data, size * np.arange(1, len(frames)))
        is_right = [
            np.array_equal(*each)
            for each in zip(parts, (f.expected.data for f in frames), strict=True)
        ]
        return Outcome.of(is_wrong=[not right for right in is_right], is_whole=is_right)

    def _judge(
        self, codes: np.ndarray, golden: dict[str, np.ndarray], seen: Received
    ) -> list[Comparison]:
        plan, layers = self.hardware.plan, seen.inner
        if not layers:
            beats = seen.data.reshape(-1, whole_bytes(plan.outputs * plan.score_bits) // 8)
            scores = unpack(beats, plan.score_bits, plan.outputs, signed=plan.score_signed)
            layers = {list(golden)[-1]: scores.ravel()}
        in_hardware = (compare(name, golden[name], layers[name], "channel") for name in layers)
        return [compare_with_file(self.compiled, codes), *in_hardware]
