"""Store an ONNX graph's weights as integers, which a run expands one layer at a time.

Floats take too much memory. So do 16-bit floats, since ONNX Runtime expands those as it loads the file.
"""

from collections.abc import Container

import numpy as np
import onnx_ir as ir

# Smaller tensors stay exact, and add little to a file.
LEAST_WEIGHTS = 2**14
# So many 8-bit weights share a scale. One for each row would double the error.
BLOCK = 32
# Blocks lie along a layer's inputs, where ONNX Runtime can multiply the bytes as they are. Other
# weights keep 16 bits: in 8, SigLIP's position embeddings and pooling move its vector by a fifth.
INPUT_AXES = {"MatMul": 0, "Conv": 1}
# The inputs and the attributes of a DequantizeLinear.
Stored = tuple[dict[str, np.ndarray], dict[str, int]]


def quantise(graph: ir.Graph, in_bytes: Container[ir.Node]) -> None:
    """Large weights get 16 bits, and those of the layers `in_bytes` get 8."""
    # As floats, position embeddings are resized on loading. During a run ONNX Runtime cannot shrink them.
    resized = {_origin(node) for node in graph if node.op_type == "Resize"}
    for node in list(graph):
        for value in (each for each in node.inputs if each not in resized):
            if value is None or not value.is_initializer() or value.const_value is None:
                continue
            weights = value.const_value.numpy()
            is_large = weights.ndim > 1 and weights.size >= LEAST_WEIGHTS
            if not (is_large and weights.dtype == np.float32 and np.isfinite(weights).all()):
                continue
            arrays, layout = (
                _in_blocks(weights, INPUT_AXES[node.op_type])
                if node in in_bytes and value is node.inputs[1]
                else _in_rows(weights)
            )
            stored = [_initializer(graph, f"{value.name}.{key}", e) for key, e in arrays.items()]
            expanding = ir.node("DequantizeLinear", stored, layout, name=f"{value.name}.expanding")
            expanding.outputs[0].name = f"{value.name}.expanded"
            graph.insert_before(node, expanding)
            ir.convenience.replace_all_uses_with(value, expanding.outputs[0])
            del graph.initializers[str(value.name)]


def stored_bytes(graph: ir.Graph) -> int:
    tensors = (each.const_value for each in graph.initializers.values())
    return sum(each.nbytes for each in tensors if each is not None)


def _origin(node: ir.Node) -> ir.Value | None:
    """Where the chain of first inputs begins."""
    value = None
    while node.inputs and (value := node.inputs[0]) is not None:
        if (earlier := value.producer()) is None:
            break
        node = earlier
    return value


def _in_rows(weights: np.ndarray) -> Stored:
    rows = weights.reshape(len(weights), -1)
    scales = abs(rows).max(axis=1) / (2**15 - 1) + 1e-30
    codes = (rows / scales[:, None]).round().astype(np.int16)
    # Without zeros, older releases of ONNX Runtime take the codes for bytes, and refuse the file.
    zeros = np.zeros(len(rows), np.int16)
    return {"codes": codes.reshape(weights.shape), "scales": scales, "zeros": zeros}, {"axis": 0}


def _in_blocks(weights: np.ndarray, axis: int) -> Stored:
    places = np.arange(weights.shape[axis])
    scales = np.maximum.reduceat(abs(weights), places[::BLOCK], axis) / (2**7 - 1) + 1e-30
    codes = (weights / scales.take(places // BLOCK, axis)).round().astype(np.int8)
    return {"codes": codes, "scales": scales}, {"axis": axis, "block_size": BLOCK}


def _initializer(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    tensor = ir.tensor(array, name=name)
    value = ir.Value(
        name=name, shape=ir.Shape(array.shape), type=ir.TensorType(tensor.dtype), const_value=tensor
    )
    graph.register_initializer(value)
    return value
