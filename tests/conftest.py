import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from hw_flow.eda.coverage import line_counts
from hw_flow.scenes import example_scene, write_scene

os.environ["OMP_NUM_THREADS"] = "1"  # threads only slow networks this small
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # training resumes exactly only on the CPU

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real scenes and conformance vectors that may lie beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real scenes and conformance vectors in ../shared")
    return folder


@pytest.fixture(scope="session")
def scene_file(tmp_path_factory):
    """A small generated scene, of a size that is no multiple of the network's."""
    path = tmp_path_factory.mktemp("scene") / "scene.tif"
    write_scene(example_scene(62, 30), path)
    return path


@pytest.fixture
def aim_at(monkeypatch):
    """Makes campaigns of upsets strike only the state whose path matches a pattern.

    The upsets may be kept to the `last_clocks` of the first frame's time.
    """
    from hw_flow.flow.cores import upsets

    strikes = upsets._strikes

    def aim(pattern, last_clocks=None):
        def aimed(states, clocks, *others):
            sizes = [each.bits * bool(re.search(pattern, each.path)) for each in states]
            pairs = zip(states, sizes, strict=True)
            targets = [replace(state, bits=bits, is_memory=False) for state, bits in pairs]
            window = last_clocks or clocks
            drawn = strikes(targets, window, *others)
            return [each._replace(clock=each.clock + clocks - window) for each in drawn]

        monkeypatch.setattr(upsets, "_strikes", aimed)

    return aim


@pytest.fixture
def run_in_icarus(tmp_path, monkeypatch):
    """Runs a cocotb test bench on some RTL, in `tmp_path`."""
    if not shutil.which("iverilog"):
        pytest.skip("needs Icarus Verilog")
    runner = pytest.importorskip("cocotb_tools.runner").get_runner("icarus")

    def run(rtl, bench):
        monkeypatch.syspath_prepend(bench.parent)
        where = {"hdl_toplevel": rtl.top, "build_dir": tmp_path, "timescale": ("1ns", "1ps")}
        runner.build(sources=[rtl.verilog], **where)
        runner.test(bench.stem, seed=0, **where)

    return run


@pytest.fixture(scope="session")
def assert_covered():
    """Checks that the runs of some RTL have covered 95% of its lines. It prints the others."""

    def check(rtl):
        counts, text = line_counts(rtl.coverage.iterdir()), rtl.verilog.read_text().split("\n")
        missed = [f"{line}: {text[line - 1].strip()}" for line in counts if not counts[line]]
        share = 1 - len(missed) / len(counts)
        print(*missed, f"{share:.2%} of {len(counts):,} lines of {rtl.verilog} ran", sep="\n")
        assert share >= 0.95

    return check


@pytest.fixture(scope="session")
def dask_scheduler():
    """The address of a real scheduler with two worker processes, on loopback."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster.scheduler_address
