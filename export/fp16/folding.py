"""Moving constants between the weights of a model about to be traced, to save whole operators."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqport.arrays import Ids
from seqport.export.fp16.halving import SAFE_PEAK
from seqport.export.operators import FusedStdNorm
from seqport.model.layers import FeedForward, Sublayer
from seqport.model.transformer import Stack, Transformer

_SMALLEST_SCALE = 2**-8  # below this, ordinary values would lose digits


class _Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return x * self.factor


class _Floor(nn.Module):
    floor: Tensor

    def __init__(self, floor: Tensor) -> None:
        super().__init__()
        self.register_buffer("floor", floor)

    def forward(self, x: Tensor) -> Tensor:
        return torch.maximum(x, self.floor)


@torch.no_grad()
def fold_relu_biases(model: Transformer) -> None:
    """relu(x + b) is max(x, -b) + b, and the next layer's bias can take that last sum."""
    for block in [module for module in model.modules() if isinstance(module, FeedForward)]:
        config = block.config
        if config.activation != "relu" or config.gated or not config.feed_forward_bias:
            continue
        bias, block.activation = block.w1.bias, _Floor(-block.w1.bias)
        block.w1.register_parameter("bias", None)
        block.w2.bias = nn.Parameter(block.w2.bias + block.w2.weight @ bias, False)


@torch.no_grad()
def fold_output_scale(model: Transformer) -> None:
    norm, generator = model.decoder.last_norm, model.generator
    if generator.scale != 1 and not isinstance(norm, nn.Identity):
        _multiply(norm, generator.scale)
        generator.scale = 1


@torch.no_grad()
def shrink_residuals(model: Transformer, pairs: Sequence[tuple[Ids, Ids]]) -> list[float]:
    """Scale each stack's residual stream into fp16's range, and return the two scales.

    T5's grows past 65,504. Where only norms read the stream, its scale changes nothing.
    """
    scales, stacks = [], (model.encoder, model.decoder)
    for stack, peak in zip(stacks, _residual_peaks(model, pairs), strict=True):
        scale = 2.0 ** -math.ceil(math.log2(max(1, 1.1 * peak / SAFE_PEAK)))
        only_norms_read = stack.config.norm_first and not isinstance(stack.norm, nn.Identity)
        scales.append(scale if only_norms_read and scale >= _SMALLEST_SCALE else 1.0)
        if scales[-1] != 1:
            _shrink(stack, scale)
    return scales


def _residual_peaks(model: Transformer, pairs: Sequence[tuple[Ids, Ids]]) -> list[float]:
    peaks = [0.0, 0.0]
    hooks = []
    for side, stack in enumerate((model.encoder, model.decoder)):

        def record(_: nn.Module, __: object, output: Tensor, side: int = side) -> None:
            x = output[0] if isinstance(output, tuple) else output
            peaks[side] = max(peaks[side], x.abs().max().item())

        for block in _sublayers(stack):
            hooks += [each.register_forward_hook(record) for each in (block, _branch_end(block))]
    for source, inputs in pairs:
        ids = torch.tensor([source])
        model(ids, torch.tensor([inputs]), torch.ones_like(ids, dtype=torch.bool))
    for hook in hooks:
        hook.remove()
    return peaks


def _shrink(stack: Stack, scale: float) -> None:
    stack.add_module("dropout", _Scale(scale))  # the embedding's last step, idle in inference
    for block in _sublayers(stack):
        _multiply(_branch_end(block), scale)
    for norm in (stack.norm, *(block.norm for block in _sublayers(stack))):
        assert isinstance(norm, FusedStdNorm | nn.LayerNorm | nn.RMSNorm)
        assert norm.eps is not None
        norm.eps *= scale if isinstance(norm, FusedStdNorm) else scale**2


def _sublayers(stack: Stack) -> list[Sublayer]:
    return [module for module in stack.modules() if isinstance(module, Sublayer)]


def _branch_end(block: Sublayer) -> nn.Module:
    return block.branch_norm or block.get_submodule(
        "w2" if isinstance(block, FeedForward) else "linear"
    )


def _multiply(module: nn.Module, factor: float) -> None:
    """The parameters are replaced, since the eager model shares them."""
    for name, weight in list(module.named_parameters()):
        setattr(module, name, nn.Parameter(weight * factor, False))
