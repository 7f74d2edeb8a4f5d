"""Masks, relative positions and rotary positions, as `seqport.model.positions` computes them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir

from seqport.export.builder import Builder
from seqport.model.layers import HIDDEN_SCORE
from seqport.model.positions import RelativePositionBias, RotaryEmbedding

Rotation = Callable[[Builder, ir.Value], ir.Value]  # turns [batch, length, heads * size]


def masking(op: Builder, mask: ir.Value) -> Any:
    return op.Where(mask, np.float32(0), np.float32(HIDDEN_SCORE))


def relative_bias(op: Builder, table: RelativePositionBias, positions: ir.Value) -> Any:
    """[length] -> [heads, length, length]"""
    offsets = op.Sub(op.Add(positions, table.reach), op.Unsqueeze(positions, [1]))
    by_offset = table.scores(table.buckets).T
    return op.Gather(by_offset, op.Clip(offsets, 0, 2 * table.reach), axis=1)


def rotation(op: Builder, rotary: RotaryEmbedding, positions: ir.Value) -> Rotation:
    """`positions` is [batch or 1, length]."""
    cos, sin = (op.Gather(table[:, None], positions) for table in (rotary.cos, rotary.sin))

    def apply(op: Builder, x: ir.Value) -> Any:
        heads = op.Reshape(x, [0, 0, -1, len(rotary.partners)])
        partners = op.Gather(heads, rotary.partners, axis=3)
        return op.Reshape(op.Add(op.Mul(heads, cos), op.Mul(partners, sin)), [0, 0, -1])

    return apply
