"""A rate, discarded cloud, and segments for other decoders, through the verbs."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from hw_flow import ccsds123
from hw_flow.cli import app
from hw_flow.downlink import Receiver
from hw_flow.scenes import example_cloud_mask, example_scene, read_scene, write_scene
from hw_flow.scenes.alignment import staggered

COMPRESS = "compress", "scene.tif", "-o", "a.ccsds", "--mask", "mask.npy"


@pytest.fixture
def scene(hw_flow):
    """Its second segment is wholly cloudy."""
    made, mask = example_scene(64, 256), example_cloud_mask(64, 256)
    mask[64:128] = True
    write_scene(made, "scene.tif")
    np.save("mask.npy", mask)
    return made


def extracted(folder="out"):
    images = [ccsds123.decode(file.read_bytes()) for file in sorted(Path(folder).glob("*.c123"))]
    return np.concatenate(images, axis=1)


@pytest.mark.parametrize("policy", ["in-loop", "standard"])
def test_inspect_holds_each_sample_to_the_limit_of_its_line(hw_flow, scene, policy):
    result = hw_flow(*COMPRESS, "--rate", 2, "--policy", policy)
    assert (result["rate_met"], result["bits_per_sample"]) == (True, pytest.approx(2, rel=0.02))
    report = hw_flow("inspect", "a.ccsds", "scene.tif")
    assert (report["mismatches"], report["downlink"]["rate"]) == (0, 2)
    receiver = Receiver(Path("a.ccsds").read_bytes())
    window = next(receiver.windows(receiver.grids[0]))
    limit = int(window.limits[3, 40, 9])
    assert limit < report["downlink"]["max_error"][3]
    scene.cube[3, 40, 9] = window.cube[3, 40, 9] + limit + 1
    write_scene(scene, "other.tif")
    first = hw_flow("inspect", "a.ccsds", "other.tif", status=1)["first_mismatch"]
    assert (first["band"], first["line"], first["column"], first["limit"]) == (3, 40, 9, limit)


def test_only_a_missed_rate_gives_a_warning_on_stderr(scene):
    for rate, is_missed in (("0.5", True), ("16", False)):
        words = [*COMPRESS, "--rate", rate, "--max-error", "1", "--json", "--force"]
        result = CliRunner().invoke(app, words)
        assert (result.exit_code, "larger than --rate" in result.stderr) == (0, is_missed)


def test_inspect_aligns_a_staggered_frame(hw_flow, scene):
    frame = staggered(scene.select([1, 2, 3]), [0, 2, 5])
    write_scene(frame, "frame.tif")
    Path("camera.toml").write_text(
        "width = 64\ncompressor = {nz = 3, dynamic_range = 16, signed = false}\n"
        "sensor.line_offsets = [0, 2, 5]\n[downlink]"
    )
    hw_flow("compress", "frame.tif", "--design", "camera.toml", "--rate", 4, "-o", "a.ccsds")
    inspect = "inspect", "a.ccsds", "frame.tif"
    assert "give --line-offsets" in hw_flow(*inspect, status=1)["error"]
    report = hw_flow(*inspect, "--line-offsets", "0,2,5")
    assert (report["mismatches"], report["compared"]) == (0, 3 * 256 * 64)
    assert hw_flow(*inspect, "--line-offsets", "0,3,5", status=1)["mismatches"]


def test_a_rate_that_the_ceilings_forbid_is_reported(hw_flow, scene):
    result = hw_flow(*COMPRESS, "--rate", 0.5, "--max-error", 0, "--cloud-error", 3)
    assert (result["rate_met"], result["largest_limit"]) == (False, 3)
    assert "the ceilings on the errors forbid it" in result["remarks"][-1]
    hw_flow("decompress", "a.ccsds", "-o", "b.npy")
    error = np.abs(np.load("b.npy").astype(int) - scene.cube)
    assert (error[:, ~np.load("mask.npy")].max(), error.max()) == (0, 3)


@pytest.mark.parametrize("policy", ["in-loop", "standard"])
@pytest.mark.parametrize("nodata", [None, 65535])
def test_discarded_cloud_comes_back_as_no_data(hw_flow, scene, policy, nodata):
    write_scene(replace(scene, nodata=nodata), "scene.tif", force=True)
    assert not hw_flow(*COMPRESS, "--discard-cloud", "--policy", policy)["lossless"]
    hw_flow("decompress", "a.ccsds", "-o", "b.tif")
    back, mask = read_scene("b.tif"), np.load("mask.npy")
    assert back.nodata == (nodata or 0)
    assert np.array_equal(back.cube, np.where(mask, back.nodata, scene.cube))
    report = hw_flow("inspect", "a.ccsds", "scene.tif")
    assert (report["discarded"], report["compared"]) == (13 * mask.sum(), 13 * (~mask).sum())
    assert report["downlink"]["cloud_shares"] == mask.reshape(4, -1).mean(axis=1).tolist()


@pytest.mark.parametrize("options", [[], ["--policy", "standard"], ["--rate", 2]])
def test_a_wholly_cloudy_scene_takes_next_to_nothing(hw_flow, options):
    write_scene(example_scene(256, 256), "scene.tif")
    np.save("mask.npy", np.ones((256, 256), bool))
    assert hw_flow(*COMPRESS, "--discard-cloud", *options)["bits_per_sample"] < 0.02
    assert hw_flow("inspect", "a.ccsds", "scene.tif")["discarded"] == 13 * 256 * 256


@pytest.mark.parametrize(
    "options", ["", "--max-error 2 --cloud-error 20", "--rate 2", "--discard-cloud --rate 1"]
)
def test_extracted_segments_decode_plainly_to_the_picture(hw_flow, scene, options):
    hw_flow(*COMPRESS, "--policy", "standard", *options.split())
    assert hw_flow("inspect", "a.ccsds", "scene.tif")["mismatches"] == 0
    hw_flow("decompress", "a.ccsds", "-o", "b.npy")
    hw_flow("extract", "a.ccsds", "-o", "out")
    mask = read_scene("out/mask.tif").cube[0] == 1
    assert np.array_equal(mask, np.load("mask.npy"))
    sent = ~(mask & ("discard" in options))
    assert np.array_equal(extracted()[:, sent], np.load("b.npy")[:, sent])
    document = json.loads(Path("out/metadata.json").read_text())
    assert document["scene"]["grids"][0]["band_names"] == list(scene.band_names)
    assert [each["first_line"] for each in document["segments"]] == [0, 64, 128, 192]


def test_extract_leaves_out_a_damaged_segment_and_says_so(hw_flow, scene):
    hw_flow(*COMPRESS, "--policy", "standard")
    stream = bytearray(Path("a.ccsds").read_bytes())
    stream[100] ^= 1
    Path("a.ccsds").write_bytes(stream)
    assert hw_flow("extract", "a.ccsds", "-o", "out", status=1)["damage"] == "lines 0-63 are lost"
    assert np.array_equal(extracted(), scene.cube[:, 64:])


def test_extract_refuses_in_loop_and_says_when_it_gives_bin_numbers(hw_flow, scene):
    hw_flow(*COMPRESS)
    assert "--policy standard" in hw_flow("extract", "a.ccsds", "-o", "out", status=1)["error"]
    assert "no intact packet" in hw_flow("extract", "scene.tif", "-o", "out", status=1)["error"]
    assert not Path("out").exists()
    hw_flow(*COMPRESS, "--policy", "prequantize", "--cloud-error", 5, "--force")
    assert "bin numbers" in hw_flow("extract", "a.ccsds", "-o", "out", as_json=False)


def test_the_study_plots_rates_against_fixed_limits_for_a_scene_without_labels(hw_flow, scene):
    result = hw_flow("rate-distortion", "--scene", "scene.tif", "--rates", "2,12", "-o", "out")
    lossy, ample = result["rate_trials"][0]["trials"]
    assert lossy["bits_per_sample"] == pytest.approx(2, rel=0.02)
    assert lossy["fixed_limit_psnr"] <= lossy["curve_psnr"] < lossy["fixed_limit_psnr"] + 1
    loss = lossy["fixed_limit_psnr"] - lossy["psnr"]
    assert result["rate_control"][0]["largest_loss_db"] == loss
    assert (ample["psnr"], result["rate_control"][1]["scenes"]) == (None, 0)
    assert "Rate control on 1 scenes" in Path("out/report.html").read_text()
    assert "give --data" in hw_flow("rate-distortion", status=1)["error"]
