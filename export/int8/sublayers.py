"""Sublayers as fused operators. A node is named for the module whose work it does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from torch import nn

from seqport.export.builder import KERNEL_DOMAIN, Builder
from seqport.export.int8.calibration import Statistics
from seqport.export.int8.functions import ACTIVATIONS, PROBABILITY_RANGE
from seqport.export.int8.positions import Rotation
from seqport.export.int8.projection import Projection, can_absorb
from seqport.export.int8.scales import Scales, static_scales
from seqport.export.operators import FusedStdNorm
from seqport.model.transformer import Transformer

Value = ir.Value


class Sublayers:
    """Appends to one graph. The products skip the rows where `mask` is false."""

    def __init__(
        self, graph: ir.Graph, twin: Transformer, statistics: Statistics, mask: Value | None = None
    ) -> None:
        self._graph, self._statistics, self._mask = graph, statistics, mask
        self._names = {module: name for name, module in twin.named_modules()}

    def op(self, module: nn.Module) -> Builder:
        return Builder(self._graph, self._names[module])

    def norm(self, norm: Any, x: Value) -> Any:
        op = self.op(norm)
        if isinstance(norm, nn.Identity):
            return x
        if isinstance(norm, FusedStdNorm):
            normed, _, inverse = op.LayerNormalization(x, norm.weight, epsilon=1e-12, outputs=3)
            divisor = op.Add(op.Mul(inverse, np.float32(norm.eps)), np.float32(1))
            return op.Add(op.Div(normed, divisor), norm.bias)
        if isinstance(norm, nn.RMSNorm):
            return op.RMSNormalization(x, norm.weight, epsilon=norm.eps)
        return op.LayerNormalization(x, norm.weight, norm.bias, epsilon=norm.eps)

    def feed_forward(self, sublayer: Any, x: Value) -> Value:
        config, statistics = sublayer.config, self._statistics
        activation, gated = config.activation, config.gated
        layers = [sublayer.w1, sublayer.gate] if gated else [sublayer.w1]
        branch, first = self._open(sublayer, x, layers)
        # Calibration misses most of a ReLU's rare features, but not the sums that they come from.
        is_sparse = activation == "relu" and not gated
        sizes = statistics.outputs[sublayer.w1] if is_sparse else statistics.inputs[sublayer.w2]
        last = Projection([sublayer.w2], sizes.rms, activation=activation, gated=gated)
        return self._close(sublayer, x, last, self._linear(first, branch))

    def prediction_head(self, head: Any, activation: str, x: Value) -> Value:
        """It stops before the head's norm, which the generator may take in."""
        return ACTIVATIONS[activation](
            self.op(head), self._linear(self._projection([head.linear]), x)
        )

    def self_attention(
        self,
        sublayer: Any,
        x: Value,
        bias: Value,
        turn: Rotation | None,
        cache: Sequence[Value] = (),
        slots: Value | None = None,
    ) -> list[Value]:
        """Return the output, and then any cache. Without a cache, it attends in floats."""
        config, op = sublayer.config, self.op(sublayer)
        branch, merged = self._open(sublayer, x, [sublayer.W_Q, sublayer.W_K, sublayer.W_V])
        scales = static_scales(sublayer, self._statistics) if cache else None
        if scales is not None:
            center = nn.functional.pad(scales.key_center, (config.d_attention, config.d_cache))
            merged.rescale(torch.cat([scales.queries, scales.keys, scales.values]), center)
        widths = [config.d_attention, config.d_cache, config.d_cache]
        queries, keys, values = op.Split(self._linear(merged, branch), widths, axis=-1, outputs=3)
        if turn:
            queries, keys = turn(op, queries), turn(op, keys)
        if cache:
            return self._attend(sublayer, x, queries, cache, bias, scales, (keys, values, slots))
        return self._attend(sublayer, x, queries, (keys, values), bias, None)

    def memory(self, sublayer: Any, encoded: Value, turn: Rotation | None) -> list[Value]:
        config, op = sublayer.config, self.op(sublayer)
        scales = static_scales(sublayer, self._statistics)
        to_keys, to_values = self._projection([sublayer.W_K]), self._projection([sublayer.W_V])
        to_keys.rescale(scales.keys, scales.key_center)
        to_values.rescale(scales.values)
        keys, values = self._linear(to_keys, encoded), self._linear(to_values, encoded)
        operands, heads = (turn(op, keys) if turn else keys, values), config.heads // config.groups
        return list(op.Int8Memory(*operands, heads=heads, domain=KERNEL_DOMAIN, outputs=2))

    def cross_attention(
        self, sublayer: Any, x: Value, memory: Sequence[Value], bias: Value, turn: Rotation | None
    ) -> Value:
        scales = static_scales(sublayer, self._statistics)
        branch, to_queries = self._open(sublayer, x, [sublayer.W_Q])
        to_queries.rescale(scales.queries)
        queries = self._linear(to_queries, branch)
        if turn:
            queries = turn(self.op(sublayer), queries)
        return self._attend(sublayer, x, queries, memory, bias, scales)[0]

    def _attend(
        self,
        sublayer: Any,
        x: Value,
        queries: Value,
        context: Sequence[Value],
        bias: Value,
        scales: Scales | None,
        update: Sequence[Value | None] = (),  # new keys, new values, and their slots in `context`
    ) -> list[Value]:
        config, op = sublayer.config, self.op(sublayer.attention)
        last = self._projection([sublayer.linear])
        if config.groups > 1:  # as in `FusedAttention`
            queries = op.Reshape(queries, [0, -1, config.d_cache])
            bias = _by_group(op, bias, config.groups)
        heads, cap = config.heads // config.groups, float(config.score_cap or 0)
        attributes = {"heads": heads, "cap": cap, "domain": KERNEL_DOMAIN}
        if scales is None:
            mixed, written = op.FloatAttention(queries, *context, bias, **attributes), []
        else:
            operands = queries, *context, bias, scales.scores, scales.values / PROBABILITY_RANGE
            made = op.Int8Attention(*operands, *update, **attributes, outputs=3 if update else 1)
            mixed, *written = made if update else [made]
        if config.groups > 1:
            mixed = op.Reshape(mixed, [0, -1, config.d_attention])
        return [self._close(sublayer, x, last, mixed), *written]

    def _open(self, sublayer: Any, x: Value, layers: list[nn.Linear]) -> tuple[Value, Projection]:
        """Return a branch's input and its first product, which takes in a norm if it can."""
        if sublayer.norm_first and can_absorb(sublayer.norm):
            return x, self._projection(layers, sublayer.norm)
        return self.norm(sublayer.norm, x) if sublayer.norm_first else x, self._projection(layers)

    def _close(self, sublayer: Any, x: Value, last: Projection, branch: Value) -> Value:
        if sublayer.branch_norm:
            total = self.op(sublayer).Add(
                x, self.norm(sublayer.branch_norm, self._linear(last, branch))
            )
        else:
            total = self._linear(last, branch, residual=x)
        return total if sublayer.norm_first else self.norm(sublayer.norm, total)

    def _projection(self, layers: list[nn.Linear], norm: nn.Module | None = None) -> Projection:
        return Projection(layers, self._statistics.inputs[layers[0]].rms, norm)

    def _linear(self, projection: Projection, x: Value, residual: Value | None = None) -> Any:
        op = self.op(projection.layers[0])
        operands = x, op.constant(projection.panels(), "weight"), *projection.vectors
        y = op.Linear(
            *operands, residual, self._mask, **projection.attributes, domain=KERNEL_DOMAIN
        )
        # Shape inference cannot follow the body, and without a width it gets attention's wrong.
        y.dtype, y.shape = ir.DataType.FLOAT, ir.Shape([None, None, len(projection.scales)])
        return y


def _by_group(op: Builder, bias: Value, groups: int) -> Any:
    """[batch, 1 or heads, queries, keys] -> [batch, 1 or key heads, queries * group, keys]"""
    bias = op.Expand(bias, op.Max(op.Shape(bias), [1, groups, 1, 1]))
    split = op.Reshape(bias, op.Concat([0, -1, groups], op.Shape(bias, start=2), axis=0))
    joined = op.Concat([0, 0, -1], op.Shape(bias, start=3), axis=0)
    return op.Reshape(op.Transpose(split, perm=[0, 1, 3, 2, 4]), joined)
