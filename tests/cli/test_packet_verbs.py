from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from hw_flow.downlink import Acquisition, Sender, model_hash
from hw_flow.downlink.packets import Kind, kind_of, split
from hw_flow.flow.designs import load_design
from hw_flow.networks.catalogue import find_model
from hw_flow.scenes import (
    Scene,
    example_cloud_mask,
    example_scene,
    open_scene,
    read_scene,
    write_mask,
    write_scene,
)

PLACE = {"crs": "EPSG:32632", "transform": (10, 0, 600000, 0, -10, 5000000)}


@pytest.fixture
def scene(hw_flow):
    """In scene.tif, with a corner of no-data, beside its mask in mask.tif."""
    made = replace(example_scene(48, 36), nodata=0, **PLACE)
    made.cube[:, :5, :7] = 0
    write_scene(made, "scene.tif")
    write_mask(example_cloud_mask(48, 36), made, "mask.tif")
    return read_scene("scene.tif")


def cloudy(path="mask.tif"):
    return read_scene(path).cube[0] == 1


def described(scene):
    names = [field.name for field in fields(Scene) if field.name != "cube"]
    return scene.cube.dtype, [getattr(scene, name) for name in names]


def save_mask(path, values, **changes):
    write_scene(replace(Scene.bare(values[None].astype(np.uint8)), **changes), path)


def test_a_scene_comes_back_as_it_went_in(hw_flow, scene):
    assert hw_flow("compress", "scene.tif", "-o", "a.ccsds")["lossless"]
    assert hw_flow("decompress", "a.ccsds", "-o", "back.tif")["damage"] is None
    back = read_scene("back.tif")
    assert np.array_equal(back.cube, scene.cube)
    assert described(back) == described(scene)
    error = hw_flow("decompress", "a.ccsds", "-o", "b.tif", "--mask", "m.tif", status=1)["error"]
    assert (error, list(Path().glob("[bm].tif"))) == ("a.ccsds holds no mask", [])


@pytest.mark.parametrize("policy", [["in-loop"], ["prequantize", "--anscombe", "0.5,4"]])
def test_clouds_alone_are_degraded_and_the_mask_comes_back(hw_flow, scene, policy):
    options = "--mask", "mask.tif", "--cloud-error", "0," + "15," * 12, "--policy", *policy
    stamps = "--acquisition", 7, "--time", 1 << 63, "--apids", "1,0x20,3"
    result = hw_flow("compress", "scene.tif", "-o", "a.ccsds", *options, *stamps)
    assert result["bytes"] == Path("a.ccsds").stat().st_size
    assert result["cloud_fraction"] == pytest.approx(cloudy().mean())
    packets = split(Path("a.ccsds").read_bytes())
    assert {(kind_of(each), each[1]) for each in packets} == set(zip(Kind, [1, 32, 3], strict=True))

    hw_flow("decompress", "a.ccsds", "-o", "back.tif", "--mask", "back-mask.tif")
    error = np.abs(read_scene("back.tif").cube.astype(int) - scene.cube)
    assert error[0].max() == error[:, ~cloudy()].max() == 0 < error.max() <= 15
    assert np.array_equal(cloudy("back-mask.tif"), cloudy())
    assert read_scene("back-mask.tif").transform == scene.transform

    report = hw_flow("inspect", "a.ccsds", "scene.tif")
    assert (report["compared"], report["mismatches"]) == (scene.cube.size, 0)
    told = report["downlink"]
    assert (told["acquisition"], told["time"]) == (7, 1 << 63)
    assert told["mask_bytes"] == result["mask_bytes"] > 0
    y, x = np.argwhere(~cloudy())[-1]
    scene.cube[4, y, x] += 1
    write_scene(scene, "other.tif")
    first = hw_flow("inspect", "a.ccsds", "other.tif", status=1)["first_mismatch"]
    assert (first["band"], first["line"], first["column"], first["limit"]) == (4, y, x, 0)


