from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from finn.analysis.fpgadataflow.exp_cycles_per_layer import exp_cycles_per_layer
from finn.transformation.fpgadataflow.prepare_ip import PrepareIP
from qonnx.custom_op.registry import getCustomOp

from hw_flow.dataflow.hardware import NetworkHardware
from hw_flow.dataflow.integer_graph import integer_graph
from hw_flow.dataflow.loading import weight_writes
from hw_flow.dataflow.plan import Geometry, Options
from hw_flow.dataflow.timing import frame_timing
from hw_flow.eda import beats
from hw_flow.eda.netlists import synthesised
from hw_flow.eda.verilator import Stalls, simulate
from hw_flow.eda.yosys import synthesise
from hw_flow.errors import HwFlowError, InputError
from hw_flow.targets import FAMILIES, REFERENCE_FAMILY, VIVADO_PART, Resources

FULL_RATE, USUAL, SLOW = Geometry(40, 20, 1), Geometry(37, 19, 4), Geometry(16, 16, 200)
STALLS = [Stalls(), Stalls(60, 0), Stalls(20, 85)]


def wrong_layers(hardware, frames, stalls=STALLS[0], rtl=None):
    run = hardware.simulate(frames, stalls, rtl)
    golden = [hardware.expected(frame) for frame in frames]
    assert list(run.layers) == list(golden[0])
    return [
        layer
        for layer, seen in run.layers.items()
        if not np.array_equal(
            seen, np.concatenate([np.moveaxis(frame[layer], 0, -1).ravel() for frame in golden])
        )
    ]


def frames_for(geometry, noise):
    frames = [noise(3, lines, geometry.width) for lines in (20, 20, 16, 1, 7, 33)]
    frames[1][:], frames[2][:] = 255, 77  # saturated, then constant up to the borders
    return frames


@pytest.mark.parametrize("geometry", [FULL_RATE, USUAL, SLOW], ids=["full", "usual", "slow"])
@pytest.mark.parametrize("graph", ["awkward_graph", "residual_graph"])
class TestEachRate:
    @pytest.fixture
    def hardware(self, request, graph, geometry):
        return NetworkHardware(request.getfixturevalue(graph), geometry)

    def test_frames_of_any_height_back_to_back_are_exact_in_every_layer(self, hardware, noise):
        for stalls in STALLS:
            assert wrong_layers(hardware, frames_for(hardware.geometry, noise), stalls) == []

    def test_it_sustains_the_rate_and_takes_the_estimated_clocks(self, hardware, noise):
        geometry, plan = hardware.geometry, hardware.plan
        cycles = [hardware.simulate([noise(3, n, geometry.width)]).cycles for n in (64, 128)]
        pace = (cycles[1] - cycles[0]) / (64 * plan.padded_width)
        assert pace == plan.clocks_per_padded_pixel <= geometry.clocks_per_pixel
        assert frame_timing(plan, 128).cycles == pytest.approx(cycles[1], rel=0.02)


def test_with_no_line_count_a_frame_has_the_designs_height(awkward_graph, noise):
    hardware, frame = NetworkHardware(awkward_graph, USUAL), noise(3, USUAL.height, USUAL.width)
    pixels = np.tile(frame.reshape(3, -1).T, (2, 1))
    arguments = {"controls": {"lines": 0}, "probes": list(hardware.plan.layers)[:-1]}
    # The reset falls in mid-frame, and only the frame after it is returned.
    pixels = pixels[USUAL.pixels - 300 :]
    run = simulate(
        hardware.rtl(), beats.pack(pixels, 8), USUAL.pixels, reset_after=300, **arguments
    )
    scores = beats.unpack(run.output, hardware.plan.score_bits, 2, signed=True)
    expected = hardware.expected(frame)["head"]
    np.testing.assert_array_equal(scores, expected.reshape(2, -1).T)


def test_a_strip_of_16_lines_by_2592_columns_is_exact(residual_graph, noise):
    hardware = NetworkHardware(residual_graph, Geometry(2592, 16, 2))
    assert wrong_layers(hardware, [noise(3, 16, 2592)], Stalls(10, 10)) == []


