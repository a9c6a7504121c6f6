import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hw_flow.flow.cores import make_core
from hw_flow.gateware import Compressor
from hw_flow.hls.vitis import compile_testbench

PROJECT = Path(__file__).parents[2] / "hls"


@pytest.fixture
def fresh(tmp_path):
    make_core("lossless").write_vitis_project(tmp_path / "fresh")
    return {file.name: file.read_text() for file in (tmp_path / "fresh").iterdir()}


def run_testbench(files, folder):
    for name in ("stimulus.txt", "expected.txt"):
        shutil.copy(PROJECT / name, folder)
    return subprocess.run([compile_testbench(files)], cwd=folder, capture_output=True, text=True)


def test_the_committed_project_is_up_to_date(fresh):
    committed = {file.name: file.read_text() for file in PROJECT.iterdir()}
    stale = [name for name in fresh | committed if committed.get(name) != fresh.get(name)]
    assert not stale, "docs/compressor.md gives the command that regenerates hls/"


def test_the_script_ends_by_exporting_the_ip(fresh):
    assert fresh["run.tcl"].endswith("export_design -format ip_catalog\nexit\n")


def test_the_cpp_has_a_function_for_each_part_and_a_loop_over_weights(fresh):
    source = fresh["ccsds123_compressor.cpp"]
    for function in ("Predictor::quantize_sample(", "SampleAdaptiveCoder::code(", "Packer::pack("):
        assert source.count(function) == 1
    assert source.count("// (51)-(54)") == 1
    assert "for (int weight = 0; weight < 6; weight++)" in source


def test_more_lanes_lengthen_the_loops_and_not_the_predictor(tmp_path):
    params = make_core("lossless").compressor.params.replace(nx=2, nz=48)
    predictors = []
    for lanes in (6, 12):
        Compressor(params, 100, samples_per_clock=lanes).write_vitis_project(tmp_path / f"{lanes}")
        source = (tmp_path / f"{lanes}" / "ccsds123_compressor.cpp").read_text()
        assert f"for (int lane = 1; lane < {lanes - 1}; lane++)" in source
        predictors.append("".join(re.findall(r"(?s)namespace Predictor {.*?// namespace", source)))
    assert 0 < predictors[0].count(";") == predictors[1].count(";")


def test_c_simulation_matches_the_golden_model(fresh, tmp_path):
    result, values = run_testbench(fresh, tmp_path), fresh["expected.txt"].count("\n")
    assert (result.returncode, result.stdout) == (0, f"PASS: {values} values match\n")


def test_a_planted_fault_fails_c_simulation_and_is_located(fresh, tmp_path):
    source = fresh["ccsds123_compressor.cpp"]
    faulty = source.replace("< double_resolution", "<= double_resolution")
    assert faulty != source
    result = run_testbench(fresh | {"ccsds123_compressor.cpp": faulty}, tmp_path)
    assert result.returncode == 1
    assert result.stdout.startswith("ERROR: value ")