def test_lost_lines_are_listed_and_marked_and_set_the_exit_status(hw_flow, scene):
    write_scene(replace(scene, nodata=None), "plain.tif")
    hw_flow("compress", "plain.tif", "-o", "a.ccsds", "--mask", "mask.tif", "--segment-lines", 12)
    stream = bytearray(Path("a.ccsds").read_bytes())
    stream[-20] ^= 1  # in the last copy of the metadata
    stream[len(stream) // 2] ^= 1
    Path("a.ccsds").write_bytes(stream)
    result = hw_flow("decompress", "a.ccsds", "-o", "back.tif", "--mask", "m.tif", status=1)
    assert result["lost"] == [{"grid": 0, "first_line": 12, "last_line": 23}]
    back, mask = read_scene("back.tif"), read_scene("m.tif")
    scene.cube[:, 12:24] = 0
    assert np.array_equal(back.cube, scene.cube)
    assert described(back) == described(scene)
    assert (mask.nodata, set(mask.cube[0, 12:24].flat)) == (255, {255})
    assert "lines 12-23 are lost" in hw_flow("inspect", "a.ccsds", status=1, as_json=False)


def test_the_samples_decode_without_metadata(hw_flow, scene):
    hw_flow("compress", "scene.tif", "-o", "a.ccsds")
    packets = split(Path("a.ccsds").read_bytes())
    Path("a.ccsds").write_bytes(b"".join(p for p in packets if kind_of(p) != Kind.METADATA))
    assert "no metadata" in hw_flow("decompress", "a.ccsds", "-o", "back.npy", as_json=False)
    assert np.array_equal(np.load("back.npy"), scene.cube)


def test_a_product_keeps_each_resolution_and_a_partly_clear_pixel_stays_exact(hw_flow, scene):
    steps = {"B2": 1, "B3": 1, "B5": 2, "B1": 6}
    for name, step in steps.items():
        band = scene.cube[scene.band_index(name), ::step, ::step]
        transform = (10 * step, 0, 600000, 0, -10 * step, 5000000)
        own = replace(Scene.bare(band[None]), crs=scene.crs, transform=transform)
        write_scene(own, f"product/{name}.tif")
    hw_flow(
        "compress", "product", "-o", "a.ccsds", "--mask", "mask.tif", "--cloud-error", "9,0,9,9"
    )
    outputs = hw_flow("decompress", "a.ccsds", "-o", "a.tif")["outputs"]
    assert outputs == ["a_10m.tif", "a_20m.tif", "a_60m.tif"]
    assert read_scene("a_10m.tif").band_names == ("B2", "B3")
    hw_flow("decompress", "a.ccsds", "-o", "back")
    for name, step in steps.items():
        before, after = (read_scene(f"{folder}/{name}.tif") for folder in ("product", "back"))
        error = np.abs(after.cube[0].astype(int) - before.cube[0])
        all_cloudy = cloudy().reshape(36 // step, step, -1, step).all(axis=(1, 3))
        assert (after.transform, error[~all_cloudy].max()) == (before.transform, 0)
        assert (name != "B2") == (0 < error.max() <= 9)
    assert hw_flow("inspect", "a.ccsds", "product")["mismatches"] == 0


def test_a_real_product_comes_back(hw_flow, shared):
    (product,) = (shared / "satellite/native/safe_zip").glob("*.zip")
    hw_flow("compress", product, "-o", "a.ccsds")
    hw_flow("decompress", "a.ccsds", "-o", "back")
    with open_scene(product) as before, open_scene("back") as after:
        assert np.array_equal(before.read().cube, after.read().cube)
        assert described(before.read()) == described(after.read())


def test_whole_floats_and_a_no_data_value_in_mid_range(hw_flow):
    cube = np.random.default_rng(0).integers(-10005, -9990, (13, 8, 20)).astype(np.float32)
    write_scene(replace(Scene.bare(cube), nodata=-9999), "scene.tif")
    hw_flow("compress", "scene.tif", "-o", "a.ccsds", "--max-error", 4)
    hw_flow("decompress", "a.ccsds", "-o", "back.tif")
    back = read_scene("back.tif")
    assert (back.cube.dtype, back.nodata, np.abs(back.cube - cube).max()) == (np.float32, -9999, 4)
    assert np.array_equal(back.cube == -9999, cube == -9999)


def test_only_cloud_is_cloud_in_a_label_and_never_no_data(hw_flow, scene):
    label = np.resize([0, 1, 2, 3, 255], (36, 48))
    save_mask("label.tif", label)
    np.save("bool.npy", np.isin(label, [1, 2]))
    for name in ("label.tif", "bool.npy"):
        hw_flow("compress", "scene.tif", "-o", "a.ccsds", "--mask", name, "--force")
        hw_flow("decompress", "a.ccsds", "-o", "back.tif", "--mask", "m.tif", "--force")
        assert np.array_equal(cloudy("m.tif"), np.isin(label, [1, 2]) & scene.valid)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--mask small.tif", "must have its scene's lines and columns (36, 48), not (36, 47)"),
        ("--mask moved.tif", "must cover the same ground"),
        ("--mask white.tif", "255 may mean cloud or no data"),
        ("--mask scene.tif", "the mask scene.tif: a label may hold"),
        ("--mask mask.tif --model default", "give --model or --mask, not both"),
        ("--mask mask.tif --threshold 0.7", "--threshold needs a mask from a model"),
        ("--mask mask.tif --cloud-error 2 --max-error 3", "max_error may not exceed cloud_error"),
        (
            "--policy best",
            "policy: Input should be 'in-loop', 'prequantize' or 'standard', not 'best'",
        ),
        ("--rate 0", "rate: Input should be greater than or equal to 0.01"),
        ("--rate nan", "rate: Input should be"),
        ("--discard-cloud --mask mask.tif --policy prequantize", "in-loop or standard, not"),
        ("--rate 2 -o a.c123", "--rate needs an output that ends in .ccsds"),
        ("--discard-cloud -o a.c123", "--discard-cloud needs an output that ends in .ccsds"),
        ("--rate 2 --design bare.toml", "a bare compressor, so it takes no --rate"),
        ("--anscombe 1,2", "needs the policy prequantize"),
        ("--apids 1,1,2", "the three APIDs must differ"),
        ("--segment-lines 65", "must be in 1..64, not 65"),
        ("--design payload.toml --policy prequantize", "the design's policy is in-loop"),
        ("--cloud-error 3 -o a.c123", "--cloud-error needs an output that ends in .ccsds"),
    ],
)
def test_bad_options_are_named_and_leave_nothing(hw_flow, scene, options, message):
    save_mask("small.tif", cloudy()[:, 1:])
    save_mask("moved.tif", cloudy(), crs=scene.crs, transform=(10, 0, 0, 0, -10, 0))
    save_mask("white.tif", 255 * cloudy())
    bare = f"width = {scene.width}\ncompressor = {{nz = 13, dynamic_range = 16, signed = false}}\n"
    Path("bare.toml").write_text(bare)
    Path("payload.toml").write_text(bare + "screen.model = 'default'\n")
    error = hw_flow("compress", "scene.tif", "-o", "a.ccsds", *options.split(), status=1)["error"]
    assert message in error
    assert not list(Path().glob("a.*"))


