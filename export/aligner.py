"""Rewrite: the decoder's step, cut short, as one pass that gives chosen heads' cross-attention.

A step's beams attend to one cache under a mask. Given a position each and a causal mask, they
are the tokens of a whole output. So this graph needs no tracing, and no weights of its own.
"""

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import Builder, array_of, beside, scope_of, tidy
from seqport.export.caps import attention_weights
from seqport.export.int8.functions import int8_weights
from seqport.model.config import Config

_FLOAT = ir.DataType.FLOAT


def aligner_graph(decoder: ir.Model, config: Config, shares: Floats) -> ir.Model:
    """`shares` is [layers, heads], and says how much each head counts."""
    model = decoder.clone()
    graph, op = model.graph, Builder(model.graph, "alignment")
    _give_each_token_a_position(graph)
    total = None
    for layer in np.flatnonzero(shares.any(1)):
        weights = _attention_weights(graph, f"decoder.layers.{layer}.cross_mha.attention", config)
        # A group's heads lie among the queries: [batch, key heads, tokens, group, source].
        by_head = op.Reshape(
            weights, op.Concat([0, 0, -1, config.groups], op.Shape(weights, start=3), axis=0)
        )
        factors = shares[layer].reshape(-1, 1, config.groups, 1)
        mixed = op.ReduceSum(op.Mul(by_head, factors), [1, 3], keepdims=0)
        total = mixed if total is None else op.Add(total, mixed)
    assert total is not None
    total.name, total.dtype, total.shape = (
        "alignment",
        _FLOAT,
        ir.Shape(["batch", "tokens", "source"]),
    )
    graph.outputs[:] = [total]
    tidy(model)
    graph.inputs[:] = [value for value in graph.inputs if value.uses()]
    return model


def _give_each_token_a_position(graph: ir.Graph) -> None:
    [positions] = [value for value in graph.inputs if value.name == "positions"]
    positions.shape = ir.Shape(["batch", "beams"])
    for node in positions.consumers():
        assert node.op_type == "Unsqueeze", "a step reads positions only to spread them over beams"
        axes = [axis for axis in array_of(node.inputs[1]).ravel().tolist() if axis != 1]
        node.outputs[0].replace_all_uses_with(
            beside(node).Unsqueeze(positions, axes) if axes else positions
        )
    for value in (value for node in graph for value in node.outputs):
        value.shape = None  # some say that there is one position


def _attention_weights(graph: ir.Graph, scope: str, config: Config) -> ir.Value:
    """A fused operator does not show its softmax."""
    [node] = [n for n in graph if scope_of(n) == scope and n.op_type.endswith("Attention")]
    op, heads, cap = beside(node), config.heads // config.groups, config.score_cap or 0
    queries, keys, _, bias, *scales = node.inputs
    if node.op_type == "Int8Attention":
        return int8_weights(op, queries, keys, bias, scales[0], heads, cap)
    weights: ir.Value = attention_weights(op, queries, keys, bias, heads, cap)
    return weights
