"""The IP folder: a core's Verilog, with all that a team needs to take it over without hw-flow."""

import re
import shutil
from pathlib import Path
from typing import Any

import jinja2

from hw_flow import __version__
from hw_flow.eda.netlists import BlackBox
from hw_flow.flow.build.ip.vectors import write_vectors
from hw_flow.flow.cores.interface import Core
from hw_flow.reports.rows import Row

_TEMPLATES = {
    "{top}_tb.v": "tb.v",
    "{top}.xdc": "constraints.xdc",
    "{top}.sdc": "constraints.sdc",
    "{top}.core": "fusesoc.core",
    "{top}.h": "header.h",
    "waivers.vlt": "waivers.vlt",
    "Makefile": "Makefile",
    "README.md": "README.md",
}
_OWN_MODULE = "// From hw_flow."  # any modules from FINN's library come before the first


def write_ip(core: Core, row: Row, folder: Path) -> None:
    shutil.copyfile(core.rtl().verilog, folder / f"{core.top}.v")
    own_files, ports = core.write_own_files(folder), core.ports
    verilog = core.rtl().verilog.read_text(encoding="utf-8")
    unused = set() if core.design.compressor else {"samples_per_clock"}
    facts = {
        "core": core,
        "top": core.top,
        "row": row,
        "version": __version__,
        "inputs": ports.inputs,
        "outputs": ports.outputs,
        "ports": _by_interface(ports),
        "finn_lines": verilog.count("\n", 0, verilog.index(_OWN_MODULE)),
        "synchronisers": _synchronisers(verilog),
        "own_files": own_files,
        "vectors": write_vectors(core, folder),
        "parameters": dict(
            _flattened(core.portable_design.model_dump(mode="json", exclude=unused))
        ),
        "period_ns": f"{1000 / core.design.clock_mhz:.3f}",
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for pattern, template in _TEMPLATES.items():
        if (name := pattern.format(top=core.top)) not in own_files:
            text = environment.get_template(f"{template}.jinja").render(facts)
            (folder / name).write_text(text, encoding="utf-8")


def _by_interface(ports: BlackBox) -> list[tuple[str, str, int]]:
    """The name, direction and bits of each."""
    interfaces: dict[str, list[tuple[str, str, int]]] = {}
    for direction, widths in (("in", ports.inputs), ("out", ports.outputs)):
        for name, bits in widths.items():
            interfaces.setdefault(name.rsplit("_", 1)[0], []).append((name, direction, bits))
    return [port for interface in interfaces.values() for port in interface]


def _synchronisers(verilog: str) -> list[str]:
    """Their flip-flops, each with its module."""
    return [
        f"{module.split()[0]}.{name}"
        for module in verilog.split("\nmodule ")[1:]
        for name in re.findall(r"ASYNC_REG.*\breg (?:\S+ )?(\w+)", module)
    ]


def _flattened(table: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    rows = []
    for key, value in table.items():
        if isinstance(value, dict):
            rows += _flattened(value, f"{prefix}{key}.")
        elif value not in (None, []):
            rows.append((f"{prefix}{key}", value))
    return rows
