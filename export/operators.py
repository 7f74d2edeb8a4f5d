"""Stand-ins for some modules, which trace to the fused ONNX operators that do their jobs."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from onnxscript.onnx_opset import opset24 as op
from torch import Tensor, nn

from seqport.model.config import Config
from seqport.model.layers import CacheWriter, MultiHeadAttention, SelfAttention, StdNorm, soft_cap
from seqport.model.transformer import Transformer

OPSET = 24  # TensorScatter needs it, and CUDA has no Attention kernel for 25


@torch.library.custom_op("seqport::attention", mutates_args=())
def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, heads: int, cap: float) -> Tensor:
    """A cap of 0 is none, as in ONNX."""
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    attended = (soft_cap(q @ k.mT, cap or None) + bias).softmax(3) @ v
    return attended.transpose(1, 2).flatten(2)


@torch.library.custom_op("seqport::write_cache", mutates_args=())
def write_cache(cache: Tensor, update: Tensor, slots: Tensor) -> Tensor:
    return CacheWriter()(cache, update, slots)


attention.register_fake(lambda q, *_: torch.empty_like(q))
write_cache.register_fake(lambda cache, *_: torch.empty_like(cache))


def _attention(q: Any, k: Any, v: Any, bias: Any, heads: int, cap: float) -> Any:
    settings: dict[str, Any] = {"q_num_heads": heads, "kv_num_heads": heads, "softcap": cap}
    return op.Attention(q, k, v, bias, **settings, scale=1.0)[0]


def _write_cache(cache: Any, update: Any, slots: Any) -> Any:
    return op.TensorScatter(cache, update, slots, axis=1)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.seqport.attention.default: _attention,
    torch.ops.seqport.write_cache.default: _write_cache,
}


class FusedAttention(nn.Module):
    """Its queries come already scaled: the CPU's vector-by-matrix kernel takes no factor.

    The heads that share a key head go in as further queries of that head, so grouped queries
    need no kernel of their own. Their channels are laid out [group member, key head, size].
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.groups, self.heads = config.groups, config.heads // config.groups
        self.cap = float(config.score_cap or 0)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        if self.groups == 1:
            return attention(queries, keys, values, bias, self.heads, self.cap)
        rows = queries.reshape(queries.shape[0], -1, keys.shape[2])
        bias = bias.unflatten(1, (-1, min(self.groups, bias.shape[1]))).transpose(2, 3)
        bias = bias.expand(-1, -1, -1, self.groups, -1).flatten(2, 3)
        return attention(rows, keys, values, bias, self.heads, self.cap).reshape(queries.shape)


class FusedStdNorm(nn.Module):
    """A LayerNormalization, corrected by the deviation that it found. It needs no reduction."""

    def __init__(self, norm: StdNorm) -> None:
        super().__init__()
        to_biased = (1 - 1 / len(norm.weight)) ** 0.5
        self.weight, self.bias = nn.Parameter(norm.weight * to_biased, False), norm.bias
        self.eps = norm.eps * to_biased

    def forward(self, x: Tensor) -> Tensor:
        normed, _, inverse = torch.native_layer_norm(x, x.shape[-1:], self.weight, None, 1e-12)
        return normed / (inverse * self.eps + 1) + self.bias


class InPlaceCacheWriter(nn.Module):
    def forward(self, cache: Tensor, update: Tensor, first_slots: Tensor) -> Tensor:
        return write_cache(cache, update, first_slots)


def traceable(model: Transformer, positions: int) -> Transformer:
    """A copy of `model` on the same weights, with the stand-ins and only the positions needed."""
    twin = copy.deepcopy(model, {id(t): t for t in (*model.parameters(), *model.buffers())})
    for module in list(twin.modules()):
        if isinstance(module, MultiHeadAttention):
            _arrange_queries(module, module.config)
            module.add_module("attention", FusedAttention(module.config))
        if isinstance(module, SelfAttention):
            module.add_module("write", InPlaceCacheWriter())
        for name, child in list(module.named_children()):
            if isinstance(child, StdNorm):
                module.add_module(name, FusedStdNorm(child))
    for stack in twin.encoder, twin.decoder:
        if stack.pos is not None:
            stack.pos.pe = stack.pos.pe[:, :positions].clone()
        if (rotary := stack.rotary) is not None:
            rotary.cos, rotary.sin = rotary.cos[:positions].clone(), rotary.sin[:positions].clone()
    twin.generator.cap = None  # each precision caps its logits in fp32, as it ranks them
    return twin.eval()


def _arrange_queries(module: MultiHeadAttention, config: Config) -> None:
    """Scale the queries, and order the heads, as `FusedAttention` takes them."""
    channels = torch.arange(config.d_attention).view(-1, config.groups, config.d_head)
    order = channels.transpose(0, 1).flatten()
    for name, weight in list(module.W_Q.named_parameters()):
        setattr(module.W_Q, name, nn.Parameter(weight[order] * module.attention.scale, False))
    if config.groups > 1:
        module.linear.weight = nn.Parameter(module.linear.weight[:, order], False)
