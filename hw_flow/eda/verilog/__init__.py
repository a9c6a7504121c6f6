"""Amaranth's netlist as Verilog-2001 that an engineer can review.

Yosys can write Verilog too, but it gives each operation a nameless wire, and its operands differ in
width, which linters refuse. `tests/eda/test_verilog.py` proves the two equivalent.
"""

from amaranth import Fragment, Value
from amaranth.hdl import _ir
from amaranth.lib import wiring

from hw_flow.eda.verilog.modules import ModuleWriter
from hw_flow.eda.verilog.names import Names
from hw_flow.eda.verilog.scopes import scopes_of
from hw_flow.eda.verilog.source_names import restore_names
from hw_flow.eda.verilog.triplication import triplicate
from hw_flow.eda.verilog.usage import Usage
from hw_flow.targets import Family

_DIRECTIONS = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}


def convert(component: wiring.Component, name: str, family: Family) -> str:
    """A module for each part. No flip-flop has an initial value, since some families have none."""
    ports = {
        "__".join(map(str, path)): (Value.cast(value), _DIRECTIONS[member.flow])
        for path, member, value in component.signature.flatten(component)
    }
    design = Fragment.get(component, family).prepare(ports=ports, hierarchy=(name,))
    netlist = _ir.build_netlist(design)
    restore_names(netlist.signals)
    if family.corrects:
        triplicate(netlist)
    usage = Usage(netlist)
    origins = {info.name: fragment.origins or () for fragment, info in design.fragments.items()}
    scopes = scopes_of(usage, origins, Names())
    return "\n".join(ModuleWriter(usage, scope).text() for scope in scopes)
