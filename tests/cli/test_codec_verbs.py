import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hw_flow.ccsds123 import Params, codec, encode, order
from hw_flow.scenes import Scene, example_scene, read_scene, write_scene


def test_compress_is_lossless_by_default_and_says_what_it_leaves_behind(hw_flow, scene_file):
    assert "band names" in hw_flow("compress", scene_file, "-o", "a.c123", as_json=False)
    assert "13 bands of 30 lines by 62" in hw_flow(
        "decompress", "a.c123", "-o", "a.tif", as_json=False
    )
    np.testing.assert_array_equal(read_scene("a.tif").cube, read_scene(scene_file).cube)


@pytest.mark.parametrize("limits", [[3] * 13, list(range(13))])
def test_max_error_holds_band_by_band(hw_flow, limits):
    scene_file = "scene.tif"
    write_scene(replace(example_scene(60, 30), nodata=None), scene_file)
    option = ",".join(map(str, limits)) if len(set(limits)) > 1 else limits[0]
    result = hw_flow("compress", scene_file, "-o", "a.c123", "--max-error", option)
    assert (result["lossless"], result["bytes"]) == (False, Path("a.c123").stat().st_size)
    hw_flow("decompress", "a.c123", "-o", "a.tif")
    error = np.abs(read_scene("a.tif").cube.astype(int) - read_scene(scene_file).cube)
    assert error.max(axis=(1, 2)).tolist() == limits


def test_loss_that_would_blur_no_data_is_refused_and_leaves_no_file(hw_flow):
    scene = example_scene(40, 20)
    scene.cube[:, 5:, 20:] = 0
    write_scene(replace(scene, nodata=0), "edge.tif")
    result = hw_flow("compress", "edge.tif", "-o", "a.c123", "--max-error", 9, status=1)
    assert "no-data" in result["error"]
    assert [file.name for file in Path().iterdir()] == ["edge.tif"]


def test_an_existing_output_needs_force(hw_flow, scene_file):
    Path("a.c123").write_text("mine")
    assert "--force" in hw_flow("compress", scene_file, "-o", "a.c123", status=1)["error"]
    assert Path("a.c123").read_text() == "mine"
    hw_flow("compress", scene_file, "-o", "a.c123", "--force")
    assert Path("a.c123").stat().st_size > 1000


def test_a_design_compresses_only_what_its_hardware_takes(hw_flow, scene_file):
    result = hw_flow("compress", scene_file, "-o", "a.c123", "--design", "lossless", status=1)
    assert "takes 13 bands of 512 columns, but scene.tif has" in result["error"]


def test_a_missing_or_damaged_input_is_a_message(hw_flow):
    Path("bad.c123").write_bytes(b"\x00\x01")
    assert "absent.c123" in hw_flow("decompress", "absent.c123", "-o", "a.tif", status=1)["error"]
    assert hw_flow("decompress", "bad.c123", "-o", "a.tif", status=1)["error"]
    assert not Path("a.tif").exists()


CUBE = example_scene(20, 12).cube


@pytest.fixture
def line_by_line(monkeypatch):
    monkeypatch.setattr(order, "CHUNK_PIXELS", 1)
    monkeypatch.setattr(codec, "WINDOW_SAMPLES", 1)


@pytest.mark.parametrize("name", ["b.tif", "b.npy", "b.bil", "b-u16be-13x12x20.raw"])
def test_a_scene_streams_through_in_any_format(hw_flow, line_by_line, name):
    np.save("a.npy", CUBE.astype(np.float32))
    hw_flow("compress", "a.npy", "-o", "a.c123")
    assert Path("a.c123").read_bytes() == encode(CUBE)
    hw_flow("decompress", "a.c123", "-o", name)
    np.testing.assert_array_equal(read_scene(name).cube, CUBE, strict=True)


def test_a_bad_sample_in_a_late_window_is_named_by_its_own_line(hw_flow, line_by_line):
    cube = CUBE.astype(np.float32)
    cube[2, 9, 4] = 0.5
    np.save("a.npy", cube)
    error = hw_flow("compress", "a.npy", "-o", "a.c123", status=1)["error"]
    assert "0.5 at band 2, line 9, column 4" in error
    assert not Path("a.c123").exists()


def test_fill_in_a_late_window_protects_zero_in_an_early_one(hw_flow, line_by_line):
    cube = np.full((2, 9, 8), 3, np.uint16)
    cube[0, 1, 3] = 0
    np.save("a.npy", cube)
    hw_flow("compress", "a.npy", "-o", "a.c123", "--max-error", "5,0")
    cube[:, 8, 7] = 0
    np.save("b.npy", cube)
    Path("p.toml").write_text(
        "error_update_period_exponent = 3\nperiodic_absolute_limits = [[5, 0], [0, 0]]"
    )
    result = hw_flow("compress", "b.npy", "-o", "b.c123", "--params", "p.toml", status=1)
    assert "no-data" in result["error"]


