"""Device memory in blocks of a few sizes, which all buckets share.

A CUDA graph holds addresses. So a block stays where it is until memory runs short, and the first
free one is always lent, which makes the same few recur.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqport.runtime.backends.backend import power_of_two
from seqport.runtime.backends.buffers import View
from seqport.runtime.backends.cuda import sizes
from seqport.runtime.backends.cuda.stream import DeviceBlock, Stream
from seqport.runtime.backends.graphs import Graphs

_SOURCE_BYTES = 16  # for each token's id and mask, with room to align them
_SMALLEST_PACKET = 4096


class StateBuffer(NamedTuple):
    """A batch's encoder memory or KV cache. The source's ids and mask fit after it."""

    view: View  # [tensors, rows, length, width]
    block: DeviceBlock

    @property
    def rows(self) -> int:
        return self.view.shape[1]

    @property
    def length(self) -> int:
        return self.view.shape[2]


class Pool:
    """`unbind` must drop whatever refers to idle blocks, so that they can be freed."""

    def __init__(
        self, graphs: Graphs, stream: Stream, unbind: Callable[[], object], limit: int | None
    ) -> None:
        self.blocks, self._unbind = weakref.WeakSet[DeviceBlock](), unbind
        self._graphs, self._stream, self._limit = graphs, stream, limit or math.inf
        self._states: dict[int, list[DeviceBlock]] = defaultdict(list)  # by capacity in tokens
        self._packets: dict[tuple[str, int], DeviceBlock] = {}
        self._lent = set[DeviceBlock]()

    def take(self, rows: int, length: int) -> StateBuffer:
        graphs, tokens = self._graphs, power_of_two(rows * length)
        sizes.check_state(rows, length, graphs.state_shape(rows, length)[-1])
        block = next((each for each in self._states[tokens] if each not in self._lent), None)
        if block is None:
            width = math.prod(graphs.state_shape(1, 1)) * np.dtype(graphs.dtype).itemsize
            self._states[tokens].append(
                block := self._allocate(tokens * (width + _SOURCE_BYTES) + 256)
            )
        self._lent.add(block)
        return StateBuffer(View(block, graphs.dtype, graphs.state_shape(rows, length)), block)

    def give_back(self, *buffers: StateBuffer) -> None:
        self._lent.difference_update(buffer.block for buffer in buffers)

    def packet(self, role: str, size: int) -> DeviceBlock:
        """A block that holds nothing between runs, so that every bucket can use it."""
        key = role, power_of_two(max(size, _SMALLEST_PACKET))
        if key not in self._packets:
            self._packets[key] = self._allocate(key[1])
        return self._packets[key]

    def free_idle(self) -> None:
        self._unbind()
        self._packets.clear()
        for blocks in self._states.values():
            blocks[:] = [block for block in blocks if block in self._lent]

    def _allocate(self, size: int) -> DeviceBlock:
        try:
            return self._allocate_within_limit(size)
        except MemoryError:
            self.free_idle()
        return self._allocate_within_limit(size)

    def _allocate_within_limit(self, size: int) -> DeviceBlock:
        if size + sum(block.size for block in self.blocks) > self._limit:
            raise MemoryError
        self.blocks.add(block := self._stream.allocate(size))
        return block
