"""The IP folder, used as a flight team would use it: copied elsewhere, with no Python."""

import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from hw_flow.eda import tools
from hw_flow.eda.yosys import run_script
from hw_flow.errors import ToolError
from hw_flow.flow.build import build
from hw_flow.flow.designs import Design
from hw_flow.targets import PARTS

SAMPLES = {"nz": 3, "dynamic_range": 10, "signed": False}
SMALL = {
    "compressor": {
        "samples_per_clock": 2,
        "compressor": SAMPLES
        | {"error_update_period_exponent": 0, "periodic_absolute_limits": [1, 3, 0, 2]},
    },
    "payload": {
        "compressor": SAMPLES,
        "downlink": {"segment_lines": 2},
        "sensor": {"bands": ["B2", "B3", "a|<b>"], "order": "bil", "line_offsets": [0, 2, 1]},
    },
}
SHIPPED = (
    "lossless",
    "near-lossless",
    "hyperspectral",
    "screen",
    "multi-service",
    "payload",
    "camera",
)
# A name that gives at most an operation, a number and a stage, and not what the signal is for.
_EMPTY = "value|signal|port|constant|delayed|select|add|sub|mul|and|or|xor|lt|eq|shl|shr|join|pick"
_RESULT = "sum|difference|product|choice|held|test|and|or|xor|data"
NAMELESS = re.compile(rf"_\d+_|\\.*|({_EMPTY}|{_RESULT})(_(?:{_RESULT})|_?s?\d+)*")

needs_icarus = pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus is not installed")


def copy_of(design, folder):
    build(design, folder / "built", target="verilog")
    return shutil.copytree(folder / "built", folder / "a copy")


def make(folder, *arguments):
    path = os.pathsep.join([str(Path(tools.find("verilator")).parent), os.defpath])
    command = ["make", "-C", folder, *arguments]
    return subprocess.run(command, env={"PATH": path}, capture_output=True, text=True)


def assert_stands_alone(folder, *arguments):
    result = make(folder, "lint", "test", *arguments)
    assert (result.returncode, "PASS" in result.stdout) == (0, True), result.stdout + result.stderr
    (verilog,) = (file for file in folder.glob("*.v") if not file.stem.endswith("_tb"))
    text = verilog.read_text()
    names = re.findall(r"\b(?:wire|reg) (?:\[\d+:0\] )?([^\s;,]+)", text)
    nameless = sum(bool(NAMELESS.fullmatch(name)) for name in names)
    print(f"{nameless} of {len(names):,} signals are nameless")
    assert nameless <= len(names) / 10
    sources = re.findall(r"^// From (hw_flow|amaranth)\..*\n(?://.*\n)*module\s", text, re.M)
    assert len(sources) == text.count("\nendmodule")


@pytest.fixture(scope="module", params=SMALL)
def folder(request, tmp_path_factory):
    design = Design.from_dict({"width": 16, "clock_mhz": 40, **SMALL[request.param]})
    return copy_of(design, tmp_path_factory.mktemp("ip"))


def test_lint_and_the_test_bench_pass_in_verilator(folder):
    assert_stands_alone(folder)


@needs_icarus
def test_they_pass_in_icarus_and_one_wrong_byte_fails(folder, tmp_path):
    assert_stands_alone(folder, "SIM=icarus")
    expected = shutil.copytree(folder, tmp_path / "wrong") / "tb_expected.hex"
    rows = expected.read_text().split()
    rows[40] = f"{int(rows[40], 16) ^ 1:04x}"
    expected.write_text("\n".join(rows))
    result = make(expected.parent, "test", "SIM=icarus")
    assert result.returncode
    assert "FAIL: byte 40 is" in result.stdout


@needs_icarus
def test_memories_that_correct_start_as_zeros_without_a_line_for_each_word(tmp_path):
    design = {"width": 100, "clock_mhz": 40, "protection": "correct", "compressor": SAMPLES}
    folder = copy_of(Design.from_dict(design), tmp_path)
    assert_stands_alone(folder, "SIM=icarus")
    assert "[200] = " not in (folder / "ccsds123_compressor.v").read_text()


def test_the_lint_would_notice_an_implied_width(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "wrong")
    verilog = copy / f"{next(copy.glob('*.core')).stem}.v"
    verilog.write_text(verilog.read_text().replace("<= 1'b0;", "<= 2'd2;", 1))
    assert "WIDTH" in make(copy, "lint").stderr


