"""Three copies of each flip-flop that has a reset, which are the settings and the control."""

import copy
import re

from amaranth import Signal
from amaranth.hdl import _nir as nir

from hw_flow.streams.redundancy import COPIES, PRESERVED


def triplicate(netlist: nir.Netlist) -> None:
    """The copies take their next value from their vote, so an upset is gone after one clock."""
    for signal, nets in list(netlist.signals.items()):
        for index in {net.cell for net in nets if not net.is_const}:
            cell = netlist.cells[index]
            # Other signals may show the flip-flop too, but only its own shares its attributes.
            is_own = isinstance(cell, nir.FlipFlop) and cell.attributes is signal.attrs
            if is_own and not signal.reset_less:
                _replace_by_vote(netlist, index, signal.name)


def triplicated_bits(verilog: str) -> int:
    tops = re.findall(r"syn_preserve[^;]*\breg (?:\[(\d+):0\] )?\w+_copy0(?:_\d+)?;", verilog)
    return sum(int(top or 0) + 1 for top in tops)


def _replace_by_vote(netlist: nir.Netlist, index: int, name: str) -> None:
    cell, width = netlist.cells[index], len(netlist.cells[index].data)
    module = netlist.modules[cell.module_idx]
    settings = vars(cell) | {"attributes": {**cell.attributes, **PRESERVED}}

    def gate(operator: str, *inputs: nir.Value) -> nir.Operator:
        return nir.Operator(cell.module_idx, operator=operator, inputs=inputs, src_loc=None)

    def output(gate: nir.Cell) -> nir.Value:
        return netlist.add_value_cell(width, gate)

    def own_data() -> nir.Value:
        """So each copy is reset in its clocked block, which a simulator runs from time 0."""
        at = 0 if cell.data[0].is_const else cell.data[0].cell
        is_whole = list(cell.data) == [nir.Net.from_cell(at, bit) for bit in range(width)]
        source = netlist.cells[at]
        is_own = isinstance(source, nir.AssignmentList) and len(source.default) == width
        return output(copy.copy(source)) if is_own and is_whole else cell.data

    inputs = [cell.data, *(own_data() for _ in range(COPIES - 1))]
    first, second, third = copies = [
        output(nir.FlipFlop(**settings | {"data": data})) for data in inputs
    ]
    for number, nets in enumerate(copies):
        signal = Signal(width, name=f"{name}_copy{number}")
        netlist.signals[signal], module.signal_names[signal] = nets, signal.name
    both, either = output(gate("&", first, second)), output(gate("|", first, second))
    netlist.cells[index] = gate("|", both, output(gate("&", either, third)))
