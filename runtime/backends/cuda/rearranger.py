"""Moving rows and slots of a state within device memory, with the bundle's one-Gather graph."""

import math
from collections.abc import Sequence

import numpy as np

from seqport.arrays import Ints
from seqport.runtime.backends.buffers import Binding, View
from seqport.runtime.backends.cuda.capture import run_options
from seqport.runtime.backends.cuda.pool import Pool
from seqport.runtime.backends.cuda.stream import Stream
from seqport.runtime.backends.sessions import Session


class Rearranger:
    """Every state here is [tensors, rows, length, width]."""

    def __init__(self, session: Session, stream: Stream, pool: Pool) -> None:
        self._session, self._stream, self._pool = session, stream, pool

    def copy(self, old: View, rows: Ints, new: View) -> None:
        """Fill `new` with the given rows of `old`. Slots that `old` lacks repeat its last."""
        slots = np.minimum(np.arange(new.shape[2]), old.shape[2] - 1)
        indices = (rows[:, None] * old.shape[2] + slots).ravel()
        tensors, *_, width = old.shape
        self._gather(old.reshape(tensors, -1, width), indices, new.reshape(tensors, -1, width))

    def concatenate(self, parts: Sequence[tuple[View, Ints]], scratch: View, new: View) -> None:
        """Fill `new` with the given rows of each state in turn, repeated if it has more rows.

        A Gather reads one tensor, so the parts are first laid end to end in `scratch`.
        """
        tensors, count, length, width = new.shape
        row_bytes, filled, places = length * width * np.dtype(new.dtype).itemsize, 0, []
        for old, rows in parts:
            shape = tensors, len(rows), length, width
            self.copy(old, rows, View(scratch.block, new.dtype, shape, filled * row_bytes))
            places.append(filled + np.arange(math.prod(shape[:2])).reshape(shape[:2]))
            filled += places[-1].size
        by_tensor = np.concatenate(places, axis=1)
        indices = by_tensor[:, np.arange(count) % by_tensor.shape[1]].ravel()
        flat = 1, -1, length * width
        self._gather(scratch.reshape(*flat), indices, new.reshape(*flat))

    def _gather(self, state: View, indices: Ints, result: View) -> None:
        indices = np.ascontiguousarray(indices, np.int64)
        uploaded = View(self._pool.packet("inputs", indices.nbytes), np.int64, indices.shape)
        self._stream.upload(uploaded.address, indices.ctypes.data, indices.nbytes)
        inputs = {"state": state, "indices": uploaded}
        Binding(self._session, inputs, {"rearranged": result}).run(run_options())
