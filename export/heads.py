"""Rewrite: keep the memory and the cache head by head, as [batch, 1, heads, length, size].

A decoder step on a CPU waits for these to arrive from main memory. Here each head is contiguous,
and each beam's attention is two vector-by-matrix products, which read it where it lies. The fused
operator takes twice as long. CUDA prefers the layout that was traced, so only int8 uses this one.
"""

import onnx_ir as ir

from seqport.export.builder import RUNTIME_DOMAIN, Builder, beside, replace

_STATE = "memory_", "cache_", "next_cache_"


def separate_heads(encoder: ir.Graph, decoder: ir.Graph, heads: int, size: int) -> None:
    def by_head(op: Builder, x: ir.Value | None) -> ir.Value:
        return op.Transpose(op.Reshape(x, [0, 1, -1, heads, size]), perm=[0, 1, 3, 2, 4])

    for place, value in enumerate(list(encoder.outputs)):
        encoder.outputs[place] = new = by_head(Builder(encoder, "graph"), value)
        new.name, value.name = value.name, f"{value.name}.joined"
        new.type, new.shape = value.type, value.shape
    for node in list(decoder):
        if node.op_type == "TensorScatter":
            node.replace_input_with(1, by_head(beside(node), node.inputs[1]))
            node.attributes.add(ir.AttrInt64("axis", 3))
        elif node.op_type == "Attention":
            replace(node.outputs[0], _attend(node, heads))
    for value in (*encoder.outputs, *decoder.inputs, *decoder.outputs):
        if str(value.name).startswith(_STATE) and value.shape is not None:
            value.shape = ir.Shape([value.shape[0], 1, heads, value.shape[1], size])


def _attend(node: ir.Node, heads: int) -> ir.Value:
    """Scores are [batch, beams, heads, 1, length]: the state's axis of 1 spreads over beams."""
    op, (queries, keys, values, bias) = beside(node), node.inputs
    queries = op.Reshape(queries, [0, 0, heads, 1, -1])
    scores = op.FusedMatMul(queries, keys, transB=1, domain=RUNTIME_DOMAIN)
    bias = op.Unsqueeze(op.Transpose(bias, perm=[0, 2, 1, 3]), [3])
    return op.Reshape(op.MatMul(op.Softmax(op.Add(scores, bias)), values), [0, 0, -1])
