"""A design that is a network alone, built by FINN."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hw_flow.dataflow.finn.hardware import FinnHardware
from hw_flow.eda.rtl import Rtl
from hw_flow.eda.verilator import Stalls
from hw_flow.flow.cores.screen import ScreenCore
from hw_flow.flow.cores.trial import NO_LIMITS, Limit, Trial
from hw_flow.flow.designs import Design
from hw_flow.gateware.payload.driver import Received
from hw_flow.scenes import Scene
from hw_flow.targets import Part, Resources


class FinnScreenCore(ScreenCore):
    """It has the same streams and scores, but no `lines` port: every frame has one height."""

    def __init__(self, design: Design, part: Part) -> None:
        super().__init__(design, part)
        self.finn = FinnHardware(self.hardware)

    def rtl(self) -> Rtl:
        return self.finn.rtl()

    def price_blocks(self) -> dict[str, Resources]:
        return self.finn.resources_by_operator()

    @property
    def pixels_per_clock(self) -> float:
        return self.finn.pixels_per_clock

    @property
    def timing(self) -> None:
        return None

    @property
    def look_ahead_lines(self) -> float:
        return round(self.finn.look_ahead_lines, 1)

    def trial(self, scene: Scene, lines: int, limits: Mapping[str, Limit] = NO_LIMITS) -> Trial:
        """As one frame of the design's own height, whatever is asked for."""
        height = self.hardware.geometry.height
        trial = super().trial(scene, height, limits)
        notes = [trial.note] if trial.note else []
        if lines != height:
            notes.append(f"FINN's frames are always {height} lines tall")
        return replace(trial, settings=[{}], note="; ".join(notes) or None)

    def simulate(self, trial: Trial, rtl: Rtl, stalls: Stalls) -> Received:
        run = self.finn.simulate([trial.cube], stalls, rtl)
        return Received(np.empty(0, np.uint8), [], run.cycles, run.layers)
