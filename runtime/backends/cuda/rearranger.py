"""Moving rows and slots of a state within device memory, with the bundle's one-Gather graph."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from seqport.arrays import Ints
from seqport.runtime.backends.buffers import Binding, HostBlock, View
from seqport.runtime.backends.cuda import sizes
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
        for source, result in _in_groups(old, new):
            by_slot = source.shape[0], -1, source.shape[3]
            self._gather(source.reshape(*by_slot), indices, result.reshape(*by_slot))

    def concatenate(self, parts: Sequence[tuple[View, Ints]], scratch: View, new: View) -> None:
        """Fill `new` with the given rows of each state in turn, repeated if it has more rows."""
        states, rows = zip(*parts, strict=True)
        for result, *sources in _in_groups(new, *states):
            own_scratch = scratch.part(0, result.shape[0])
            self._concatenate(list(zip(sources, rows, strict=True)), own_scratch, result)

    def _concatenate(self, parts: Sequence[tuple[View, Ints]], scratch: View, new: View) -> None:
        """A Gather reads one tensor, so the parts are first laid end to end in `scratch`."""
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
        host = HostBlock(np.ascontiguousarray(indices, np.int64))
        uploaded = View(self._pool.packet("inputs", host.size), np.int64, indices.shape)
        self._stream.upload(uploaded.address, host)
        inputs = {"state": state, "indices": uploaded}
        Binding(self._session, inputs, {"rearranged": result}).run(run_options())


def _in_groups(*states: View) -> Iterator[list[View]]:
    """Yield the states' tensors, as many at a time as a kernel can count the elements of."""
    tensors = states[0].shape[0]
    group = sizes.MOST_ELEMENTS // max(math.prod(state.shape[1:]) for state in states)
    for start in range(0, tensors, group):
        yield [state.part(start, min(start + group, tensors)) for state in states]
