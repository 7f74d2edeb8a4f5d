"""Rewrite: end the decoder with the few scores that a search reads, so that logits stay put."""

import onnx_ir as ir

from seqport.export.builder import Builder


def add_ranking(graph: ir.Graph) -> None:
    logits, op = graph.outputs[0], Builder(graph, "ranking")
    k = ir.val("k", ir.DataType.INT64, [1])
    wanted_ids = ir.val("wanted_ids", ir.DataType.INT64, ["hypotheses", "wanted"])
    graph.inputs.extend([k, wanted_ids])

    top_logits, top_ids = op.TopK(logits, k, outputs=2)
    # LogSoftmax is one fused kernel on both devices, and ReduceLogSumExp is on neither.
    first = [0], [1], [1]
    best = op.GatherElements(op.LogSoftmax(logits), op.Slice(top_ids, *first), axis=1)
    outputs = (
        ("top_ids", top_ids, "candidates"),
        ("top_logits", top_logits, "candidates"),
        ("wanted_logits", op.GatherElements(logits, wanted_ids, axis=1), "wanted"),
        ("log_normalizer", op.Sub(op.Slice(top_logits, *first), best), 1),
    )
    for place, (name, value, width) in enumerate(outputs, 1):
        value.name, value.shape = name, ir.Shape(["hypotheses", width])
        value.dtype = ir.DataType.INT64 if value is top_ids else ir.DataType.FLOAT
        graph.outputs.insert(place, value)
