"""Array types, and the padding, batching and gathering of id sequences."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int]
Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]

_MOST_CACHED = 2**14


def pad(
    sequences: Sequence[Ids], pad_id: int | None = None, width: int | None = None
) -> tuple[Ints, Bools]:
    """Return ids padded on the right, and a mask that is false on padding and on any `pad_id`."""
    lengths = np.array([len(ids) for ids in sequences])
    mask = np.arange(width or lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad_id or 0, np.int64)
    ids[mask] = [token for sequence in sequences for token in sequence]
    return ids, mask if pad_id is None else ids != pad_id


def row_starts(shape: tuple[int, ...], width: int) -> Ints:
    """Each row's start in a flat array, repeated, since NumPy is slow to broadcast short rows."""
    if math.prod(shape) > _MOST_CACHED:
        return np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1) * width
    return _repeated_starts(shape, width)


@lru_cache(64)
def _repeated_starts(shape: tuple[int, ...], width: int) -> Ints:
    return (np.arange(math.prod(shape[:-1])) * width).repeat(shape[-1]).reshape(shape)


def take_along_last(indices: Ints, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """Do `np.take_along_axis` on arrays of one shape, several times as quickly."""
    flat = indices + row_starts(indices.shape, arrays[0].shape[-1])
    return [array.take(flat) for array in arrays]


def select_beams(array: NDArray[Any], parents: Ints) -> NDArray[Any]:
    """Give each beam of [rows, beams, width] the values of its parent, in [rows, beams]."""
    rows, beams, width = array.shape
    flat = parents + row_starts((rows, beams), beams)
    return array.reshape(rows * beams, width).take(flat, axis=0)


def batches_by_length(
    lengths: Sequence[int], max_rows: int, max_tokens: int
) -> Iterator[list[int]]:
    """Yield the indices of each batch, longest first. Empty sequences are left out.

    `max_tokens` counts padding. A sequence longer than that gets a batch of its own.
    """
    order = sorted((i for i, n in enumerate(lengths) if n), key=lambda i: -lengths[i])
    start = 0
    while start < len(order):
        size = max(1, min(max_rows, max_tokens // lengths[order[start]]))
        yield order[start : start + size]
        start += size
