import json
from pathlib import Path

import pytest

from hw_flow.errors import InputError
from hw_flow.flow.designs import Design, load_design

FROZEN = Path(__file__).with_name("designs-0.2.0")


def holds(settings, older):
    if isinstance(older, dict):
        return all(holds(settings[key], value) for key, value in older.items())
    return settings == older


@pytest.mark.parametrize("file", sorted(FROZEN.glob("*.toml")), ids=lambda file: file.stem)
def test_a_design_of_release_0_2_0_has_every_value_that_the_release_read(file):
    as_read = json.loads((FROZEN / "as-read.json").read_text())[file.stem]
    assert holds(Design.from_file(file).model_dump(mode="json"), as_read)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("width = 64", r"either a \[compressor\] or a \[screen\]"),
        ("width = 64\n[screen]\nline = 3", "screen.line is not a known setting"),
        ("[screen]", "width is missing"),
        ("width = 64\n[compressor]\nnx = 32", "nx is 32, but width is 64"),
        ("width = 64\nformat_version = 2\n[screen]", "format_version"),
        ("width = 64\n[compressor]\n[downlink]\nrate = 2", "rate is set at run time.* --rate"),
        ("width = 64\n[compressor]\nabsolute_error_limit = 2\n[downlink]", "are registers"),
        ("width = 64 pixels", "line 1"),
        ("width = 64\n[screen]\nbackend = 'finn'\nweights = 'loadable'", "neither loadable"),
        ("width = 64\n[screen]\nbackend = 'finn'\n[compressor]\nnz = 13", "a payload cannot"),
    ],
)
def test_a_bad_design_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "design.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_design(tmp_path / "design.toml")


def test_a_design_saved_by_notepad_finds_the_model_beside_it(tmp_path):
    text = "\ufeffwidth = 64\r\n[screen]\r\nmodel = 'mine.safetensors'\r\n"
    (tmp_path / "design.toml").write_bytes(text.encode())
    design = load_design(tmp_path / "design.toml")
    assert (design.width, design.screen.model) == (64, str(tmp_path / "mine.safetensors"))


def test_another_limit_changes_nothing_else_in_a_designs_header(tmp_path):
    (tmp_path / "design.toml").write_text("width = 8\n[compressor]\nabsolute_error_limit = 7")
    params = load_design(tmp_path / "design.toml").compressor
    assert params.replace(absolute_error_limit=1).absolute_error_bit_depth == 3
    with pytest.raises(InputError, match="absolute_error_bit_depth is 3"):
        params.replace(absolute_error_limit=8)


def test_an_unknown_name_lists_the_shipped_designs():
    with pytest.raises(InputError, match="one of camera, hyperspectral, lossless"):
        load_design("losless")
