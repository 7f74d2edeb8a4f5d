"""The sublayers of a Transformer. Their attribute names are the reference checkpoint's keys."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqport.model.config import Activation, Config
from seqport.model.positions import Rotation

HIDDEN_SCORE = -1e30  # fused kernels rescale their scores, which would overflow fp32's lowest
ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": nn.functional.relu,
    "gelu": nn.functional.gelu,
    "gelu_tanh": partial(nn.functional.gelu, approximate="tanh"),
    "silu": nn.functional.silu,
}


class KeyValue(NamedTuple):
    keys: Tensor  # [batch, length, key heads * size]
    values: Tensor


class Viewpoint(NamedTuple):
    """What attention knows of its queries' positions, and which keys they may see."""

    bias: Tensor  # [batch, 1 or heads, queries, keys], added to the scores
    rotation: Rotation | None = None


class StdNorm(nn.Module):
    """The norm of "The Annotated Transformer", which adds epsilon outside the square root."""

    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(x, dim=-1, keepdim=True)
        return self.weight * (x - mean) / (deviation + self.eps) + self.bias


def make_norm(config: Config) -> nn.Module:
    kind = {"layer": nn.LayerNorm, "rms": nn.RMSNorm, "std": StdNorm}[config.norm]
    return kind(config.d_model, eps=config.norm_eps)


def soft_cap(x: Tensor, cap: float | None) -> Tensor:
    return x if cap is None else cap * torch.tanh(x / cap)


def score_bias(mask: Tensor, position_bias: Tensor) -> Tensor:
    """Turn a mask, true where attention is allowed, into what attention adds to its scores.

    [batch, queries, keys] -> [batch, 1 or heads, queries, keys]
    """
    hidden = max(torch.finfo(position_bias.dtype).min, HIDDEN_SCORE)
    return torch.where(mask[:, None], position_bias, hidden)


class ScaledDotProductAttention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.size, self.groups, self.cap = config.d_head, config.groups, config.score_cap
        self.scale = config.query_scale or (config.d_head**-0.5 if config.scale_attention else 1.0)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """Each of the three, like the result, is [batch, length, heads * size]."""
        q, k, v = (x.unflatten(2, (-1, self.size)).transpose(1, 2) for x in (queries, keys, values))
        k, v = (x.repeat_interleave(self.groups, dim=1) for x in (k, v))
        scores = q @ k.transpose(2, 3) * self.scale  # [batch, heads, queries, keys]
        weights = self.dropout((soft_cap(scores, self.cap) + bias).softmax(dim=-1))
        return (weights @ v).transpose(1, 2).flatten(2)


class CacheWriter(nn.Module):
    def forward(self, cache: Tensor, update: Tensor, first_slots: Tensor) -> Tensor:
        """Return `cache` with each sentence's rows of `update` written from its first slot on."""
        slots = first_slots[:, None] + torch.arange(update.shape[1], device=update.device)
        return cache.scatter(1, slots[:, :, None].expand_as(update), update)


class Sublayer(nn.Module):
    """A residual branch, with a norm either at its start or after its sum."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.norm_first = config, config.norm_first
        self.norm = make_norm(config)
        self.branch_norm = make_norm(config) if config.branch_norm else None

    def branch(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.norm_first else x

    def join(self, x: Tensor, branch: Tensor) -> Tensor:
        branch = self.branch_norm(branch) if self.branch_norm else branch
        return x + branch if self.norm_first else self.norm(x + branch)


class MultiHeadAttention(Sublayer):
    def __init__(self, config: Config, d_context: int) -> None:
        super().__init__(config)
        outer, inner, bias = config.d_model, config.d_attention, config.attention_bias
        self.W_Q = nn.Linear(outer, inner, bias)
        self.W_K = nn.Linear(d_context, config.d_cache, bias)
        self.W_V = nn.Linear(d_context, config.d_cache, bias)
        self.linear = nn.Linear(inner, outer, bias)
        self.attention = ScaledDotProductAttention(config)

    def project(self, x: Tensor, rotation: Rotation | None) -> KeyValue:
        return KeyValue(rotation.apply(self.W_K(x)) if rotation else self.W_K(x), self.W_V(x))

    def attend(self, x: Tensor, context: KeyValue, view: Viewpoint) -> Tensor:
        queries = view.rotation.apply(self.W_Q(x)) if view.rotation else self.W_Q(x)
        return self.linear(self.attention(queries, *context, view.bias))


class SelfAttention(MultiHeadAttention):
    def __init__(self, config: Config) -> None:
        super().__init__(config, config.d_model)
        self.write = CacheWriter()

    def forward(
        self, x: Tensor, view: Viewpoint, cache: KeyValue | None = None, slots: Tensor | None = None
    ) -> tuple[Tensor, KeyValue]:
        """Attend to `x` itself or, given a cache, to the cache with `x` written at `slots`."""
        branch = self.branch(x)
        context = self.project(branch, view.rotation)
        if cache is not None:
            context = KeyValue(
                self.write(cache.keys, context.keys, slots),
                self.write(cache.values, context.values, slots),
            )
        return self.join(x, self.attend(branch, context, view)), context


class CrossAttention(MultiHeadAttention):
    def forward(self, x: Tensor, memory: KeyValue, view: Viewpoint) -> Tensor:
        return self.join(x, self.attend(self.branch(x), memory, view))


class FeedForward(Sublayer):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        outer, inner, bias = config.d_model, config.d_ff, config.feed_forward_bias
        self.w1 = nn.Linear(outer, inner, bias)
        self.gate = nn.Linear(outer, inner, bias) if config.gated else None
        self.w2 = nn.Linear(inner, outer, bias)
        self.activation = ACTIVATIONS[config.activation]
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.branch(x)
        hidden = self.activation(self.w1(branch))
        if self.gate is not None:
            hidden = hidden * self.gate(branch)
        return self.join(x, self.dropout(self.w2(hidden)))


class PredictionHead(nn.Module):
    """What BERT puts between its last layer and its output matrix."""

    def __init__(self, config: Config, activation: Activation) -> None:
        super().__init__()
        self.linear = nn.Linear(config.d_model, config.d_model)
        self.activation = ACTIVATIONS[activation]
        self.norm = make_norm(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.activation(self.linear(x)))
