"""Decoding in device memory, at a few rounded shapes whose buffers and bindings are permanent.

On a GPU a padded row costs next to nothing, while an allocation or a new shape costs much.
"""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from seqport.manifest import Manifest
from seqport.padding import Ids, pad
from seqport.runtime.buffers import Binding, DeviceBlock, Packet, View
from seqport.runtime.capture import Recorder
from seqport.runtime.decoding import Decoding, Ints, power_of_two
from seqport.runtime.graphs import Graphs, Step, StepShape
from seqport.runtime.sessions import Device, Session

_SHORTEST = 32  # of sources and caches; fused attention needs a multiple of 8
_MAX_STEPS = 1024


class SourceBucket:
    """The encoder's inputs and outputs at one shape."""

    def __init__(self, graphs: Graphs, memory: View) -> None:
        self.memory, shape = memory, memory.shape[1:3]
        layout = {"source_ids": (np.int64, shape), "source_mask": (np.bool_, shape)}
        self.packet = Packet(layout, memory.block.device)
        outputs = dict(zip(graphs.memory_names, memory.unstack(), strict=True))
        self.encoder = Binding(graphs.encoder, self.packet.views, outputs)


class BucketEngine:
    """Runs one batch at a time, since batches of one shape share their buffers."""

    def __init__(
        self,
        graphs: Graphs,
        rearranger: Session,
        manifest: Manifest,
        device: Device,
        recorder: Recorder | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self.graphs, self.manifest = graphs, manifest
        self._rearranger, self._device, self._recorder = rearranger, device, recorder
        self._memory_limit = memory_limit or math.inf
        self._blocks: weakref.WeakSet[DeviceBlock] = weakref.WeakSet()
        self._sources: dict[tuple[int, int], SourceBucket] = {}
        self._caches: dict[tuple[int, int], View] = {}
        self._steps: dict[tuple[StepShape, int, int], Step] = {}
        self._indices: dict[int, Packet] = {}
        self._zeros = Packet({"slot": (graphs.dtype, graphs.state_shape(1, 1))}, device)
        self._zeros.upload()

    def start(self, sources: Sequence[Ids], beams: int) -> Decoding:
        return BucketDecoding(self, sources, beams)

    def release(self) -> None:
        for held in self._sources, self._caches, self._steps, self._indices:
            held.clear()

    def source(self, rows: int, length: int) -> SourceBucket:
        if (rows, length) not in self._sources:
            self._sources[rows, length] = SourceBucket(self.graphs, self._allocate(rows, length))
        return self._sources[rows, length]

    def cache(self, rows: int, slots: int) -> View:
        if (rows, slots) not in self._caches:
            self._caches[rows, slots] = self._allocate(rows, slots)
        return self._caches[rows, slots]

    def step(self, shape: StepShape, source: SourceBucket, cache: View) -> Step:
        key = shape, source.memory.block.address, cache.block.address
        if key not in self._steps:
            if len(self._steps) == _MAX_STEPS:
                self._steps.popitem()  # the earliest are the ones captured
            state = source.packet.views["source_mask"], source.memory.unstack(), cache.unstack()
            make = self._recorder.step if self._recorder else Step
            self._steps[key] = make(self.graphs, shape, *state, self._device)
        return self._steps[key]

    def clear(self, cache: View) -> None:
        """An earlier batch may have left a NaN, which poisons attention even where it is masked."""
        self.rearrange(self._zeros.views["slot"], cache, np.zeros(cache.shape[1], np.int64))

    def rearrange(self, old: View, new: View, rows: Ints) -> None:
        """Fill `new` with the given rows of `old`. Slots that `old` lacks repeat its last."""
        slots = np.minimum(np.arange(new.shape[2]), old.shape[2] - 1)
        indices = (rows[:, None] * old.shape[2] + slots).ravel()
        if len(indices) not in self._indices:
            layout = {"indices": (np.int64, indices.shape)}
            self._indices[len(indices)] = Packet(layout, self._device)
        packet = self._indices[len(indices)]
        packet.arrays["indices"][:] = indices
        packet.upload()
        inputs = {"state": _flat(old), **packet.views}
        Binding(self._rearranger, inputs, {"rearranged": _flat(new)}).run()

    def _allocate(self, rows: int, length: int) -> View:
        shape, dtype = self.graphs.state_shape(rows, length), self.graphs.dtype
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if not self._has_room(size):
            self.release()
            if not self._has_room(size):
                raise MemoryError
        block = DeviceBlock(size, self._device)
        self._blocks.add(block)
        return View(block, dtype, shape)

    def _has_room(self, size: int) -> bool:
        return size + sum(block.size for block in self._blocks) <= self._memory_limit


class BucketDecoding(Decoding):
    """Finished rows stay where they are until the cache has to move anyway."""

    _rows: Ints

    def __init__(self, engine: BucketEngine, sources: Sequence[Ids], beams: int) -> None:
        manifest = engine.manifest
        super().__init__(len(sources), beams, manifest.target_vocabulary.size)
        self._engine, self._rows = engine, np.arange(self.count)
        longest = max(_SHORTEST, *map(len, sources))
        length = min(power_of_two(longest), manifest.limits.source_tokens)
        padded = [sources[row] for row in self._padded_rows()]
        self._source = engine.source(len(padded), length)
        arrays = self._source.packet.arrays
        arrays["source_ids"][:], arrays["source_mask"][:] = pad(
            padded, manifest.special_ids.pad, length
        )
        self._source.packet.upload()
        self._source.encoder.run()
        self._cache = engine.cache(len(padded), _SHORTEST * beams)
        engine.clear(self._cache)

    def _step_for(self, k: int, wanted: int) -> Step:
        if self._position * self.beams == self._cache.shape[2]:
            self._grow()
        rows, length = self._source.memory.shape[1:3]
        shape = StepShape(rows, self.beams, length, self._cache.shape[2], k, wanted)
        return self._engine.step(shape, self._source, self._cache)

    def _grow(self) -> None:
        engine, rows, old = self._engine, self._padded_rows(), self._source
        if len(rows) < old.memory.shape[1]:
            self._source = engine.source(len(rows), old.memory.shape[2])
            self._source.packet.arrays["source_mask"][:] = old.packet.arrays["source_mask"][rows]
            self._source.packet.upload()
            engine.rearrange(old.memory, self._source.memory, rows)
            self._rows = np.arange(self.count)
        else:
            rows = np.arange(len(rows))
        cache, self._cache = self._cache, engine.cache(len(rows), 2 * self._cache.shape[2])
        engine.rearrange(cache, self._cache, rows)

    def _padded_rows(self) -> Ints:
        """The live rows, repeated to fill a bucket, so that padding computes ordinary numbers."""
        return np.resize(self._rows, power_of_two(self.count))

    def _reorder(self, order: Ints) -> None:
        self._rows = self._rows[order]


def _flat(state: View) -> View:
    tensors, rows, length, width = state.shape
    return View(state.block, state.dtype, (tensors, rows * length, width), state.offset)
