"""Permanent device buffers at a few rounded shapes, lent to one batch at a time."""

import math
import weakref
from collections import defaultdict

import numpy as np

from seqport.runtime.backends.buffers import Binding, DeviceBlock, TransferBuffer, View
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.sessions import Device


class StateBuffer:
    """Room for a batch's KV cache: [tensors, rows, length, width]."""

    def __init__(self, graphs: Graphs, view: View) -> None:
        self.view, self.in_use = view, False
        _, self.rows, self.length, _ = view.shape


class MemoryBuffer(StateBuffer):
    """Room for a batch's encoder memory, with the encoder's inputs bound to it."""

    def __init__(self, graphs: Graphs, view: View) -> None:
        super().__init__(graphs, view)
        shape = self.rows, self.length
        layout = {"source_ids": (np.int64, shape), "source_mask": (np.bool_, shape)}
        self.source = TransferBuffer(layout, view.block.device)
        outputs = dict(zip(graphs.memory_names, view.unstack(), strict=True))
        self.encoder = Binding(graphs.encoder, self.source.views, outputs)


class BufferPool:
    def __init__(self, graphs: Graphs, device: Device, limit: int | None = None) -> None:
        self._graphs, self._device, self._limit = graphs, device, limit or math.inf
        self._buffers: dict[tuple[type, int, int], list[StateBuffer]] = defaultdict(list)
        self.blocks: weakref.WeakSet[DeviceBlock] = weakref.WeakSet()

    def take(self, kind: type[StateBuffer], rows: int, length: int) -> StateBuffer | None:
        """Lend the first free buffer, so that the same few recur with their captured graphs.

        Return None if a new one is needed, and would pass the memory limit.
        """
        buffers = self._buffers[kind, rows, length]
        buffer = next((each for each in buffers if not each.in_use), None)
        if buffer is None:
            shape, dtype = self._graphs.state_shape(rows, length), self._graphs.dtype
            size = math.prod(shape) * np.dtype(dtype).itemsize
            if size + sum(block.size for block in self.blocks) > self._limit:
                return None
            self.blocks.add(block := DeviceBlock(size, self._device))
            buffers.append(buffer := kind(self._graphs, View(block, dtype, shape)))
        buffer.in_use = True
        return buffer

    def clear(self) -> None:
        """Forget every buffer. One that is in use lives until its batch lets go of it."""
        self._buffers.clear()
