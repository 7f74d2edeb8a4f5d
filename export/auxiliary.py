"""Two small graphs that a driver needs beside the model's own."""

import numpy as np
import onnx_ir as ir

from seqport.export.builder import Builder, tidy
from seqport.export.operators import OPSET
from seqport.export.tracing import IR_VERSION


def rearranging_graph(dtype: ir.DataType) -> ir.Model:
    """Build one Gather, which drops rows and grows caches in device memory."""
    state = ir.val("state", dtype, ["tensors", "held", "width"])
    indices = ir.val("indices", ir.DataType.INT64, ["kept"])
    graph = ir.Graph([state, indices], [], nodes=[], opset_imports={"": OPSET}, name="rearrange")
    result = Builder(graph, "graph").Gather(state, indices, axis=1)
    return _finish(graph, result, "rearranged", dtype, ["tensors", "kept", "width"])


def saturation_graph() -> ir.Model:
    """Build a test of whether the processor's int8 kernel saturates, as on AVX2 without VNNI."""
    graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET}, name="saturation")
    op = Builder(graph, "graph")
    sums = op.MatMulInteger(np.full((8, 16), 255, np.uint8), np.full((16, 16), 127, np.int8))
    clipped = op.Less(op.ReduceMin(sums, keepdims=0), np.int32(16 * 255 * 127))
    return _finish(graph, clipped, "saturates", ir.DataType.BOOL, [])


def _finish(
    graph: ir.Graph, output: ir.Value, name: str, dtype: ir.DataType, shape: list[str]
) -> ir.Model:
    output.name, output.dtype, output.shape = name, dtype, ir.Shape(shape)
    graph.outputs.append(output)
    model = ir.Model(graph, ir_version=IR_VERSION)
    tidy(model)
    return model
