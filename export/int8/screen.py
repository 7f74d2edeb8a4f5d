"""The operands with which the `Rank` kernel estimates logits. docs/kernels.md has the method.

Each two weights of an id become one 4-bit code. The codebook is the same for every model, and
suits Gaussian weights, which a rotation of the inputs gives.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Floats

_BLOCK = 64  # ids whose codes lie side by side
_INPUT_MULTIPLE, _MOST_INPUTS = 32, 8192  # what the kernel accepts
_LEAST_INPUTS, _LEAST_VOCABULARY = 256, 8192
_GRID, _CELLS_PER_UNIT = 64, 8  # a pair's nearest code is looked up in a square grid
_IDS_AT_ONCE = 4 * _BLOCK  # few enough to stay in the cache


class Screen(NamedTuple):
    """`Rank`'s operands after `wanted_ids`, in order. Ids are padded to a multiple of 64."""

    codes: NDArray[np.uint8]  # [ids / 64, inputs / 4, 64], two in a byte, the first in its low half
    codebook: Floats  # [2, 8]; codes 8 to 15 are the negatives of these points
    means: Floats  # [2, inputs]: the mean of the ids' weights, and the mean input's direction
    factors: Floats  # [2, ids]: the codes' scale, and the centred weights times that direction
    distortion: Floats  # [1]: the mean squared error of a coded weight, at a scale of 1


def is_screened(inputs: int, vocabulary: int) -> bool:
    """Return whether the kernel can screen a generator of this size, and gains by it."""
    fits = inputs % _INPUT_MULTIPLE == 0 and _LEAST_INPUTS <= inputs <= _MOST_INPUTS
    return fits and vocabulary >= _LEAST_VOCABULARY


def screened(
    weight: NDArray[np.int8] | Floats, scales: Floats, samples: Floats
) -> tuple[NDArray[np.int8], Screen]:
    """Return `Rank`'s row-major weight, [vocabulary, inputs], and its screen.

    `weight` holds integers, as [inputs, vocabulary]. `samples` is [rows, inputs], as they are just
    before quantization. They only make the estimates closer, and any other input is as valid.
    """
    matrix = np.ascontiguousarray(weight.T, np.int8)
    vocabulary, inputs = matrix.shape
    scales = scales.astype(np.float32).reshape(vocabulary)
    parts = [slice(at, at + _IDS_AT_ONCE) for at in range(0, vocabulary, _IDS_AT_ONCE)]
    mean = np.sum([scales[ids] @ matrix[ids] for ids in parts], axis=0) / np.float32(vocabulary)
    direction = samples.mean(0).astype(np.float32)
    direction /= max(np.linalg.norm(direction), 1e-12)

    padded = vocabulary + -vocabulary % _BLOCK
    codes = np.zeros((padded, inputs // 4), np.uint8)
    factors = np.zeros((2, padded), np.float32)
    distortions = np.zeros(vocabulary, np.float32)
    for ids in parts:
        rows = matrix[ids] * scales[ids, None] - mean
        projections = rows @ direction
        rows -= projections[:, None] * direction
        pairs, code_scales, distortions[ids] = _encode(rows)
        codes[:vocabulary][ids] = pairs[:, ::2] | pairs[:, 1::2] << 4
        factors[:, :vocabulary][:, ids] = code_scales, projections
    blocks = codes.reshape(-1, _BLOCK, inputs // 4).transpose(0, 2, 1)
    return matrix, Screen(
        codes=np.ascontiguousarray(blocks),
        codebook=_codebook()[0][:8].T.copy(),
        means=np.stack([mean, direction]),
        factors=factors,
        distortion=np.median(distortions, keepdims=True),
    )


def _encode(rows: Floats) -> tuple[NDArray[np.uint8], Floats, Floats]:
    """Return each row's codes, [rows, inputs / 2], its scale, and its distortion.

    The scale makes a row's error orthogonal to the row. A least-squares scale would underestimate
    the ids whose weights line up with the input, which are the likely ones.
    """
    points, nearest = _codebook()
    inputs = rows.shape[1]
    deviations = np.sqrt(np.einsum("ij,ij->i", rows, rows) / inputs)
    units = rows / np.maximum(deviations, 1e-30)[:, None]
    cells = (units * _CELLS_PER_UNIT + _GRID / 2).clip(0, _GRID - 1).astype(np.uint16)
    codes = nearest.take(cells[:, ::2] * _GRID + cells[:, 1::2])
    coded = points.take(codes, axis=0).reshape(rows.shape)
    overlaps = np.maximum(np.einsum("ij,ij->i", coded, units) / inputs, 1e-3)
    distortions = np.einsum("ij,ij->i", coded, coded) / inputs - overlaps**2
    return codes, deviations / overlaps, distortions


@cache
def _codebook() -> tuple[Floats, NDArray[np.uint8]]:
    """Return 16 points for a standard normal pair, and the nearest to each cell of the grid.

    Lloyd's algorithm starts from rings of 6 and 10. Since the points come in opposite pairs, the
    rounding errors of the kernel's tables have no mean.
    """
    axis = (np.arange(_GRID) + 0.5 - _GRID / 2) / _CELLS_PER_UNIT
    cells = (axis[:, None] + 1j * axis).ravel()
    density = np.exp(-(np.abs(cells) ** 2) / 2)
    rings = [(0.7, 3), (1.8, 5)]  # the radius, and half of the points
    half = np.concatenate([r * np.exp(1j * (np.pi * np.arange(n) / n + 0.1)) for r, n in rings])
    for _ in range(30):
        points = np.concatenate([half, -half])
        nearest = np.abs(cells[:, None] - points).argmin(1)
        half = np.array([np.average(cells, weights=density * (nearest == i)) for i in range(8)])
    return np.stack([points.real, points.imag], 1).astype(np.float32), nearest.astype(np.uint8)