def test_each_resolution_gets_an_image_of_its_stored_samples(hw_flow):
    bands = {"B2": CUBE[1], "B5": CUBE[4, ::2, ::2], "B8": CUBE[7], "label": CUBE[0]}
    for name, band in bands.items():
        size = 200 / band.shape[1]
        scene = replace(Scene.bare(band[None]), transform=(size, 0, 0, 0, -size, 0))
        write_scene(scene, f"in/{name}.tif")
    result = hw_flow("compress", "in", "-o", "a.c123", "--max-error", "0,2,0")
    images = {image["output"]: image["bands"] for image in result["images"]}
    assert images == {"a_10m.c123": ["B2", "B8"], "a_20m.c123": ["B5"]}
    assert "label.tif" in result["left_behind"]
    assert [hw_flow("inspect", name, "in")["largest_error"] for name in images] == [0, 2]


def test_compress_does_not_overwrite_a_part_of_its_input(hw_flow):
    write_scene(Scene.bare(CUBE), "a.img")
    Path("a.c123").symlink_to("a.img")
    refusal = hw_flow("compress", "a.hdr", "-o", "a.c123", "--force", status=1)
    assert "is the input" in refusal["error"]


def test_inspect_prints_a_header_that_serves_as_params(hw_flow):
    np.save("a.npy", CUBE)
    stream = encode(CUBE, Params(entropy_coder="hybrid", v_max=5, relative_error_limit=90))
    Path("a.c123").write_bytes(stream)
    assert "hybrid" in hw_flow("inspect", "a.c123", as_json=False)
    result = hw_flow("inspect", "a.c123", "a.npy")
    assert (result["compared"], result["mismatches"]) == (CUBE.size, 0)
    assert result["largest_error"] > 0
    assert encode(CUBE, Params.from_dict(result["header"])) == stream


@pytest.mark.parametrize(("encoding_order", "first"), [("BI", (7, 3, 5)), ("BSQ", (2, 8, 1))])
def test_inspect_names_the_first_sample_in_the_stream_that_breaks_its_limit(
    hw_flow, line_by_line, encoding_order, first
):
    params = Params(encoding_order=encoding_order, absolute_error_limit=2)
    Path("a.c123").write_bytes(encode(CUBE, params))
    other = CUBE.copy()
    other[7, 3, 5] += 5
    other[2, 8, 1] += 5
    np.save("a.npy", other)
    result = hw_flow("inspect", "a.c123", "a.npy", status=1)
    found = result["first_mismatch"]
    assert (found["band"], found["line"], found["column"], found["limit"]) == (*first, 2)
    assert result["mismatches"] == 2


@pytest.mark.parametrize("coder", ["sample_adaptive", "block_adaptive", "hybrid"])
def test_inspect_shows_how_far_a_broken_stream_is_right(hw_flow, coder):
    np.save("a.npy", CUBE)
    stream = encode(CUBE, Params(entropy_coder=coder))
    Path("a.c123").write_bytes(stream[: len(stream) * 3 // 4])
    result = hw_flow("inspect", "a.c123", "a.npy", status=1)
    assert "truncated" in result["damage"]
    assert result["header"]["entropy_coder"] == coder
    if coder == "hybrid":
        assert result["compared"] == 0
    else:
        assert result["first_mismatch"]["line"] in (8, 9)


def test_inspect_refuses_a_scene_of_another_shape(hw_flow, scene_file):
    Path("a.c123").write_bytes(encode(CUBE))
    assert "(13, 12, 20)" in hw_flow("inspect", "a.c123", scene_file, status=1)["error"]


def test_a_bare_image_is_held_to_its_compressors_checksum(hw_flow):
    cube = np.random.default_rng(0).integers(0, 4000, (3, 9, 20), np.uint16)
    np.save("a.npy", cube)
    hw_flow("compress", "a.npy", "-o", "a.c123")
    right = zlib.crc32(cube.transpose(1, 2, 0).astype("<u2").tobytes())
    assert hw_flow("inspect", "a.c123", "--checksum", hex(right))["checksum"] == right
    assert "checksum" in hw_flow("inspect", "a.c123", "--checksum", right ^ 1, status=1)["damage"]
    hw_flow("decompress", "a.c123", "-o", "b.npy", "--checksum", right ^ 1, status=1)
    assert not Path("b.npy").exists()
    hw_flow("decompress", "a.c123", "-o", "b.npy", "--checksum", right)
