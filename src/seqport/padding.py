"""Sequences of different lengths as one rectangle."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ids = Sequence[int]


def pad(
    sequences: Sequence[Ids], width: int | None = None
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return ids padded on the right with 0, and a mask that is true on the real ones."""
    lengths = np.array([len(ids) for ids in sequences])
    mask = np.arange(lengths.max() if width is None else width) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = [token for sequence in sequences for token in sequence]
    return ids, mask
