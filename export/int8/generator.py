"""The generator in int8, and the embedding tables, which may be the same weights."""

from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import Tensor

from seqport.export.builder import KERNEL_DOMAIN, Builder
from seqport.export.int8 import screen
from seqport.export.int8.calibration import Statistics
from seqport.export.int8.functions import HADAMARD, ROTATION
from seqport.export.int8.projection import Projection, can_absorb
from seqport.export.int8.weights import rotate
from seqport.model.transformer import Transformer


class Generator:
    """It ranks its logits without storing them."""

    def __init__(self, twin: Transformer, statistics: Statistics) -> None:
        layer, scale = twin.generator.linear, twin.generator.scale
        self.has_norm, self._cap = can_absorb(twin.decoder.last_norm), twin.config.logit_cap
        norm = twin.decoder.last_norm if self.has_norm else None
        self._projection = own = Projection([layer], statistics.inputs[layer].rms, norm)
        own.gain, own.shift = own.gain * scale, None if own.shift is None else own.shift * scale
        self._screen: screen.Screen | None = None
        if screen.is_screened(*own.matrix.shape):
            samples = rotate(statistics.hidden_states / own.factors)
            arrays = (each.numpy() for each in (own.matrix, own.scales, samples))
            self._weight, self._screen = screen.screened(*arrays)
        else:
            self._weight = own.panels()

    def rank(self, op: Builder, hidden: ir.Value, k: ir.Value, wanted: ir.Value) -> list[ir.Value]:
        own = self._projection
        operands = hidden, op.constant(self._weight, "weight"), *own.vectors, k, wanted
        attributes = own.attributes | {"vocabulary": len(own.scales), "domain": KERNEL_DOMAIN}
        attributes["cap"] = float(self._cap or 0)
        return list(op.Rank(*operands, *self._screen or (), **attributes, outputs=4))

    def look_up(self, op: Builder, table: Tensor, ids: ir.Value) -> Any:
        """Embed ids. A screened generator is stored by id, so a tied table is read from it."""
        own = self._projection
        if self._screen is None or not torch.equal(table, own.layers[0].weight):
            scales = torch.linalg.vector_norm(table, torch.inf, dim=1).clamp(min=1e-30) / 127
            return _rows(op, (table / scales[:, None]).round_().to(torch.int8), scales, ids)
        blocks = op.Reshape(_rows(op, self._weight, own.scales, ids), [0, 0, -1, ROTATION])
        rows = op.Reshape(op.MatMul(blocks, HADAMARD), [0, 0, -1])
        if table.shape[1] % ROTATION:
            rows = op.Slice(rows, [0], [table.shape[1]], [2])
        return op.Div(rows, own.factors)


def _rows(op: Builder, weight: Tensor | np.ndarray, scales: Tensor, ids: ir.Value) -> Any:
    rows = op.Cast(op.Gather(op.constant(weight, "weight"), ids), to=ir.DataType.FLOAT)
    return op.Mul(rows, op.Gather(scales[:, None], ids))
