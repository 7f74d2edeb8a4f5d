"""A small graph that a GPU's driver needs beside the model's own."""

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
    result.name, result.dtype = "rearranged", dtype
    result.shape = ir.Shape(["tensors", "kept", "width"])
    graph.outputs.append(result)
    model = ir.Model(graph, ir_version=IR_VERSION)
    tidy(model)
    return model
