import numpy as np
import pytest

from hw_flow.ccsds123 import Params, encode
from hw_flow.eda.verilator import Stalls
from hw_flow.gateware import Compressor, Image

HYBRID = Params(nx=40, nz=30, dynamic_range=12, signed=False, entropy_coder="hybrid")


def noise(deviations):
    """An image in which each band has noise of its own strength."""
    spread = np.resize(deviations, HYBRID.nz)[:, None, None]
    cube = np.random.default_rng(0).normal(2000, spread, (HYBRID.nz, 12, HYBRID.nx))
    return Image(cube.round().astype(np.uint16))


@pytest.fixture(scope="module")
def compressor():
    return Compressor(HYBRID, 150, samples_per_clock=3)


@pytest.mark.parametrize("clock_mhz", [120, 150])
def test_the_low_entropy_codes_take_a_symbol_a_clock(clock_mhz):
    assert Compressor(HYBRID, clock_mhz).core.schedule.interval == 1


def test_lanes_take_high_entropy_at_full_rate_and_low_entropy_one_by_one(compressor):
    for image, per_clock in ((noise([20]), 3), (noise([0.3]), 1)):
        run = compressor.simulate([image])
        assert run.packets == [encode(image.cube, HYBRID)]
        assert image.cube.size / run.cycles == pytest.approx(per_clock, rel=0.05)


def test_every_bit_is_traced_to_its_sample_though_the_packer_finds_the_words(compressor):
    image = noise([0.1, 0.3, 0.6, 20, 1, 2, 0.2])
    wide = compressor.simulate([image], Stalls(20, 50))
    assert wide.packets == [encode(image.cube, HYBRID)]
    assert compressor.simulate_cpp([image]).packets == wide.packets
    narrow = Compressor(HYBRID, 150)
    run = narrow.simulate([image])
    bits = range(200, 8 * len(run.output) - 1200, 97)
    expected = [narrow.sample_at_bit(run, bit) for bit in bits]
    assert [compressor.sample_at_bit(wide, bit) for bit in bits] == expected
