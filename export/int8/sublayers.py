"""Quantized sublayers. Each is made from the eager model's, and is called as that is."""

from typing import Any

import torch
from torch import Tensor, nn

from seqport.export.int8.attention import FloatAttention, Int8Attention, Scales, static_scales
from seqport.export.int8.calibration import Statistics
from seqport.export.int8.linear import Projection, QuantizedLinear, can_absorb
from seqport.model.config import Config
from seqport.model.layers import KeyValue, Viewpoint
from seqport.model.positions import Rotation


class Sublayer(nn.Module):
    """The branch's first product takes in a norm before it, and its last the residual sum."""

    def __init__(self, eager: Any) -> None:
        super().__init__()
        self.norm_first: bool = eager.norm_first
        self.absorbs_norm = eager.norm_first and can_absorb(eager.norm)
        self.norm: nn.Module = nn.Identity() if self.absorbs_norm else eager.norm

    def first_product(self, eager: Any, statistics: Statistics, *layers: nn.Linear) -> Projection:
        norm = eager.norm if self.absorbs_norm else None
        return Projection(layers, statistics.inputs[layers[0]].rms, norm)

    def before(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.norm_first else x

    def after(self, total: Tensor) -> Tensor:
        return total if self.norm_first else self.norm(total)


class FeedForward(Sublayer):
    def __init__(self, eager: Any, config: Config, statistics: Statistics) -> None:
        super().__init__(eager)
        layers = (eager.w1, eager.gate) if config.gated else (eager.w1,)
        self.w1 = QuantizedLinear(self.first_product(eager, statistics, *layers))
        # Calibration misses most of a ReLU's rare features, but not the sums that they come from.
        is_sparse = config.activation == "relu" and not config.gated
        hidden = statistics.outputs[eager.w1] if is_sparse else statistics.inputs[eager.w2]
        self.w2 = QuantizedLinear(
            Projection([eager.w2], hidden.rms, activation=config.activation, gated=config.gated)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.after(self.w2(self.w1(self.before(x)), x))


class SelfAttention(Sublayer):
    """The encoder's. One product gives the queries, the keys and the values."""

    def __init__(
        self, eager: Any, config: Config, statistics: Statistics, scales: Scales | None = None
    ) -> None:
        super().__init__(eager)
        merged = self.first_product(eager, statistics, eager.W_Q, eager.W_K, eager.W_V)
        if scales is not None:
            centers = torch.zeros(config.d_attention), scales.key_center, scales.value_center
            merged.rescaled(torch.cat(scales[:3]), torch.cat(centers))
        self.merged = QuantizedLinear(merged)
        self.linear = _output_product(eager.linear, config, statistics, scales)
        self.widths = [config.d_attention, config.d_cache, config.d_cache]
        self.attention: nn.Module = FloatAttention(config)

    def project(self, x: Tensor, rotation: Rotation | None) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.merged(self.before(x)).split(self.widths, dim=2)
        return _rotated(queries, rotation), _rotated(keys, rotation), values

    def forward(self, x: Tensor, view: Viewpoint) -> tuple[Tensor, None]:
        mixed = self.attention(*self.project(x, view.rotation), view.bias)
        return self.after(self.linear(mixed, x)), None


class CachedSelfAttention(SelfAttention):
    def __init__(self, eager: Any, config: Config, statistics: Statistics) -> None:
        scales = static_scales(eager, config, statistics)
        super().__init__(eager, config, statistics, scales)
        self.attention = Int8Attention(config, scales)

    def forward(  # type: ignore[override]
        self, x: Tensor, view: Viewpoint, cache: KeyValue, slots: Tensor
    ) -> tuple[Tensor, KeyValue]:
        queries, keys, values = self.project(x, view.rotation)
        mixed, *written = self.attention(queries, *cache, view.bias, keys, values, slots)
        return self.after(self.linear(mixed, x)), KeyValue(*written)


class CrossAttention(Sublayer):
    def __init__(self, eager: Any, config: Config, statistics: Statistics) -> None:
        super().__init__(eager)
        self.scales = scales = static_scales(eager, config, statistics)
        queries = self.first_product(eager, statistics, eager.W_Q)
        keys, values = (_alone(each, statistics) for each in (eager.W_K, eager.W_V))
        self.W_Q = QuantizedLinear(queries.rescaled(scales.queries))
        self.W_K = QuantizedLinear(keys.rescaled(scales.keys, scales.key_center))
        self.W_V = QuantizedLinear(values.rescaled(scales.values, scales.value_center))
        self.linear = _output_product(eager.linear, config, statistics, scales)
        self.attention = Int8Attention(config, scales)

    def project(self, encoded: Tensor, rotation: Rotation | None) -> KeyValue:
        return self.attention.to_memory(_rotated(self.W_K(encoded), rotation), self.W_V(encoded))

    def forward(self, x: Tensor, memory: KeyValue, view: Viewpoint) -> Tensor:
        queries = _rotated(self.W_Q(self.before(x)), view.rotation)
        return self.after(self.linear(self.attention(queries, *memory, view.bias), x))


def _alone(layer: nn.Linear, statistics: Statistics) -> Projection:
    return Projection([layer], statistics.inputs[layer].rms)


def _output_product(
    layer: nn.Linear, config: Config, statistics: Statistics, scales: Scales | None
) -> QuantizedLinear:
    projection = _alone(layer, statistics)
    if scales is not None and projection.bias is not None:
        projection.bias += layer.weight @ scales.value_center.repeat(config.groups)
    return QuantizedLinear(projection)


def _rotated(x: Tensor, rotation: Rotation | None) -> Tensor:
    return rotation.apply(x) if rotation else x
