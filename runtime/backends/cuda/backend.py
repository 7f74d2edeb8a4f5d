"""Decoding at a few rounded shapes, or buckets, whose buffers and bindings are permanent.

On a GPU a padded row costs almost nothing, while an allocation or a new shape is expensive.
"""

from collections.abc import Sequence
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Ids, Ints, pad
from seqport.bundle.manifest import Manifest
from seqport.runtime.backends.backend import DecoderState, power_of_two
from seqport.runtime.backends.cuda.capture import Recorder
from seqport.runtime.backends.cuda.pool import BufferPool, MemoryBuffer, StateBuffer
from seqport.runtime.backends.cuda.rearranger import Rearranger
from seqport.runtime.backends.graphs import Graphs, Step, StepShape
from seqport.runtime.backends.sessions import Device, Session

B = TypeVar("B", bound=StateBuffer)

_SHORTEST = 32  # of sources and caches; fused attention needs a multiple of 8
_MAX_BOUND_STEPS = 1024


class CudaBackend:
    """Only one thread may use it."""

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
        self.rearranger = Rearranger(rearranger, graphs, device)
        self.pool = BufferPool(graphs, device, memory_limit)
        self._device, self._recorder = device, recorder
        self._steps: dict[tuple[StepShape, MemoryBuffer, StateBuffer], Step] = {}

    def start(self, sources: Sequence[Ids], beams: int, max_steps: int) -> DecoderState:
        return CudaState(self, sources, beams)

    def release(self) -> None:
        self._steps.clear()
        self.pool.clear()
        self.rearranger.release()

    def take(self, kind: type[B], rows: int, length: int) -> B:
        if (buffer := self.pool.take(kind, rows, length)) is None:
            self.release()
            if (buffer := self.pool.take(kind, rows, length)) is None:
                raise MemoryError
        return cast(B, buffer)

    def bound_step(self, shape: StepShape, memory: MemoryBuffer, cache: StateBuffer) -> Step:
        key = shape, memory, cache
        if key not in self._steps:
            if len(self._steps) == _MAX_BOUND_STEPS:
                self._steps.popitem()  # the newest, since the earliest are the ones captured
            state = memory.source.views["source_mask"], memory.view.unstack(), cache.view.unstack()
            make = self._recorder.step if self._recorder else Step
            self._steps[key] = make(self.graphs, shape, *state, self._device)
        return self._steps[key]


class CudaState(DecoderState):
    """Finished rows stay where they are until the cache has to move anyway."""

    _rows: Ints

    def __init__(self, backend: CudaBackend, sources: Sequence[Ids], beams: int) -> None:
        super().__init__(sources, beams, backend.manifest.target_vocabulary.size)
        self._backend, self._sources, self._rows = backend, sources, np.arange(self.count)
        self._memory = self._take_memory(self.count, self.source_length)
        self._cache = backend.take(StateBuffer, self._memory.rows, _SHORTEST * beams)

    def encode(self) -> int:
        memory, pad_id = self._memory, self._backend.manifest.special_ids.pad
        padded, arrays = [self._sources[row] for row in self._padded_rows()], memory.source.arrays
        arrays["source_ids"][:], arrays["source_mask"][:] = pad(padded, pad_id, memory.length)
        memory.source.upload()
        memory.encoder.run()
        # An earlier batch may have left a NaN, which poisons attention even where it is masked.
        self._backend.rearranger.zero(self._cache.view)
        self.is_encoded = True
        return memory.rows * memory.length

    def memory_of(self, row: int) -> tuple[Bools, dict[str, NDArray[Any]]]:
        """The encoder runs again, since only a whole block can be downloaded."""
        backend, source = self._backend, self._sources[self._rows[row]]
        ids, mask = pad([source], backend.manifest.special_ids.pad)
        names = backend.graphs.memory_names
        tensors = backend.graphs.encoder.run(names, {"source_ids": ids, "source_mask": mask})
        return mask, dict(zip(names, tensors, strict=True))

    def close(self) -> None:
        self._memory.in_use = self._cache.in_use = False

    def _bound_step(self, k: int, wanted: int) -> Step:
        if self._next_slots.max() >= self._cache.length:
            self._grow()
        memory, cache = self._memory, self._cache
        shape = StepShape(memory.rows, self.beams, memory.length, cache.length, k, wanted)
        return self._backend.bound_step(shape, memory, cache)

    def _grow(self) -> None:
        """Double the cache's length, and move to fewer rows if enough have finished."""
        backend, rows = self._backend, self._padded_rows()
        if len(rows) < self._memory.rows:
            old, self._memory = self._memory, self._take_memory(len(rows), self._memory.length)
            self._memory.source.arrays["source_mask"][:] = old.source.arrays["source_mask"][rows]
            self._memory.source.upload()
            backend.rearranger.copy(old.view, rows, self._memory.view)
            self._rows, old.in_use = np.arange(self.count), False
        else:
            rows = np.arange(len(rows))
        cache = self._cache
        self._cache = backend.take(StateBuffer, len(rows), 2 * cache.length)
        backend.rearranger.copy(cache.view, rows, self._cache.view)
        cache.in_use = False

    def _merge_tensors(self, other: Self, source_length: int, slots: int) -> None:
        count, steps = self.count + other.count, max(_SHORTEST, slots // self.beams + 1)
        memory = self._take_memory(count, source_length)
        cache = self._backend.take(StateBuffer, memory.rows, power_of_two(steps) * self.beams)
        self._concatenate([(s._memory, s._rows) for s in (self, other)], memory)
        self._concatenate([(s._cache, s._rows) for s in (self, other)], cache)
        mask = np.zeros((count, memory.length), np.bool_)
        for state, rows in (self, slice(self.count)), (other, slice(self.count, None)):
            own = state._memory.source.arrays["source_mask"][state._rows, : memory.length]
            mask[rows, : own.shape[1]] = own
        memory.source.arrays["source_mask"][:] = mask[np.arange(memory.rows) % count]
        memory.source.upload()
        self.close()
        self._memory, self._cache, self._rows = memory, cache, np.arange(count)

    def _concatenate(self, parts: list[tuple[StateBuffer, Ints]], new: StateBuffer) -> None:
        scratch = self._backend.take(StateBuffer, new.rows, new.length)
        views = [(buffer.view, rows) for buffer, rows in parts]
        self._backend.rearranger.concatenate(views, scratch.view, new.view)
        scratch.in_use = False

    def _take_memory(self, rows: int, length: int) -> MemoryBuffer:
        limit = self._backend.manifest.limits.source_tokens
        bucket = min(power_of_two(max(_SHORTEST, length)), limit)
        return self._backend.take(MemoryBuffer, power_of_two(rows), bucket)

    def _padded_rows(self) -> Ints:
        """Repeat the live rows to fill a bucket, so that padding rows compute ordinary numbers."""
        return np.resize(self._rows, power_of_two(self.count))

    def _reorder(self, order: Ints) -> None:
        self._rows = self._rows[order]
