import hashlib
import re
from tempfile import TemporaryDirectory

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

from hw_flow.networks.catalogue import find_model

from .pages import NOTEBOOKS, ROOT


@pytest.fixture
def execute(monkeypatch):
    """The kernel opens no network port, and reads no profile of the user's."""
    with TemporaryDirectory() as scratch:  # `tmp_path` can be too long for a socket
        monkeypatch.setenv("IPYTHONDIR", scratch)
        options = {
            "config": Config({"KernelManager": {"transport": "ipc", "ip": f"{scratch}/kernel"}}),
            "resources": {"metadata": {"path": ROOT / "notebooks"}},
        }
        yield lambda notebook: NotebookClient(notebook, **options).execute()


def shown(notebook):
    """What each cell gives for a reader to see. Libraries' remarks on stderr are left out."""
    return [
        {each.output_type for each in cell.outputs if each.get("name") != "stderr"}
        for cell in notebook.cells
        if cell.cell_type == "code"
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs_and_is_stored_with_its_outputs(execute, path):
    """To store them again: jupyter execute --inplace notebooks/*.ipynb"""
    notebook = nbformat.read(path, as_version=4)
    stored = shown(notebook)
    execute(notebook)
    assert stored == shown(notebook)
    assert any(stored)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_stored_notebook_has_no_warning_and_no_path_of_a_machine(path):
    text = path.read_text(encoding="utf-8")
    assert re.findall(r'"stderr"|[\s"\']/(?:home|root|tmp|usr|opt)/\S*', text) == []


def test_a_cell_that_raises_fails(execute):
    with pytest.raises(CellExecutionError, match="ZeroDivisionError"):
        execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")]))


def test_the_recorded_study_is_of_the_model_that_ships():
    """If this fails, record notebooks/rate-distortion.csv again, and then change the digest."""
    digest = hashlib.sha256(find_model("default").read_bytes()).hexdigest()
    assert digest.startswith("4851128ecf59577e")
