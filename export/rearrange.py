"""A graph of one Gather, with which a driver drops rows and grows caches in device memory."""

import onnx_ir as ir

from seqport.export.operators import OPSET
from seqport.export.tracing import IR_VERSION


def rearranging_graph(dtype: ir.DataType) -> ir.Model:
    state = ir.val("state", dtype, ["tensors", "held", "width"])
    indices = ir.val("indices", ir.DataType.INT64, ["kept"])
    result = ir.val("rearranged", dtype, ["tensors", "kept", "width"])
    gather = ir.node("Gather", [state, indices], {"axis": 1}, outputs=[result], name="gather")
    graph = ir.Graph(
        [state, indices], [result], nodes=[gather], opset_imports={"": OPSET}, name="rearrange"
    )
    return ir.Model(graph, ir_version=IR_VERSION)
