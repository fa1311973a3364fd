"""Turns BERT's published weights into an ONNX graph whose matrices are 8-bit integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from turnkeep.arrays import Floats

_LAYERS = _HEADS = 12
_RUNTIME_OPS = "com.microsoft"
_LARGEST_WEIGHT = 63  # with 127, the 16-bit sums of an x86 processor without VNNI overflow


def quantised_graph(weight: Callable[[str], Floats]) -> bytes:
    """A graph from `words`, the embeddings of one text's tokens, to the last layer's states."""
    graph = _Graph(weight)
    positions = weight("embeddings.position_embeddings.weight") + weight("embeddings.token_type_embeddings.weight")[0]
    length = graph.add("Shape", "words", start=1, end=2)
    x = graph.norm("words", graph.add("Slice", positions, np.array([0], np.int64), length), "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        projections = [graph.dense(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = graph.add("MultiHeadAttention", *projections, num_heads=_HEADS, domain=_RUNTIME_OPS)
        x = graph.norm(x, graph.dense(attended, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        widened = graph.add("Gelu", graph.dense(x, f"{layer}.intermediate.dense"))
        x = graph.norm(x, graph.dense(widened, f"{layer}.output.dense"), f"{layer}.output")
    return graph.serialised("words", x, shape=(1, "tokens", positions.shape[1]))


class _Graph:
    def __init__(self, weight: Callable[[str], Floats]) -> None:
        self._weight = weight
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node, and return the name of its output. An input is such a name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def dense(self, x: str, name: str) -> str:
        matrix, bias = self._weight(f"{name}.weight").T, self._weight(f"{name}.bias")
        scales = np.abs(matrix).max(axis=0) / _LARGEST_WEIGHT
        rounded = np.rint(matrix / scales).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", x, rounded, scales, "", bias, domain=_RUNTIME_OPS)

    def norm(self, x: str, added: str, name: str) -> str:
        scale, bias = self._weight(f"{name}.LayerNorm.weight"), self._weight(f"{name}.LayerNorm.bias")
        return self.add("LayerNormalization", self.add("Add", x, added), scale, bias, epsilon=1e-12)

    def serialised(self, first: str, last: str, shape: tuple[int | str, ...]) -> bytes:
        inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name in (first, last))
        graph = helper.make_graph(self._nodes, "bert", inputs, outputs, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_OPS, 1)]
        return bytes(helper.make_model(graph, ir_version=10, opset_imports=versions).SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return self._constants[-1].name
