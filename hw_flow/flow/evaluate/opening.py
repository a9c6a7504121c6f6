"""Any model that can be scored, as a description and a function from codes to logits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from hw_flow.flow.models import Model, compile_network, open_model
from hw_flow.flow.models.heads import has_heads, is_trained_services, services_graph
from hw_flow.networks.catalogue import find_model
from hw_flow.networks.inference import Predictor
from hw_flow.networks.services.description import exported_description


def open_all(models: Sequence[str | Path]) -> dict[str, Model]:
    """By name, or by path where two have one name."""
    by_path = {str(path): str(path) for path in models}
    by_name = {find_model(path).stem: path for path in by_path}
    named = by_name if len(by_name) == len(by_path) else by_path
    return {name: open_scored(path) for name, path in named.items()}


def open_scored(model: str | Path, *, threads: int = 0) -> Model:
    """A quantized model runs as its integer network. Float and INT8 heads run in ONNX Runtime.

    With no number of `threads`, ONNX Runtime takes one for each core.
    """
    path = find_model(model)
    if not has_heads(path):
        return open_model(path)
    graph = services_graph(path) if is_trained_services(path) else path
    description = exported_description(graph)
    assert description
    if any(node.op_type == "Quant" for node in onnx.load(graph, format="protobuf").graph.node):
        return Model(path.stem, description, compile_network(graph).golden.predictor())
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # errors only: it warns of each constant that INT8 left unused
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def logits(frame: np.ndarray) -> np.ndarray:
        outputs = session.run(None, {"codes": frame[None].astype(np.float32)})
        return np.concatenate(outputs, axis=1)[0]

    predictor = Predictor(logits, description.size_multiple, description.reach)
    return Model(path.stem, description, predictor)
