"""The one stream harness: any design with AXI4-Stream ports, compiled by Verilator."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hw_flow.eda import tools
from hw_flow.eda.cache import Key, cached
from hw_flow.eda.coverage import with_cover_points
from hw_flow.eda.rtl import Rtl
from hw_flow.errors import HwFlowError, InputError
from hw_flow.progress import log

_HARNESS = Path(__file__).with_name("harness.cpp")
_RECORDER = Path(__file__).with_name("recorder.h")

# For each thing that a simulator can record: Verilator's options, and the file of its runtime.
_RECORDINGS = {
    "waveform": (["--trace"], "verilated_vcd_c.cpp"),
    "coverage": (["--coverage-line", "--coverage-user", "--assert"], "verilated_cov.cpp"),
}


@dataclass(frozen=True)
class Stalls:
    """How often the source pauses and the sink refuses, in percent of clocks."""

    gap_percent: int = 0
    stall_percent: int = 0
    seed: int = 0

    def __post_init__(self) -> None:
        for percent in (self.gap_percent, self.stall_percent):
            if not 0 <= percent <= 90:
                raise InputError(f"stalls must be from 0 to 90 percent, not {percent}")


NO_STALLS = Stalls()


@dataclass(frozen=True)
class Simulation:
    """Beats are rows of little-endian bytes; `beats.unpack` turns them into numbers."""

    output: np.ndarray
    probes: dict[str, np.ndarray]
    cycles: int  # up to the last output beat
    consumed: int
    sidebands: dict[str, np.ndarray]  # a row for each output beat


def simulate(
    rtl: Rtl,
    beats: np.ndarray,
    expected: int,
    *,
    controls: Mapping[str, int | np.ndarray] | None = None,
    setup: Mapping[str, np.ndarray] | None = None,
    probes: Sequence[str] = (),
    sidebands: Sequence[str] = (),
    statuses: Sequence[str] = (),
    reset_after: int = 0,
    stalls: Stalls = NO_STALLS,
    patience: int = 100_000,
) -> Simulation:
    """Feed `beats` (see `beats.pack`), and return all that comes out.

    That is fewer than `expected` beats if nothing moved for `patience` clocks, and more if the
    design made too many, so one comparison catches wrong, missing and surplus beats.

    A control has one value, or one for each beat. `setup` gives some of them a value for each
    clock before the first beat, while the others are zero. `sidebands` are further output ports,
    such as "tlast". `statuses` are recorded beside them, but may change during a stall. Soon after
    `reset_after` beats the design is reset, and only what follows is returned.
    """
    controls, setup = controls or {}, setup or {}
    set_up = np.zeros((max(map(len, setup.values()), default=0), 1 + len(controls)), np.int64)
    for name, values in setup.items():
        set_up[:, 1 + list(controls).index(name)] = values
    changes = np.concatenate(
        [set_up, control_changes(controls, len(beats))], dtype="<u8", casting="unsafe"
    )
    simulator = _compile(rtl, list(controls), probes, sidebands, statuses)
    numbers = [beats.shape[1], expected, patience, stalls.gap_percent, stalls.stall_percent]
    arguments = map(str, [*numbers, stalls.seed, reset_after, len(set_up), *rtl.plusargs()])
    # Not a `with` block: after a failure the log that the error names must still be there.
    folder = Path(tempfile.mkdtemp(prefix="hw-flow-"))
    try:
        (folder / "input.beats").write_bytes(beats.tobytes())
        (folder / "controls.beats").write_bytes(changes.tobytes())
        summary = tools.run("simulation", [simulator, *arguments], folder)
        output = _read_beats(folder / "tdata.beats")
        beside = {name: _read_beats(folder / f"{name}.beats") for name in (*sidebands, *statuses)}
        probed = {name: _read_beats(folder / f"probe_{name}.beats") for name in probes}
    finally:
        for recording in folder.glob("*.beats"):
            recording.unlink()
    shutil.rmtree(folder)
    cycles, consumed, broken_holds = map(int, summary.splitlines()[-1].split())
    if broken_holds and not rtl.upset:  # an upset may strike the output's own register
        raise HwFlowError(
            f"{rtl.top} breaks AXI4-Stream: its output changed {broken_holds} times while stalled"
        )
    return Simulation(output, probed, cycles, consumed, beside)


def control_changes(controls: Mapping[str, int | np.ndarray], beats: int) -> np.ndarray:
    """A row for each beat at which a control changes: the beat's number, then every control."""
    changes = [np.flatnonzero(np.diff(value)) + 1 for value in controls.values() if np.ndim(value)]
    starts = np.unique(np.concatenate([[0], *changes]))
    values = (np.broadcast_to(value, beats)[starts] for value in controls.values())
    return np.column_stack([starts, *values])


def _read_beats(path: Path) -> np.ndarray:
    content = np.fromfile(path, np.uint8)
    return content[4:].reshape(-1, int(content[:4].view("<u4")[0]))


