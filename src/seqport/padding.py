"""Sequences of different lengths as one rectangle."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int]


def pad(
    sequences: Sequence[Ids], pad_id: int | None = None, width: int | None = None
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return ids padded on the right, and a mask that is false on padding and on any `pad_id`."""
    lengths = np.array([len(ids) for ids in sequences])
    mask = np.arange(width or lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad_id or 0, np.int64)
    ids[mask] = [token for sequence in sequences for token in sequence]
    return ids, mask if pad_id is None else ids != pad_id
