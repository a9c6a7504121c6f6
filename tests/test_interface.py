"""`import hw_flow` gives what the command line does."""

import importlib
import inspect
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import typer.main

import hw_flow
from hw_flow.cli import app
from hw_flow.flow.compress.options import PacketOptions
from hw_flow.scenes import ReadingOptions

COMMANDS = typer.main.get_command(app).commands
KEYWORD_OF_OPTION = {
    "clock": "clock_mhz",
    "mode": "modes",
    "model": "models",
    "quantizer": "quantizers",
    "scene": "scenes",
    "stalls": "stall_percent",
}
GATHERED = {
    "reading": set(ReadingOptions.__annotations__),
    "options": {*ReadingOptions.__annotations__, *(each.name for each in fields(PacketOptions))},
}


@pytest.mark.parametrize("verb", COMMANDS)
def test_a_verb_takes_every_input_of_its_command(verb):
    parameters = inspect.signature(getattr(hw_flow, verb.replace("-", "_"))).parameters
    taken = {keyword for name in parameters for keyword in GATHERED.get(name, [name])}
    options = {each.name for each in COMMANDS[verb].params} - {"json"}
    assert {name for name in options - taken if KEYWORD_OF_OPTION.get(name) not in taken} == set()


def test_the_reference_page_has_every_public_name():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")
    assert [name for name in hw_flow.__all__ if not re.search(rf"`{name}[(`]", page)] == []


def test_the_import_and_the_help_load_no_heavy_library():
    script = (
        "import sys, hw_flow, hw_flow.cli\n"
        "hw_flow.cli.app(['verify', '--help'], standalone_mode=False)\n"
        "print({'numpy', 'numba', 'torch', 'amaranth'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


@pytest.mark.parametrize(
    "name",
    [
        *(f"flow.{verb}:{verb}" for verb in ("balance", "build", "compress", "estimate", "verify")),
        "flow.cores:make_core",
        "flow.designs:Design",
        "flow.models:compile_model",
        "gateware:Compressor Downlink Frame Image",
        "gateware.payload.driver:Driver",
        "hls:Core Interval Kernel Register clip",
        "hls.vitis:ap_types_folder",
        "ccsds123:Decoder Encoder Params decode encode intermediates mapped_indices",
        "downlink:Acquisition DownlinkSettings Receiver Sender decode encode",
        "scenes:Scene example_cloud_mask example_scene mask_writer open_scene read_scene",
        "scenes:true_colour write_mask write_scene",
    ],
)
def test_the_names_in_the_manual_of_release_0_2_stay(name):
    module, names = name.split(":")
    found = importlib.import_module(f"hw_flow.{module}")
    assert [each for each in names.split() if not callable(getattr(found, each, None))] == []
