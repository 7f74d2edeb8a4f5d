"""A step's masked position bias, as in T5, from one table: half the operators of a trace."""

import numpy as np
import onnx_ir as ir
import torch

from seqport.export.builder import Builder, beside, replace, scope_of
from seqport.model.layers import score_bias
from seqport.model.positions import RelativePositionBias
from seqport.model.transformer import Decoder


@torch.no_grad()
def masked_position_bias(
    op: Builder, module: RelativePositionBias, mask: ir.Value, positions: int
) -> ir.Value:
    """The table is read by the number of slots that a beam sees from each one on.

    That count is 1 at a beam's own slot, and is made 0 where the slot is hidden.
    """
    counts = torch.arange(positions + 1)
    by_count = module(torch.ones(1, 1, dtype=torch.int64), 2 - counts)
    table = score_bias(counts[None, None] > 0, by_count)[0, :, 0].T.numpy()
    seen = op.Cast(mask, to=ir.DataType.INT64)
    rows = op.Gather(table, op.Mul(op.CumSum(seen, np.int64(2), reverse=1), seen))
    rows.dtype = ir.DataType.FLOAT
    bias: ir.Value = op.Transpose(rows, perm=[0, 3, 1, 2])
    return bias


def look_up_position_bias(graph: ir.Graph, decoder: Decoder, positions: int) -> None:
    """Put that table in place of what a traced decoder computes."""
    modules = decoder.named_modules(prefix="decoder")
    tables = {name: each for name, each in modules if isinstance(each, RelativePositionBias)}
    [mask] = [value for value in graph.inputs if value.name == "target_mask"]
    for node in [n for n in graph if n.op_type == "Transpose" and scope_of(n) in tables]:
        [masking] = node.outputs[0].consumers()
        bias = masked_position_bias(beside(node), tables[scope_of(node)], mask, positions)
        replace(masking.outputs[0], bias)