def _compile(
    rtl: Rtl,
    controls: Sequence[str],
    probes: Sequence[str],
    sidebands: Sequence[str],
    statuses: Sequence[str],
) -> Path:
    wire = f"{rtl.top}__DOT__probe_"
    lists = {
        "CONTROLS": controls,
        "PROBES": [f"{name}, {wire}{name}_data, {wire}{name}_moves" for name in probes],
        "OUTPUTS": ["tdata", *sidebands],
        "STATUSES": statuses,
    }
    ports = "".join(
        f"#define {macro}(X) {' '.join(f'X({item})' for item in items)}\n"
        for macro, items in lists.items()
    )
    return compile_simulator(rtl, _HARNESS, ports)


def compile_simulator(rtl: Rtl, harness: Path, ports: str = "") -> Path:
    """The program of a C++ `harness`, which includes `ports` as ports.h, and then recorder.h."""
    recorded = [name for name in _RECORDINGS if getattr(rtl, name)]
    ports = "".join(f"#define RECORDS_{name.upper()}\n" for name in recorded) + ports
    if rtl.coverage:
        verilog = with_cover_points(rtl.verilog.read_text(encoding="latin-1"), rtl.top)
        rtl = Rtl.of(rtl.top, verilog.encode("latin-1"))

    def build(folder: Path) -> None:
        log.info("Compiling the simulator of %s", rtl.top)
        shutil.copyfile(rtl.verilog, folder / "design.v")
        (folder / "probes.vlt").write_text(
            f'`verilator_config\npublic_flat_rd -module "{rtl.top}" -var "probe_*"\n'
        )
        options = ["--cc", "--prefix", "Vtop", "--top-module", rtl.top, "--Mdir", "model"]
        options += ["-O3", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"]
        options += ["--output-split", "20000", "--output-split-cfuncs", "500"]
        options += (option for name in recorded for option in _RECORDINGS[name][0])
        tools.run(
            "verilator", [tools.find("verilator"), *options, "probes.vlt", "design.v"], folder
        )
        (folder / "model" / "ports.h").write_text(ports)
        shutil.copy(_RECORDER, folder / "model")
        _link_simulator(folder, harness, [_RECORDINGS[name][1] for name in recorded])
        shutil.rmtree(folder / "model")
        (folder / "design.v").unlink()

    key: Key = [rtl.verilog, rtl.top, ports, harness, _RECORDER, Path(__file__)]
    key = [*key, *_tool_versions()]
    return cached("simulator", key, build) / "simulator"


def _link_simulator(folder: Path, harness: Path, runtime: Sequence[str]) -> None:
    # Verilator's own makefile refuses paths with spaces, and parses its large headers once per
    # file. A few joined units compile several times faster.
    files = sorted((folder / "model").glob("*.cpp"), key=lambda file: -file.stat().st_size)
    start_up = [file for file in files if "Slow" in file.name or "Syms" in file.name]
    clocked = [*(file for file in files if file not in start_up), harness]
    jobs = min(os.cpu_count() or 1, 1 + sum(file.stat().st_size for file in clocked) // 500_000)
    units = [("-O1", clocked[job::jobs]) for job in range(jobs)] + [("-O0", start_up)]
    with ThreadPoolExecutor(jobs + 1) as pool:
        objects = [
            pool.submit(_compile_unit, folder / "model" / f"unit{index}.cc", *unit)
            for index, unit in enumerate(units)
        ]
        linked = [_runtime(runtime), *(compiled.result() for compiled in objects)]
    tools.run("g++", [tools.find("g++"), *linked, "-pthread", "-o", "simulator"], folder)


def _runtime(extras: Sequence[str]) -> Path:
    names = "verilated.cpp", "verilated_threads.cpp", *extras
    files = [_include_folder() / name for name in names]
    folder = cached(
        "verilator-runtime",
        [*extras, *_tool_versions()],
        lambda folder: _compile_unit(folder / "runtime.cc", "-O1", files),
    )
    return folder / "runtime.o"


def _compile_unit(unit: Path, optimisation: str, files: Sequence[Path]) -> Path:
    unit.write_text("".join(f'#include "{file}"\n' for file in files))
    include = _include_folder()
    options = ["-std=c++17", optimisation, "-w", "-I.", f"-I{include}", f"-I{include / 'vltstd'}"]
    options.append("-DVL_TIME_CONTEXT")  # the harness has no sc_time_stamp()
    tools.run(f"g++-{unit.stem}", [tools.find("g++"), *options, "-c", unit.name], unit.parent)
    return unit.with_suffix(".o")


def _include_folder() -> Path:
    return Path(tools.ask("verilator", "--getenv", "VERILATOR_ROOT")) / "include"


def _tool_versions() -> list[str]:
    return [tools.ask("verilator", "--version"), tools.ask("g++", "--version")]
