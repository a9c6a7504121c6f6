"""Names for the nodes of a graph in its Verilog."""

from collections import defaultdict

from hw_flow.eda.verilog.names import Names
from hw_flow.hls.graph import Graph, Int, Value

_RESULTS = {
    **{"add": "sum", "sub": "difference", "mul": "product", "select": "choice", "pick": "entry"},
    **{"eq": "is_equal", "lt": "is_less", "shl": "shifted", "shr": "high_bits", "join": "joined"},
    **{"wrap": "wrapped", "within": "narrowed"},
}


def labels_of(graph: Graph) -> dict[Value, str]:
    """A node that no variable held is named after the nearest one that it helps to compute.

    No two labels of a lane are alike, so a value keeps its label from stage to stage.
    """
    purposes: dict[Value, str] = {}

    def serves(purpose: str, *values: Int) -> None:
        for value in values:
            if isinstance(value, Value):
                purposes[value] = value.name or purpose

    for name, probe in graph.probes.items():
        serves(name, *probe)
    for name, value in graph.outputs.items():
        serves(f"out_{name}", value)
    for state in graph.states:
        serves(f"{state.name}_enable", state.enable)
        serves(f"{state.name}_address", state.read_address, state.write_address)
        serves(f"{state.name}_next", state.written)
    for node in reversed(graph.nodes):
        serves(node.name or purposes.get(node, node.op), *node.sources)

    names, labels = defaultdict[int | None, Names](Names), {}
    for node in sorted(graph.nodes, key=lambda node: not node.name):
        wish = node.name or f"{purposes[node]}_{_RESULTS.get(node.op, node.op)}"
        labels[node] = names[node.lane if graph.input_lanes > 1 else None].new(wish)
    return labels
