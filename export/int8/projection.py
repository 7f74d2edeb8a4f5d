"""A linear layer's operands in int8, with the norm or the activation before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqport.export.int8.functions import ROTATION, in_panels
from seqport.export.int8.weights import quantize_weight, smoothing_factors

# A layer with fewer inputs spends little time in its product, so it uses all 8 bits.
_FEWEST_SEVEN_BIT_INPUTS = 256
_NORMS = {nn.RMSNorm: "rms", nn.LayerNorm: "layer"}


def can_absorb(norm: nn.Module) -> bool:
    return type(norm) in _NORMS


class Projection:
    """The quantized weights of layers that read one input, and how that input is quantized."""

    def __init__(
        self,
        layers: Sequence[nn.Linear],
        input_rms: Tensor,
        norm: Any = None,
        activation: str = "none",
        gated: bool = False,
    ) -> None:
        self.layers = layers
        factors = smoothing_factors(input_rms, [layer.weight for layer in layers])
        # A rotation would end a ReLU's sparsity, which the kernels gain more from.
        is_sparse = activation == "relu" and not gated
        parts = (quantize_weight(layer.weight, factors, not is_sparse) for layer in layers)
        self.matrix, self.scales = (torch.cat(each, dim=-1) for each in zip(*parts, strict=True))
        self.bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        self.factors, self.gain, self.shift = factors, 1 / factors, None
        if norm is not None:
            self.gain = norm.weight / factors
            self.shift = norm.bias / factors if isinstance(norm, nn.LayerNorm) else None
        is_wide = len(factors) >= _FEWEST_SEVEN_BIT_INPUTS
        self.attributes: dict[str, Any] = {
            "inputs": len(factors),
            "norm": "none" if norm is None else _NORMS[type(norm)],
            "epsilon": 0.0 if norm is None else float(norm.eps),
            "activation": "none" if is_sparse else activation,
            "gated": int(gated),
            "rotation": 0 if is_sparse else ROTATION,
            "rounding": "positive" if is_sparse else "seven_bit" if is_wide else "rows",
        }

    @property
    def vectors(self) -> tuple[Tensor | None, ...]:
        """The operands that follow the weight, in `Linear` and in `Rank`."""
        return self.scales, self.bias, self.gain, self.shift

    def panels(self) -> NDArray[np.int8]:
        return in_panels(self.matrix.numpy())

    def rescale(self, scales: Tensor, center: Tensor | float = 0) -> None:
        """Make each output come measured from its center in its own scale, ready to be rounded."""
        self.scales = self.scales / scales
        if self.bias is not None:
            self.bias = (self.bias - center) / scales
