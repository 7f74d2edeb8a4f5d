"""Rewrite: runs of small operators become single CUDA kernels."""

import numpy as np
import onnx_ir as ir
import torch

from seqport.export.builder import RUNTIME_DOMAIN, beside, first_input, replace, scope_of
from seqport.model.layers import score_bias
from seqport.model.positions import RelativePositionBias
from seqport.model.transformer import Decoder

_WITH_SUM = {
    "LayerNormalization": "SkipLayerNormalization",
    "RMSNormalization": "SkipSimplifiedLayerNormalization",
}


def fuse_residual_norms(graph: ir.Graph) -> None:
    """Fuse each norm with the residual sum before it, and with that branch's last bias.

    ONNX Runtime does this itself only for a layer norm whose sum nothing else reads.
    """
    for norm in [node for node in graph if node.op_type in _WITH_SUM]:
        total = first_input(norm)
        adder = total.producer()
        if adder is None or adder.op_type != "Add" or ".layers." not in scope_of(adder):
            continue
        is_layer_norm = norm.op_type == "LayerNormalization"
        if any(v.uses() for v in norm.outputs[1:]) or (is_layer_norm and len(total.uses()) == 1):
            continue
        (skip, branch), bias = adder.inputs, None
        if branch and (last := branch.producer()) and last.op_type == "Add":
            branch, bias = last.inputs
        weights = [*norm.inputs[1:], None][: 1 + is_layer_norm]
        normed, _, _, summed = getattr(beside(adder), _WITH_SUM[norm.op_type])(
            *(branch, skip, *weights, bias),
            epsilon=norm.attributes.get_float("epsilon"),
            domain=RUNTIME_DOMAIN,
            outputs=4,
        )
        replace(norm.outputs[0], normed)
        graph.remove(norm, safe=True)
        if total.uses():
            replace(total, summed)
        for unused in (value for value in normed.producer().outputs if value.dtype is None):
            unused.name = ""


@torch.no_grad()
def look_up_position_bias(graph: ir.Graph, decoder: Decoder, positions: int) -> None:
    """Read T5's masked bias from one table, by the slots that a beam sees from each one on.

    That count is 1 at a beam's own slot, and is made 0 where the slot is hidden.
    """
    modules = decoder.named_modules(prefix="decoder")
    tables = {name: each for name, each in modules if isinstance(each, RelativePositionBias)}
    [mask] = [value for value in graph.inputs if value.name == "target_mask"]
    for node in [n for n in graph if n.op_type == "Transpose" and scope_of(n) in tables]:
        op, counts = beside(node), torch.arange(positions + 1)
        by_count = tables[scope_of(node)](torch.ones(1, 1, dtype=torch.int64), 2 - counts)
        table = score_bias(counts[None, None] > 0, by_count)[0, :, 0].T.numpy()
        seen = op.Cast(mask, to=ir.DataType.INT64)
        rows = op.Gather(table, op.Mul(op.CumSum(seen, np.int64(2), reverse=1), seen))
        rows.dtype = ir.DataType.FLOAT
        [masking] = node.outputs[0].consumers()
        replace(masking.outputs[0], op.Transpose(rows, perm=[0, 3, 1, 2]))
