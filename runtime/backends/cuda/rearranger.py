"""Moving rows and slots of a state within device memory, with the bundle's one-Gather graph."""

import math
from collections.abc import Sequence

import numpy as np

from seqport.arrays import Ints
from seqport.runtime.backends.backend import power_of_two
from seqport.runtime.backends.buffers import Binding, TransferBuffer, View
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.sessions import Device, Session


class Rearranger:
    """Every state here is [tensors, rows, length, width]."""

    def __init__(self, session: Session, graphs: Graphs, device: Device) -> None:
        self._session, self._device = session, device
        self._indices: dict[int, TransferBuffer] = {}
        self._zeros = TransferBuffer({"slot": (graphs.dtype, graphs.state_shape(1, 1))}, device)
        self._zeros.upload()

    def zero(self, state: View) -> None:
        self.copy(self._zeros.views["slot"], np.zeros(state.shape[1], np.int64), state)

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

    def release(self) -> None:
        self._indices.clear()

    def _gather(self, state: View, indices: Ints, result: View) -> None:
        if (size := power_of_two(len(indices))) not in self._indices:
            self._indices[size] = TransferBuffer({"indices": (np.int64, (size,))}, self._device)
        buffer = self._indices[size]
        buffer.arrays["indices"][: len(indices)] = indices
        buffer.upload()
        uploaded = View(buffer.views["indices"].block, np.int64, indices.shape)
        Binding(self._session, {"state": state, "indices": uploaded}, {"rearranged": result}).run()