def test_509_by_509_gives_the_software_scores_at_that_size(awkward_graph, noise):
    hardware, frame = NetworkHardware(awkward_graph, Geometry(509, 509, 2)), noise(3, 509, 509)
    scores = hardware.simulate([frame]).layers["head"].reshape(509, 509, 2).transpose(2, 0, 1)
    np.testing.assert_array_equal(
        hardware.golden.logits(scores), hardware.golden.predictor().whole(frame)
    )


def test_a_skip_fifo_forced_too_small_is_reported_by_name(awkward_graph, noise):
    needed = NetworkHardware(awkward_graph, USUAL).plan.fifo_depths["up2_concat_fifo1"]
    hardware = NetworkHardware(awkward_graph, USUAL, Options(False, {"up2_concat_fifo1": 60}))
    with pytest.raises(
        HwFlowError, match=f"up2_concat_fifo1 has a depth of 60, and needs {needed:,}"
    ):
        hardware.simulate([noise(3, 40, USUAL.width)])


def test_an_unknown_fifo_is_refused_with_the_known_ones(awkward_graph):
    hardware = NetworkHardware(awkward_graph, USUAL, Options(False, {"skip": 60}))
    with pytest.raises(InputError, match=r"'skip', but .* up1_concat_fifo1, up2_concat_fifo1"):
        _ = hardware.plan


def test_loadable_hardware_runs_a_retrained_model_once_it_is_loaded(sketch, noise):
    def trained(seed):
        net = sketch(3)
        net.random = np.random.default_rng(seed)
        x = net.quant("image", 0.0131, 8)
        for shape, settings in (((8, 3, 3), {}), ((8, 1, 3), {"group": 8}), ((2, 8, 1), {})):
            x = net.quant(net.node("Relu", net.conv(x, shape, **settings)), 0.1571, 4)
        net.conv(x, (1, 2, 1))
        return NetworkHardware(integer_graph(net.save()), Geometry(16, 16, 6), Options(True))

    built, retrained, frames = trained(0), trained(1), [noise(3, 16, 16)]
    assert wrong_layers(retrained, frames, Stalls(20, 20), built.rtl()) == []
    assert wrong_layers(built, frames, rtl=built.rtl()) == []
    scores = [list(each.expected(frames[0]).values())[-1] for each in (built, retrained)]
    assert (scores[0] != scores[1]).any()


def test_strided_and_large_kernels_and_a_convolved_shortcut_keep_the_rate(sketch, noise):
    net = sketch(3)

    def layer(x, shape, **settings):
        return net.quant(net.node("Relu", net.conv(x, shape, bits=2, **settings)), 0.1571, 4)

    x = layer(net.quant("image", 0.0131, 8), (4, 3, 1))
    shortcut = layer(x, (4, 4, 1), strides=[3, 3])
    x = layer(layer(x, (4, 4, 3), strides=[3, 3]), (4, 1, 5), group=4)
    net.conv(net.upsample(net.node("Add", x, shortcut), 3), (1, 4, 1))
    hardware = NetworkHardware(integer_graph(net.save(18, 18)), Geometry(35, 16, 2))
    for stalls in STALLS:
        assert wrong_layers(hardware, frames_for(hardware.geometry, noise), stalls) == []
    cycles = hardware.simulate([noise(3, 90, 35)]).cycles
    assert frame_timing(hardware.plan, 90).cycles == pytest.approx(cycles, rel=0.02)


def test_finn_knows_our_units_and_generates_their_ip(residual_graph):
    hardware = NetworkHardware(residual_graph, FULL_RATE)
    model = hardware.dataflow_graph()
    assert max(model.analysis(exp_cycles_per_layer).values()) == FULL_RATE.pixels
    del model.graph.node[2:]  # each costs a run of Yosys
    for node in model.transform(PrepareIP(VIVADO_PART.name, 10), cleanup=False).graph.node:
        (file,) = getCustomOp(node).get_rtl_file_list(abspath=True)
        assert f"module {node.name} (" in Path(file).read_text()
        assert "in0_V_TDATA" in Path(file).read_text()


