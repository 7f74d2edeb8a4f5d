"""Rewrite: end the decoder with the few scores that a search reads, so that logits stay put."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from seqport.export.builder import Builder

_BLOCK = 128
OUTPUTS: dict[str, str | int] = {  # with the width of each
    "top_ids": "candidates",
    "top_logits": "candidates",
    "wanted_logits": "wanted",
    "log_normalizer": 1,
}


def add_ranking(graph: ir.Graph, ranking: Callable[..., list[ir.Value]]) -> None:
    """`ranking` is called as `rank` is, on the first output. Only logits stay an output."""
    k = ir.val("k", ir.DataType.INT64, [1])
    wanted_ids = ir.val("wanted_ids", ir.DataType.INT64, ["hypotheses", "wanted"])
    graph.inputs.extend([k, wanted_ids])
    ranked = ranking(Builder(graph, "ranking"), graph.outputs[0], k, wanted_ids)
    first = int(graph.outputs[0].name == "logits")
    if not first:
        graph.outputs.pop(0)
    for place, (value, (name, width)) in enumerate(
        zip(ranked, OUTPUTS.items(), strict=True), first
    ):
        value.name, value.shape = name, ir.Shape(["hypotheses", width])
        value.dtype = ir.DataType.INT64 if name == "top_ids" else ir.DataType.FLOAT
        graph.outputs.insert(place, value)


def rank(
    op: Builder, logits: ir.Value, k: ir.Value, wanted: ir.Value, blocks_of: int | None = None
) -> list[ir.Value]:
    """Given the vocabulary's size as `blocks_of`, find the best by blocks.

    That is for the CPU alone: on CUDA its ReduceMax would need cuDNN.
    """
    top_logits, top_ids = (
        _top_by_blocks(op, logits, k, blocks_of) if blocks_of else op.TopK(logits, k, outputs=2)
    )
    # LogSoftmax is one fused kernel on both devices, and ReduceLogSumExp is on neither.
    normalizers = op.Sub(top_logits, op.GatherElements(op.LogSoftmax(logits), top_ids, axis=1))
    wanted_logits = op.GatherElements(logits, wanted, axis=1)
    return [top_ids, top_logits, wanted_logits, op.Slice(normalizers, [0], [1], [1])]


def _top_by_blocks(
    op: Builder, logits: ir.Value, k: ir.Value, vocabulary: int
) -> tuple[ir.Value, ir.Value]:
    """The best k lie in the k blocks with the highest maxima, and a maximum is quick to find."""
    count = -(-vocabulary // _BLOCK)
    if spare := count * _BLOCK - vocabulary:
        logits = op.Pad(logits, [0, 0, 0, spare], np.float32(-np.inf))
    blocks = op.Reshape(logits, [0, count, _BLOCK])
    _, chosen = op.TopK(op.ReduceMax(blocks, [2]), op.Min(k, [count]), axis=1, outputs=2)
    contenders = op.Flatten(op.GatherND(blocks, chosen, batch_dims=1))
    ids = op.Flatten(op.Add(op.Mul(chosen, _BLOCK), np.arange(_BLOCK)))
    top_logits, places = op.TopK(contenders, k, outputs=2)
    return top_logits, op.GatherElements(ids, places, axis=1)
