"""The embedding tables and the generator in int8."""

import onnx_ir as ir
import torch
from torch import Tensor, nn

from seqport.export.builder import KERNEL_DOMAIN, Builder
from seqport.export.int8 import screen
from seqport.export.int8.calibration import Statistics
from seqport.export.int8.functions import HADAMARD, ROTATION, in_panels
from seqport.export.int8.linear import Projection, can_absorb
from seqport.export.int8.weights import rotate
from seqport.export.operators import standard
from seqport.model.transformer import Transformer


class Generator:
    """It takes over the decoder's last norm, and ranks its logits without storing them."""

    def __init__(self, twin: Transformer, statistics: Statistics) -> None:
        layer, scale, norm = twin.generator.linear, twin.generator.scale, None
        if can_absorb(twin.decoder.norm):
            norm, twin.decoder.norm = twin.decoder.norm, nn.Identity()
        self._eager_weight = layer.weight
        self.projection = own = Projection([layer], statistics.inputs[layer].rms, norm)
        own.gain, own.shift = own.gain * scale, None if own.shift is None else own.shift * scale
        self.screen: screen.Screen | None = None
        matrix = own.matrix.numpy()
        if screen.is_screened(*matrix.shape):
            samples = rotate(statistics.hidden_states / own.factors)
            self.weight, self.screen = screen.screened(matrix, own.scales.numpy(), samples.numpy())
        else:
            self.weight = in_panels(matrix)

    def holds(self, table: Tensor) -> bool:
        """Whether this table is the generator's weight, and that is stored by id."""
        return self.screen is not None and torch.equal(table, self._eager_weight)

    def rank(self, op: Builder, hidden: ir.Value, k: ir.Value, wanted: ir.Value) -> list[ir.Value]:
        own = self.projection
        vectors = own.scales, own.bias, own.gain, own.shift
        arrays = (None if each is None else each.numpy() for each in vectors)
        operands = hidden, op.constant(self.weight, "weight"), *arrays, k, wanted
        attributes = own.attributes | {"vocabulary": len(own.scales), "domain": KERNEL_DOMAIN}
        return list(op.Rank(*operands, *self.screen or (), **attributes, outputs=4))


class QuantizedEmbedding(nn.Module):
    """Bytes, with a scale for each id."""

    weight: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor, scales: Tensor | None = None) -> None:
        super().__init__()
        if scales is None:
            scales = torch.linalg.vector_norm(weight, torch.inf, dim=1).clamp(min=1e-30) / 127
            weight = (weight / scales[:, None]).round_().to(torch.int8)
        self.register_buffer("weight", weight)
        self.register_buffer("scales", scales[:, None])

    def forward(self, ids: Tensor) -> Tensor:
        rows, scales = (nn.functional.embedding(ids, each) for each in (self.weight, self.scales))
        return rows.float() * scales


class TiedEmbedding(QuantizedEmbedding):
    """The generator's rows, with their rotation and smoothing undone. They are stored once."""

    hadamard: Tensor
    factors: Tensor

    def __init__(self, generator: Generator) -> None:
        super().__init__(torch.from_numpy(generator.weight), generator.projection.scales)
        self.register_buffer("hadamard", torch.from_numpy(HADAMARD))
        self.register_buffer("factors", generator.projection.factors)

    def forward(self, ids: Tensor) -> Tensor:
        blocks = _split_last_axis(super().forward(ids), -1, ROTATION) @ self.hadamard
        return _split_last_axis(blocks, -1)[..., : len(self.factors)] / self.factors


def _split_last_axis(x: Tensor, *sizes: int) -> Tensor:
    """A constant shape spares the operators that would compute one at each step."""
    shape = x.reshape(*x.shape[:2], *sizes).shape
    return standard("Reshape", (x, torch.tensor([0, 0, *sizes])), x.dtype, shape)