@pytest.mark.parametrize("family", FAMILIES.values(), ids=str)
def test_a_faster_design_is_estimated_larger_and_no_layer_is_free(awkward_graph, family):
    fast, slow = (
        NetworkHardware(awkward_graph, Geometry(64, 16, clocks)).plan.resources_by_layer(family)
        for clocks in (1, 8)
    )
    assert all(layer.lut > 0 and layer.ff > 0 for layer in (*fast.values(), *slow.values()))
    assert sum(fast.values(), Resources()).lut > sum(slow.values(), Resources()).lut


def test_a_width_that_leaves_a_layer_too_few_columns_is_refused(awkward_graph):
    with pytest.raises(InputError, match="bottleneck_depthwise needs a width of at least 12"):
        _ = NetworkHardware(awkward_graph, Geometry(8, 16, 4)).plan


@pytest.fixture
def small_screen(sketch):
    net = sketch(3)
    x = net.quant("image", 0.0131, 8)
    for shape in ((6, 3, 1), (6, 6, 3)):
        weights = net.random.integers(-1, 2, (*shape, shape[-1]))
        x = net.quant(net.node("Relu", net.conv(x, weights, bits=2)), 0.1571, 4)
    net.conv(x, (1, 6, 1))
    options = Options(max_dsp=1, max_table_blocks=1)
    return NetworkHardware(integer_graph(net.save()), Geometry(200, 16, 36), options)


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(family, id=name, marks=() if family == REFERENCE_FAMILY else pytest.mark.slow)
        for name, family in FAMILIES.items()
    ],
)
def test_an_estimate_is_within_a_tenth_of_synthesis(small_screen, family):
    estimated = sum(small_screen.plan.resources_by_layer(family).values(), Resources())
    found = synthesise(replace(small_screen, family=family).rtl(), family).resources
    assert estimated.lut == pytest.approx(found.lut, rel=0.1)
    assert (estimated.bram_kbit, estimated.dsp) == (found.bram_kbit, found.dsp)
    assert found.dsp == 1


@pytest.mark.parametrize("family", [f for f in FAMILIES.values() if f.cell_models], ids=str)
def test_the_mapped_netlist_is_exact(small_screen, family, noise):
    netlist = synthesised(replace(small_screen, family=family).rtl(), family)
    frame = noise(3, 4, small_screen.geometry.width)
    pixels = beats.pack(frame.reshape(3, -1).T, 8)
    run = simulate(netlist, pixels, len(pixels), controls={"lines": 4}, patience=20_000)
    scores = beats.unpack(run.output, small_screen.plan.score_bits, 1, signed=True)
    np.testing.assert_array_equal(scores.ravel(), small_screen.golden.scores(frame).ravel())


@pytest.mark.parametrize("clocks", [1, 4])
def test_a_reset_keeps_loaded_weights_that_lie_in_registers_or_ram(sketch, noise, clocks):
    def trained(seed):
        net = sketch(2)
        net.random = np.random.default_rng(seed)
        net.conv(net.quant("image", 0.0131, 8), net.random.integers(-1, 2, (3, 2, 1, 1)), bits=2)
        return NetworkHardware(integer_graph(net.save()), Geometry(16, 2, clocks), Options(True))

    def scores(**settings):
        idle = dict.fromkeys(["lines", "weight_address", "weight_data", "weight_write"], 0)
        run = simulate(built.rtl(), beats.pack(pixels, 8), 32, controls=idle, **settings)
        return beats.unpack(run.output, built.plan.score_bits, 3, signed=True).T.tolist()

    built, retrained, frame = trained(0), trained(1), noise(2, 2, 16)
    own, loaded = (each.golden.scores(frame).reshape(3, -1).tolist() for each in (built, retrained))
    pixels = frame.reshape(2, -1).T
    assert scores() == own != loaded
    addresses, words = weight_writes(retrained.plan).T
    setup = {"weight_address": addresses, "weight_data": words, "weight_write": 1 + 0 * words}
    pixels = np.vstack([pixels[:5], pixels])
    assert scores(setup=setup, reset_after=5) == loaded
