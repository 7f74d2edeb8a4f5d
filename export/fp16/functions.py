"""Rewrite: most of the decoder's operators become functions, which the CUDA kernels can run.

A stock ONNX Runtime runs these bodies. They are also the specification of the kernels.
"""

import onnx_ir as ir

from seqport.export.builder import (
    KERNEL_DOMAIN,
    RUNTIME_DOMAIN,
    Builder,
    array_of,
    beside,
    first_input,
    replace,
    tidy,
)
from seqport.export.caps import attend, cap_of
from seqport.export.fp16.halving import HALF
from seqport.export.fp16.padding import half_generator
from seqport.export.ranking import OUTPUTS, rank
from seqport.model.config import Config

Value = ir.Value
_HEAD_SIZES, _WIDTHS = range(8, 257, 8), range(8, 8193, 8)  # that the kernels take
_NORMS = {"SkipLayerNormalization": "layer", "SkipSimplifiedLayerNormalization": "rms"}


def half_attention(
    op: Builder,
    projected: Value,
    keys: Value,
    values: Value,
    bias: Value,
    slots: Value | None = None,
    *,
    heads: int,
    cap: float = 0,
) -> list[Value]:
    """`projected` is the queries. With `slots`, it is the new keys, new values and queries."""
    queries, written = projected, []
    if slots is not None:
        new_keys, new_values, queries = op.Split(projected, axis=-1, num_outputs=3, outputs=3)
        keys = op.TensorScatter(keys, new_keys, slots, axis=1)
        values = op.TensorScatter(values, new_values, slots, axis=1)
        written = [keys, values]
    return [attend(op, queries, keys, values, bias, heads, cap), *written]


def half_linear(
    op: Builder, x: Value, weight: Value, bias: Value | None = None, floor: Value | None = None
) -> list[Value]:
    """`floor` is what is left of a ReLU once its bias has been folded into the next layer."""
    y = op.MatMul(x, weight)
    y = y if bias is None else op.Add(y, bias)
    return [y if floor is None else op.Max(y, floor)]


def half_norm(
    op: Builder,
    branch: Value,
    skip: Value,
    gain: Value,
    shift: Value | None = None,
    bias: Value | None = None,
    *,
    norm: str,
    epsilon: float,
) -> list[Value]:
    """Return the norm of branch + skip + bias, and that sum, which a node need not take."""
    settings = {"epsilon": epsilon, "domain": RUNTIME_DOMAIN, "outputs": 4}
    if norm == "rms":
        results = op.SkipSimplifiedLayerNormalization(branch, skip, gain, bias, **settings)
    else:
        results = op.SkipLayerNormalization(branch, skip, gain, shift, bias, **settings)
    return [results[0], results[3]]


def half_rank(
    op: Builder, products: Value, bias: Value | None, k: Value, wanted_ids: Value
) -> list[Value]:
    logits = products if bias is None else op.Add(products, bias)
    return rank(op, op.Cast(logits, to=ir.DataType.FLOAT), k, wanted_ids)


def fuse_for_cuda(decoder: ir.Model, config: Config) -> None:
    for node in list(decoder.graph):
        if node.op_type == "Attention" and config.d_head in _HEAD_SIZES:
            _fuse_attention(node)
        elif node.op_type in _NORMS and config.d_model in _WIDTHS and node.outputs[0].dtype == HALF:
            _fuse_norm(node, config.norm_first)
        elif node.op_type == "MatMul" and _is_fit_weight(node.inputs[1]):
            _fuse_linear(node)
    _fuse_ranking(decoder.graph)
    tidy(decoder)


def _fuse_attention(node: ir.Node) -> None:
    """It takes in the cache's writes too, unless rotation or grouping comes before them."""
    op = beside(node)
    settings = {"heads": node.attributes.get_int("q_num_heads"), "cap": cap_of(node)}
    queries, keys, values, bias = node.inputs[:4]
    assert queries is not None
    split = queries.producer()
    writes = [each for cache in (keys, values) if cache and (each := cache.producer())]
    if (
        split is None
        or split.op_type != "Split"
        or list(split.outputs) != [*(write.inputs[1] for write in writes), queries]
    ):
        fused = op.HalfAttention(queries, keys, values, bias, **settings, domain=KERNEL_DOMAIN)
        replace(node.outputs[0], fused)
        return
    operands = first_input(split), *map(first_input, writes), bias, writes[0].inputs[2]
    outputs = op.HalfAttention(*operands, **settings, domain=KERNEL_DOMAIN, outputs=3)
    for old, new in zip((node, *writes), outputs, strict=True):
        replace(old.outputs[0], new)


def _is_fit_weight(value: Value | None) -> bool:
    weight = value and value.const_value
    return bool(weight and weight.dtype == HALF and all(n % 8 == 0 for n in weight.shape.numpy()))


def _fuse_linear(node: ir.Node) -> None:
    """It takes in a bias and a floor, but not a GELU's bias, which ONNX Runtime fuses with that."""
    operands, result = list(node.inputs), node.outputs[0]
    columns = array_of(node.inputs[1]).shape[1:]
    for op_type in "Add", "Max":
        reader = _only_reader(result, op_type)
        term = reader.inputs[1] if reader else None
        fits = term and term.const_value and term.const_value.shape.numpy() == columns
        if reader and fits and not _only_reader(reader.outputs[0], "Gelu"):
            operands.append(term)
            result = reader.outputs[0]
        else:
            operands.append(None)
    replace(result, beside(node).HalfLinear(*operands, domain=KERNEL_DOMAIN))


def _only_reader(value: Value, op_type: str) -> ir.Node | None:
    readers = value.consumers()
    return readers[0] if [reader.op_type for reader in readers] == [op_type] else None


def _fuse_norm(node: ir.Node, norm_first: bool) -> None:
    """In a pre-norm model the residual sum is the layer's output, so it is always kept."""
    norm, operands = _NORMS[node.op_type], list(node.inputs)
    if norm == "rms":
        operands.insert(3, None)  # it has no shift
    normed, *_, summed = node.outputs
    used = [normed, summed] if norm_first or summed.uses() else [normed]
    settings = {"norm": norm, "epsilon": node.attributes.get_float("epsilon")}
    fused = beside(node).HalfNorm(*operands, **settings, domain=KERNEL_DOMAIN, outputs=len(used))
    for old, new in zip(used, fused if len(used) > 1 else [fused], strict=True):
        replace(old, new)


def _fuse_ranking(graph: ir.Graph) -> None:
    """The logits are then no output. A generator in fp32, or with a cap, is left as it is."""
    named = {value.name: value for value in (*graph.inputs, *graph.outputs)}
    if (generator := half_generator(graph)) is None:
        return
    bias = generator.inputs[2] if len(generator.inputs) > 2 else None
    generator.resize_inputs(2)  # Gemm would first fill all the logits with it
    operands = generator.outputs[0], bias, named["k"], named["wanted_ids"]
    ranked = Builder(graph, "ranking").HalfRank(*operands, domain=KERNEL_DOMAIN, outputs=4)
    graph.outputs.remove(named["logits"])
    for name, new in zip(OUTPUTS, ranked, strict=True):
        replace(named[name], new)
