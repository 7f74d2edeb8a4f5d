"""Soft caps on attention's scores and on the logits, in standard operators."""

from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common

from seqport.export.builder import Builder, InnerBuilder, replace, scope_of

_FLOAT = ir.DataType.FLOAT


def soft_cap(op: Builder, x: Any, cap: float) -> Any:
    """A cap of 0 is none, as in ONNX and in the kernels."""
    return op.Mul(op.Tanh(op.Div(x, np.float32(cap))), np.float32(cap)) if cap else x


def attention_weights(
    op: Builder, queries: Any, keys: Any, bias: Any, heads: int, cap: float
) -> Any:
    """[batch, heads, queries, keys], in fp32"""
    scores = op.MatMul(
        _by_head(op, queries, heads, [0, 2, 1, 3]), _by_head(op, keys, heads, [0, 2, 3, 1])
    )
    return op.Softmax(op.Add(soft_cap(op, scores, cap), op.Cast(bias, to=_FLOAT)))


def attend(
    op: Builder, queries: Any, keys: Any, values: Any, bias: Any, heads: int, cap: float
) -> ir.Value:
    """Versions of the standard operator differ in whether its cap comes before its mask.

    After the mask, it would give hidden keys a weight. So capped attention is spelled out.
    """
    if not cap:
        settings = {"q_num_heads": heads, "kv_num_heads": heads, "scale": 1.0}
        fused: ir.Value = op.Attention(queries, keys, values, bias, **settings)
        return fused
    weights = attention_weights(op, queries, keys, bias, heads, cap)
    mixed = op.Transpose(
        op.MatMul(weights, _by_head(op, values, heads, [0, 2, 1, 3])), perm=[0, 2, 1, 3]
    )
    joined: ir.Value = op.CastLike(op.Reshape(mixed, [0, 0, -1]), queries)
    return joined


def cap_of(attention: ir.Node) -> float:
    return attention.attributes.get_float("softcap", 0.0)


def spell_out_capped_attention(model: ir.Model) -> None:
    """Replace each capped `Attention`. This runs last, since other rewrites look for that node."""
    capped = [n for n in model.graph.all_nodes() if n.op_type == "Attention" and cap_of(n)]
    for node in capped:
        assert node.graph is not None
        queries, keys, values, bias = node.inputs[:4]
        heads = node.attributes["q_num_heads"].as_int()
        op = InnerBuilder(node.graph, scope_of(node))
        replace(node.outputs[0], attend(op, queries, keys, values, bias, heads, cap_of(node)))
        node.graph.remove(node, safe=True)
    if capped:
        common.TopologicalSortPass()(model)
        common.NameFixPass()(model)


def cap_logits(decoder: ir.Graph, cap: float) -> None:
    """Rewrite: the decoder's first output is capped."""
    if cap:
        plain = decoder.outputs[0]
        decoder.outputs[0] = capped = soft_cap(Builder(decoder, "generator"), plain, cap)
        capped.name, plain.name = plain.name, f"{plain.name}.uncapped"
        capped.type, capped.shape = plain.type, plain.shape


def _by_head(op: Builder, x: Any, heads: int, order: list[int]) -> Any:
    return op.Transpose(op.Reshape(op.Cast(x, to=_FLOAT), [0, 0, heads, -1]), perm=order)
