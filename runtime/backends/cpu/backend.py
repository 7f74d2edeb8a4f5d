"""Decoding at exact shapes, because on a CPU every padded row and slot costs time."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Ids, Ints, batches_by_length, pad
from seqport.bundle.manifest import Manifest
from seqport.runtime.backends.backend import DecoderState, power_of_two
from seqport.runtime.backends.buffers import HostBlock
from seqport.runtime.backends.graphs import Candidates, Graphs, Step, StepShape

# A kernel sums a short last block in another order. If lengths were not multiples of this,
# padding would change the last bit of a sum, and int8 could round that to a different value.
_SUM_BLOCK = 4
_FUSED_SLOTS = 32
_HEADROOM = 32  # address space reserved, in cache sizes; pages cost nothing until they are written
_ENCODER_CHUNK = 256  # tokens a thread: wide products, whose activations still fit the CPU's cache


class CpuBackend:
    def __init__(self, graphs: Graphs, manifest: Manifest, threads: int, is_fused: bool) -> None:
        self.graphs, self.manifest = graphs, manifest
        self._kind = FusedState if is_fused else CpuState
        self.encoder_chunk = _ENCODER_CHUNK * threads

    def start(self, sources: Sequence[Ids], beams: int, max_steps: int) -> DecoderState:
        return self._kind(self, sources, beams, max_steps)

    def release(self) -> None:
        """Nothing outlives a batch."""


class CpuState(DecoderState):
    """Attention reads the cache's whole capacity, so the cache is kept dense and grows in steps."""

    def __init__(
        self, backend: CpuBackend, sources: Sequence[Ids], beams: int, max_steps: int
    ) -> None:
        super().__init__(sources, beams, backend.manifest.target_vocabulary.size)
        self._graphs, self._max_slots = backend.graphs, beams * max_steps
        self._steps: dict[tuple[int, int, int], Step] = {}  # bound to the present rows and tensors
        width = _round_up(self.source_length, _SUM_BLOCK)
        self._ids, self._mask = pad(sources, backend.manifest.special_ids.pad, width)
        # A NaN would poison attention even where it is masked, so nothing is left unset.
        self._memory = np.zeros(self._graphs.state_shape(self.count, width), self._graphs.dtype)
        self._reserved = np.empty(0, self._graphs.dtype)
        self._cache = self._cache_view(self.count, 0)
        lengths, chunk = self._source_lengths.tolist(), backend.encoder_chunk
        self._unencoded = deque(batches_by_length(lengths, chunk, chunk))

    @property
    def can_merge(self) -> bool:
        """Beams must first take the step that they share."""
        return self.is_encoded and (self.beams == 1 or self.cache_length > 0)

    def encode(self) -> int:
        rows = self._unencoded.popleft()
        length = int(self._source_lengths[rows[0]])
        source = {"source_ids": self._ids[rows, :length], "source_mask": self._mask[rows, :length]}
        encoded = self._graphs.encoder.run(self._graphs.memory_names, source)
        for memory, part in zip(self._memory, encoded, strict=True):
            memory[rows, ..., :length, :] = part.view(memory.dtype)
        self.is_encoded = not self._unencoded
        return len(rows) * length

    def memory_of(self, row: int) -> tuple[Bools, dict[str, NDArray[Any]]]:
        length = _round_up(int(self._source_lengths[row]), _SUM_BLOCK)
        tensors = (each[[row], ..., :length, :] for each in self._graphs.unstack(self._memory))
        return self._mask[[row], :length], dict(
            zip(self._graphs.memory_names, tensors, strict=True)
        )

    def keep(self, alive: Bools) -> Ints:
        self._steps.clear()
        return super().keep(alive)

    def merge(self, other: Self) -> None:
        self._steps.clear()
        super().merge(other)

    def close(self) -> None:
        """Nothing is shared."""

    def _shared_first_step(self, tokens: Ints, k: int, wanted: Ints | None) -> Candidates | None:
        """A search's beams all start equal, so the first step is computed for one and copied."""
        beams = self.beams
        if beams == 1 or not (_beams_equal(tokens) and (wanted is None or _beams_equal(wanted))):
            return None
        self._repeat_first_beam(1)
        top = self.step(tokens[:, :1], None, k, None if wanted is None else wanted[:, :1])
        self._repeat_first_beam(beams)
        return Candidates._make(part.repeat(beams, axis=1) for part in top)

    def _repeat_first_beam(self, beams: int) -> None:
        self.beams, self._ancestry = beams, self._ancestry[:, :1].repeat(beams, axis=1)
        self._set_cursors(self._positions, self._next_slots)

    def _bound_step(self, k: int, wanted: int) -> Step:
        if self.beams > 1:
            self._compact()
        if (needed := self.cache_length + self.beams) > self._cache.shape[-2]:
            self._steps.clear()
            self._grow(self._slots_for(needed))
        if (key := (self.beams, k, wanted)) not in self._steps:
            graphs, rows, mask = self._graphs, self.count, self._mask[: self.count]
            shape = StepShape(rows, self.beams, mask.shape[1], self._cache.shape[-2], k, wanted)
            memory, cache = graphs.views(self._memory, rows), graphs.views(self._cache, rows)
            self._steps[key] = Step(graphs, shape, HostBlock.view(mask), memory, cache)
        return self._steps[key]

    def _slots_for(self, needed: int) -> int:
        """For a lone row, binding a new step costs more than attending to spare slots."""
        return _round_up(needed, 32 if self.count == 1 else 8 if self.beams == 1 else 16)

    def _compact(self) -> None:
        """Close up the slots that no beam attends to, as most are once beams share ancestors.

        A row does so at its even positions, so that its slots do not depend on its neighbours.
        """
        due = [position > 0 and position % 2 == 0 for position in self._positions.tolist()]
        if not any(due):
            return
        used = self._ancestry.any(axis=1) & np.array(due)[:, None]
        places = used.cumsum(axis=1) - 1
        rows, old = np.nonzero(used & (places != np.arange(used.shape[1])))
        new, visibility = places[rows, old], self._ancestry[rows, :, old]
        self._ancestry[rows, :, old] = False
        self._ancestry[rows, :, new] = visibility
        self._set_cursors(self._positions, np.where(due, places[:, -1] + 1, self._next_slots))
        # NumPy moves a whole vector fastest as one item.
        vectors = self._cache.view(f"V{self._cache.strides[-2]}")[..., 0]
        vectors[:, rows, ..., new] = vectors[:, rows, ..., old]

    def _grow(self, slots: int) -> None:
        """Spread the cache out in place, since fresh pages would cost more than the copy does."""
        old, filled = self._cache, self._cache.shape[-2]
        self._cache = self._cache_view(self.count, slots)
        tensors = list(zip(self._cache, old, strict=True))
        if self._cache.size > old.size:  # they all move up, so the last must go first
            tensors.reverse()
        for new, tensor in tensors:
            new[..., :filled, :] = tensor[: self.count]
            new[..., filled:, :] = 0

    def _cache_view(self, rows: int, slots: int) -> NDArray[Any]:
        """Lay a cache over the reserved memory, reserving anew if that is too small."""
        shape = self._graphs.state_shape(rows, slots)
        if (size := math.prod(shape)) > self._reserved.size:
            headroom = min(_HEADROOM, self._max_slots // slots + 2)
            self._reserved = np.empty(headroom * size, self._graphs.dtype)
        return self._reserved[:size].reshape(shape)

    def _reorder(self, order: Ints) -> None:
        for gap in np.flatnonzero(order != np.arange(len(order))):
            for tensor in self._mask, *self._memory, *self._cache:
                tensor[gap] = tensor[order[gap]]

    def _merge_tensors(self, other: Self, source_length: int, slots: int) -> None:
        count, width = self.count + other.count, _round_up(source_length, _SUM_BLOCK)
        self._reserved = np.empty(0, self._graphs.dtype)
        mask = np.zeros((count, width), np.bool_)
        memory = np.empty(self._graphs.state_shape(count, width), self._graphs.dtype)
        cache = self._cache_view(count, _round_up(slots + self.beams, 8))
        for state, rows in (self, slice(self.count)), (other, slice(self.count, None)):
            mask[rows, : state._mask.shape[1]] = state._mask[: state.count, :width]
            _copy_padded(state._memory[:, : state.count], memory[:, rows])
            _copy_padded(state._cache[:, : state.count], cache[:, rows])
        self._mask, self._memory, self._cache = mask, memory, cache


class FusedState(CpuState):
    """The kernels read only the slots that a row sees, so spare rows and slots cost no time.

    A row that leaves or joins is the only one that is copied.
    """

    def _slots_for(self, needed: int) -> int:
        return max(_round_up(needed, _FUSED_SLOTS), min(needed * 5 // 4, self._max_slots))

    def _reorder(self, order: Ints) -> None:
        for gap in np.flatnonzero(order != np.arange(len(order))).tolist():
            old, source, slots = order[gap], self._source_lengths[gap], self._next_slots[gap]
            self._mask[gap] = self._mask[old]
            for state, length in (self._memory, source), (self._cache, slots):
                state[:, gap, ..., :length, :] = state[:, old, ..., :length, :]

    def _merge_tensors(self, other: Self, source_length: int, slots: int) -> None:
        count = self.count + other.count
        self._max_slots = max(self._max_slots, other._max_slots)
        rows, width = power_of_two(count), _round_up(source_length, _SUM_BLOCK)
        if not _suits(self._memory, count, width):
            self._memory = self._moved(self._memory, rows, width, self.source_length)
            old, self._mask = self._mask[: self.count, :width], np.zeros((rows, width), np.bool_)
            self._mask[: self.count, : old.shape[1]] = old
        if not _suits(self._cache, count, needed := self._slots_for(slots + self.beams)):
            self._cache = self._moved(self._cache, rows, needed, self.cache_length)
        joining, source, cached = slice(self.count, count), other.source_length, other.cache_length
        self._mask[joining] = False
        self._mask[joining, :source] = other._mask[: other.count, :source]
        self._memory[:, joining, ..., :source, :] = other._memory[:, : other.count, ..., :source, :]
        self._cache[:, joining, ..., :cached, :] = other._cache[:, : other.count, ..., :cached, :]

    def _grow(self, slots: int) -> None:
        rows = max(self.count, min(self._cache.shape[1], power_of_two(self.count)))
        filled = min(self.cache_length, self._cache.shape[-2])
        if self.count == 1:  # make room for a usual output, since moving means binding again
            slots = max(slots, self._slots_for(min(self.source_length * 3 // 2, self._max_slots)))
        self._cache = self._moved(self._cache, rows, slots, filled)

    def _moved(self, state: NDArray[Any], rows: int, length: int, used: int) -> NDArray[Any]:
        new = np.zeros(self._graphs.state_shape(rows, length), self._graphs.dtype)
        new[:, : self.count, ..., :used, :] = state[:, : self.count, ..., :used, :]
        return new


def _suits(state: NDArray[Any], rows: int, length: int) -> bool:
    """Whether it has room, and is not left far too long by a row that has gone."""
    return rows <= state.shape[1] and length <= state.shape[-2] <= 2 * length


def _copy_padded(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy a state into one of another length, cutting it or padding it with zeros."""
    length = min(source.shape[-2], target.shape[-2])
    target[..., :length, :] = source[..., :length, :]
    target[..., length:, :] = 0


def _beams_equal(by_beam: Ints) -> bool:
    return bool((by_beam == by_beam[:, :1]).all())


def _round_up(count: int, block: int) -> int:
    return count + -count % block
