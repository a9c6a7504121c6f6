"""How much of a compressor's Verilog runs while it gives the golden bytes."""

from dataclasses import replace

import numpy as np
import pytest

from hw_flow.ccsds123 import encode
from hw_flow.eda.verilator import NO_STALLS, Stalls
from hw_flow.flow.cores import make_core
from hw_flow.gateware import Image


def steep_images(compressor, lines):
    """Bands that are large multiples of each other drive the weights to their limits."""
    draw, params = np.random.default_rng(0), compressor.params
    for _ in range(3):
        gains = draw.choice([-81, -9, -1, 0, 1, 9, 81], (params.nz, 1, 1))
        yield Image((1 << 15) + gains * draw.integers(-400, 400, (lines, params.nx)))


def sparse_images(compressor, lines):
    """They reach each low-entropy code of the hybrid coder."""
    draw, shape = np.random.default_rng(0), (compressor.params.nz, lines, compressor.params.nx)
    return [Image(1000 + draw.poisson(mean, shape)) for mean in np.geomspace(1e-3, 30, 8)]


@pytest.mark.parametrize(
    "design", ["lossless", pytest.param("near-lossless", marks=pytest.mark.slow)]
)
def test_the_shipped_compressors_are_exact_with_95_percent_of_their_lines_run(
    design, varied_images, assert_covered, tmp_path
):
    core = make_core(design)
    compressor, rtl = core.compressor, replace(core.rtl(), coverage=tmp_path)
    for images, stalls in [
        (varied_images(compressor, 4), Stalls(20, 80)),
        ([*steep_images(compressor, 6), *sparse_images(compressor, 2)], NO_STALLS),
    ]:
        golden = [encode(image.cube, compressor.params_for(image)) for image in images]
        assert compressor.simulate(images, stalls, rtl).packets == golden
    assert_covered(rtl)