def test_a_model_drives_loss_only_where_the_scaling_is_known(hw_flow, scene):
    # The offset of products since 2022, which the file does not state.
    write_scene(replace(scene, cube=scene.cube + 1000, scaling_known=False), "unscaled.tif")
    error = hw_flow("compress", "unscaled.tif", "-o", "a.ccsds", "--cloud-error", 9, status=1)
    assert "does not state its scaling" in error["error"]
    write_scene(replace(scene, scaling_known=False), "plain.tif")
    assert hw_flow("compress", "plain.tif", "-o", "b.ccsds", "--cloud-error", 9)["cloud_fraction"]

    hw_flow("compress", "scene.tif", "-o", "a.ccsds", "--cloud-error", 9, "--threshold", 0.7)
    hw_flow("decompress", "a.ccsds", "-o", "back.tif", "--mask", "sent.tif")
    hw_flow("screen", "scene.tif", "-o", "screened.tif", "--threshold", 0.7)
    assert np.array_equal(cloudy("sent.tif"), cloudy("screened.tif"))
    assert cloudy("sent.tif").any()
    told = hw_flow("inspect", "a.ccsds")["downlink"]
    assert int(told["model_hash"], 16) == model_hash(find_model("default"))


def test_a_design_gives_the_packets_that_its_core_is_compared_with(hw_flow):
    scene, mask, design = (
        example_scene(512, 16),
        example_cloud_mask(512, 16),
        load_design("payload"),
    )
    write_scene(scene, "scene.tif")
    write_mask(mask, scene, "mask.tif")
    command = "compress", "scene.tif", "-o", "a.ccsds", "--design", "payload", "--mask", "mask.tif"
    assert "error_bits is 8" in hw_flow(*command, "--cloud-error", 256, status=1)["error"]
    hw_flow(*command, "--cloud-error", 15, "--max-error", 1)
    packets = [p for p in split(Path("a.ccsds").read_bytes()) if kind_of(p) != Kind.METADATA]
    sensor = design.sensor_description
    sender = Sender(design.compressor, design.downlink, sensor=sensor)
    assert packets == sender.packets(scene.cube, mask, Acquisition(max_error=1, cloud_error=15))
    Path("flown.bin").write_bytes(b"".join(packets))
    assert hw_flow("decompress", "flown.bin", "-o", "back.tif")["has_metadata"]
    back = read_scene("back.tif")
    assert (back.band_names, back.scale, back.scaling_known) == (
        sensor.band_names,
        sensor.scale,
        True,
    )


def test_the_study_compares_models_labels_and_no_mask(hw_flow, scene):
    write_scene(scene, "<b>data/a.tif")
    save_mask("<b>data/a.label.tif", cloudy())
    result = hw_flow("rate-distortion", "--data", "<b>data", "-o", "out", "--cloud-errors", "3,31")
    points = {(point["mask"], point["cloud_error"]): point for point in result["points"]}
    assert {mask for mask, _ in points} == {"default", "true labels", "no mask"}
    for mask in ("default", "true labels", "no mask"):
        rates, errors = (
            [points[mask, n][key] for n in (0, 3, 31)] for key in ("bits_per_sample", "mse")
        )
        assert rates[0] > rates[1] > rates[2]
        assert 0 == errors[0] < errors[1] < errors[2]
    degraded = [
        points[mask, 31]["clear_degraded"] for mask in ("true labels", "default", "no mask")
    ]
    assert 0 == degraded[0] <= degraded[1] < 0.99 < degraded[2]

    options = "--mask", "mask.tif", "--cloud-error", 31
    size = hw_flow("compress", "scene.tif", "-o", "a.ccsds", *options)["bytes"]
    size -= hw_flow("inspect", "a.ccsds")["downlink"]["metadata_bytes"]
    assert points["true labels", 31]["bits_per_sample"] == 8 * size / scene.cube.size
    page = Path("out/report.html").read_text()
    assert "data:image/svg+xml" in page
    assert "<b>" not in page
