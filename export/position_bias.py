"""Rewrite: T5's masked position bias comes from one table, with half the operators."""

import numpy as np
import onnx_ir as ir
import torch

from seqport.export.builder import beside, replace, scope_of
from seqport.model.layers import score_bias
from seqport.model.positions import RelativePositionBias
from seqport.model.transformer import Decoder


@torch.no_grad()
def look_up_position_bias(graph: ir.Graph, decoder: Decoder, positions: int) -> None:
    """The table is read by the number of slots that a beam sees from each one on.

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
