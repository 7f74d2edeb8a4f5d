"""Preparing a linear layer's weights: smoothing, a rotation, and rounding to bytes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqport.export.int8.functions import HADAMARD, ROTATION

_ALPHA = 0.5  # SmoothQuant's
_CHUNK = 1 << 18  # weights at a time, which stay in the processor's cache


def smoothing_factors(input_rms: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Return what each input channel is divided by, and its weights are multiplied by.

    `weights` are the [outputs, inputs] matrices that read the input. Each counts equally.
    """
    squares = [torch.linalg.vector_norm(weight, dim=0).square() for weight in weights]
    norms = torch.stack([each / each.sum().clamp(min=1e-30) for each in squares]).sum(0).sqrt()
    # A channel that was small in the samples may not stay so. The weights' sizes are certain.
    return _with_floor(input_rms, 0.25) ** _ALPHA / _with_floor(norms, 0.01) ** (1 - _ALPHA)


def _with_floor(sizes: Tensor, share_of_median: float) -> Tensor:
    return sizes + share_of_median * sizes.median() + 1e-6 * sizes.max() + 1e-12


def rotate(x: Tensor) -> Tensor:
    """Pad the last axis to whole blocks, and multiply each block by the Hadamard matrix."""
    blocks = nn.functional.pad(x, (0, -x.shape[-1] % ROTATION)).unflatten(-1, (-1, ROTATION))
    return (blocks @ torch.from_numpy(HADAMARD)).flatten(-2)


def quantize_weight(weight: Tensor, factors: Tensor, rotated: bool) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] floats -> [inputs, outputs] bytes, and a scale for each output."""
    parts = []
    for rows in weight.split(max(1, _CHUNK // weight.shape[1])):
        smoothed = rotate(rows * (factors / ROTATION)) if rotated else rows * factors
        parts.append(round_columns(smoothed.T.contiguous()))
    matrices, scales = zip(*parts, strict=True)
    return torch.cat(matrices, dim=1), torch.cat(scales)


def round_columns(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Round each column so that the 16-bit sums of a processor without VNNI cannot overflow.

    Two neighbours add up to 128 at most. With 7-bit inputs, the kernels add a pair from each of
    four quads; of those eight weights, the ones with the same sign add up to 258 at most.
    """
    padded = nn.functional.pad(weight, (0, 0, 0, -len(weight) % 16))
    pairs, sizes = padded[::2] + padded[1::2], padded.abs()
    runs, run_sizes = (
        each.view(-1, 4, 2, weight.shape[1]).sum(1) for each in (pairs, sizes[::2] + sizes[1::2])
    )
    bounds = sizes.amax(0), pairs.abs().amax(0), (run_sizes + runs.abs()).amax((0, 1)) / 4
    scales = torch.stack(bounds).amax(0).clamp(min=1e-30) / 127
    return (weight / scales).round().to(torch.int8), scales