def test_the_header_is_c99(folder):
    source = f'#include "{next(folder.glob("*.h")).name}"\nint main(void) {{ return 0; }}\n'
    command = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Werror", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def test_the_data_sheet_names_every_file_and_port_and_keeps_users_text_as_text(folder):
    sheet = (folder / "README.md").read_text()
    others = {"README.md", "Makefile", *(file.name for file in folder.glob("tb_*.hex"))}
    assert all(f"`{file.name}`" in sheet for file in folder.iterdir() if file.name not in others)
    bench = next(folder.glob("*_tb.v")).read_text()
    assert all(f"| `{port}` |" in sheet for port in re.findall(r"^    \.(\w+)\(", bench, re.M))
    assert "<b>" not in sheet + (folder / "report.html").read_text()


def test_only_a_core_with_a_second_clock_has_a_crossing_to_constrain(folder):
    has_sensor = (folder / "payload.v").exists()
    for constraints in (*folder.glob("*.xdc"), *folder.glob("*.sdc")):
        assert "create_clock -name clk -period 25.000" in constraints.read_text()
        assert constraints.read_text().count("set_max_delay") == 2 * has_sensor


@pytest.mark.parametrize("part", {part.family.key: name for name, part in PARTS.items()}.values())
def test_on_each_family_the_folder_has_its_report_and_passes_the_lint(part, tmp_path):
    design = {"width": 64, "clock_mhz": 40, "protection": "correct", "compressor": SAMPLES}
    built = build(Design.from_dict(design), tmp_path, target="verilog", part=part)
    assert PARTS[part].name in built.report.read_text()
    result = make(tmp_path, "lint")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("tool", "target", "design"),
    [
        ("vitis-run", "vitis-hls", {"compressor": SAMPLES}),
        pytest.param(
            "vivado",
            "vivado",
            {"screen": {"model": "compact", "lines": 16}},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_vendors_project_is_kept_when_its_tool_fails(tool, target, design, tmp_path, monkeypatch):
    (tmp_path / tool).write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("XILINX_VIVADO", raising=False)  # so that FINN itself never starts
    with pytest.raises(ToolError):
        build(Design.from_dict({"width": 16, **design}), tmp_path / "project", target=target)
    assert list((tmp_path / "project").glob("run.*"))


def crossings(verilog, folder):
    """The flip-flops that depend on one of another clock, other than through a memory."""
    script = [f'read_verilog "{verilog}"', f"hierarchy -top {verilog.stem}", "proc -norom"]
    script += ["rename -wire t:$dff", "flatten", "opt_clean", "write_json flat.json"]
    run_script(script, folder)
    cells = json.loads((folder / "flat.json").read_text())["modules"][verilog.stem]["cells"]

    def bits(cell, way):
        ports = (
            port for port, its_way in cell.get("port_directions", {}).items() if its_way == way
        )
        return [bit for port in ports for bit in cell["connections"][port]]

    driver = {bit: name for name, cell in cells.items() for bit in bits(cell, "output")}

    def clocks_into(name):
        drivers = {driver[bit] for bit in bits(cells[name], "input") if bit in driver}
        return set().union(*map(clocks_out_of, drivers))

    @functools.cache
    def clocks_out_of(name):
        cell = cells[name]
        return {*cell["connections"]["CLK"]} if cell["type"] == "$dff" else clocks_into(name)

    return {
        re.search(r"(\w+)\$dff", name)[1]
        for name, cell in cells.items()
        if cell["type"] == "$dff" and clocks_into(name) - clocks_out_of(name)
    }


def test_each_signal_that_changes_clock_enters_a_synchroniser_that_is_listed(folder, tmp_path):
    (core,) = folder.glob("*.core")
    found = crossings(core.with_suffix(".v"), tmp_path)
    for constraints in (*folder.glob("*.xdc"), *folder.glob("*.sdc")):
        assert found == set(re.findall(r"^#   \w+\.(\w+_stage0)$", constraints.read_text(), re.M))
    assert bool(found) == (core.stem == "payload")


@pytest.mark.slow
@pytest.mark.parametrize("design", SHIPPED)
def test_each_shipped_design_stands_alone(design, tmp_path):
    assert_stands_alone(copy_of(design, tmp_path))


@pytest.mark.slow
def test_a_screen_that_finn_builds_passes_its_lint_and_test_bench(tmp_path):
    screen = {"model": "compact", "backend": "finn", "lines": 16, "clocks_per_pixel": 16}
    folder = copy_of(Design.from_dict({"width": 16, "screen": screen}), tmp_path)
    result = make(folder, "lint", "test")
    assert (result.returncode, "PASS" in result.stdout) == (0, True), result.stdout + result.stderr
