"""Stand-ins for two modules, each of which traces to the single ONNX operator that does its job."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from onnxscript.onnx_opset import opset24 as op
from torch import Tensor, nn

from seqport.model.layers import CacheWriter, MultiHeadAttention, SelfAttention
from seqport.model.transformer import Transformer

OPSET = 24  # TensorScatter needs it, and CUDA has no Attention kernel for 25


@torch.library.custom_op("seqport::attention", mutates_args=())
def attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, heads: int) -> Tensor:
    q, k, v = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    attended = nn.functional.scaled_dot_product_attention(q, k, v, bias, scale=1)
    return attended.transpose(1, 2).flatten(2)


@torch.library.custom_op("seqport::write_cache", mutates_args=())
def write_cache(cache: Tensor, update: Tensor, slots: Tensor) -> Tensor:
    return CacheWriter()(cache, update, slots)


attention.register_fake(lambda q, *_: torch.empty_like(q))
write_cache.register_fake(lambda cache, *_: torch.empty_like(cache))


def _attention(q: Any, k: Any, v: Any, bias: Any, heads: int) -> Any:
    return op.Attention(q, k, v, bias, q_num_heads=heads, kv_num_heads=heads, scale=1.0)[0]


def _write_cache(cache: Any, update: Any, slots: Any) -> Any:
    return op.TensorScatter(cache, update, slots, axis=1)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.seqport.attention.default: _attention,
    torch.ops.seqport.write_cache.default: _write_cache,
}


class FusedAttention(nn.Module):
    """Its queries come already scaled: the CPU's vector-by-matrix kernel takes no factor."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        return attention(queries, keys, values, bias, self.heads)


class InPlaceCacheWriter(nn.Module):
    def forward(self, cache: Tensor, update: Tensor, first_slots: Tensor) -> Tensor:
        return write_cache(cache, update, first_slots)


def traceable(model: Transformer, positions: int) -> Transformer:
    """A copy of `model` on the same weights, with the stand-ins and only the positions needed."""
    twin = copy.deepcopy(model, {id(t): t for t in (*model.parameters(), *model.buffers())})
    for module in list(twin.modules()):
        if isinstance(module, MultiHeadAttention):
            for name, weight in list(module.W_Q.named_parameters()):
                setattr(module.W_Q, name, nn.Parameter(weight * module.attention.scale, False))
            module.add_module("attention", FusedAttention(module.attention.heads))
        if isinstance(module, SelfAttention):
            module.add_module("write", InPlaceCacheWriter())
    for stack in twin.encoder, twin.decoder:
        if stack.pos is not None:
            stack.pos.pe = stack.pos.pe[:, :positions].clone()
    return twin.eval()
