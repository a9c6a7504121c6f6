"""Amaranth's netlist as Verilog-2001 that an engineer can review.

Yosys can write Verilog too, but it gives each operation a nameless wire, and its operands differ in
width, which linters refuse. `tests/eda/test_verilog.py` proves the two equivalent.
"""

from amaranth import ClockDomain, ClockSignal, Fragment, Module, ResetSignal, Value
from amaranth.hdl import _ir
from amaranth.lib import wiring

from hw_flow.eda.verilog.modules import ModuleWriter
from hw_flow.eda.verilog.names import Names
from hw_flow.eda.verilog.scopes import scopes_of
from hw_flow.eda.verilog.source_names import restore_names
from hw_flow.eda.verilog.triplication import triplicate
from hw_flow.eda.verilog.usage import Usage
from hw_flow.streams.redundancy import TOP_LEVEL
from hw_flow.targets import Family

_DIRECTIONS = {wiring.In: _ir.PortDirection.Input, wiring.Out: _ir.PortDirection.Output}


def convert(component: wiring.Component, name: str, family: Family) -> str:
    """A module for each part. No flip-flop has an initial value, since some families have none."""
    ports = {
        "__".join(map(str, path)): (Value.cast(value), _DIRECTIONS[member.flow])
        for path, member, value in component.signature.flatten(component)
    }
    top = Fragment.get(component, family)
    design = top.prepare(ports=ports, hierarchy=(name,), missing_domain=_missing_domain)
    netlist = _ir.build_netlist(design)
    restore_names(netlist.signals)
    if family.corrects:
        triplicate(netlist)
    usage = Usage(netlist)
    origins = {info.name: fragment.origins or () for fragment, info in design.fragments.items()}
    scopes = scopes_of(usage, origins, Names())
    return "\n".join(ModuleWriter(usage, scope).text() for scope in scopes)


def _missing_domain(name: str) -> ClockDomain | Module:
    """Any other than `TOP_LEVEL` gets ports for its clock and reset."""
    domain = ClockDomain(name)
    if name != TOP_LEVEL:
        return domain
    m = Module()
    m.domains += domain
    m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(ResetSignal())]
    return m
