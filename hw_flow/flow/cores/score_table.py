"""Where each head's scores lie in the hardware's output beat, and what they stand for."""

from pathlib import Path

import numpy as np

from hw_flow.dataflow.hardware import NetworkHardware
from hw_flow.networks.file_format import Description
from hw_flow.tables import write_csv


def score_scalings(hardware: NetworkHardware) -> list[tuple[float, float]]:
    """For each score, the scale and the bias that make it the model's own output."""
    logits = hardware.golden.logits(np.array([[[0, 1]]]))[:, 0].tolist()
    return [(one - zero, zero) for zero, one in logits]


def write_outputs(path: Path, description: Description, hardware: NetworkHardware) -> None:
    plan = hardware.plan
    outputs = zip(description.outputs, score_scalings(hardware), strict=True)
    rows = (
        (*names, lane * plan.score_bits, plan.score_bits, int(plan.score_signed), *scaling)
        for lane, (names, scaling) in enumerate(outputs)
    )
    write_csv(path, ("head", "class", "first_bit", "bits", "signed", "scale", "bias"), rows)
