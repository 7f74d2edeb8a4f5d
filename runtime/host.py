"""Decoding in host memory, at exact shapes: on a CPU, every padded row and slot costs time."""

import math
from collections.abc import Sequence

import numpy as np

from seqport.manifest import Manifest
from seqport.padding import Ids, pad
from seqport.runtime.batching import Budget, plan_batches
from seqport.runtime.buffers import HostBlock
from seqport.runtime.decoding import Candidates, Decoding, Ints
from seqport.runtime.graphs import Graphs, Step, StepShape

# A kernel adds up a shorter last block in another order, so padding would change a sum's last bit,
# and int8 would make a different rounding of that.
_SUMMED_TOGETHER = 4
_HEADROOM = 32  # times a cache's size; pages take no memory until the cache reaches them
_ENCODED_AT_ONCE = 256  # tokens a thread: wide products, whose activations still fit its cache


class HostEngine:
    def __init__(self, graphs: Graphs, manifest: Manifest, threads: int = 1) -> None:
        self.graphs, self.manifest = graphs, manifest
        self.chunk = Budget(_ENCODED_AT_ONCE * threads, _ENCODED_AT_ONCE * threads)

    def start(self, sources: Sequence[Ids], beams: int) -> Decoding:
        return HostDecoding(self, sources, beams)

    def release(self) -> None:
        """Nothing outlives a batch."""


class HostDecoding(Decoding):
    """Attention pays for the cache's capacity, so the cache is kept dense and grows in steps."""

    def __init__(self, engine: HostEngine, sources: Sequence[Ids], beams: int) -> None:
        super().__init__(len(sources), beams, engine.manifest.target_vocabulary.size)
        self._graphs, self._rows = engine.graphs, slice(None)
        self._step: Step | None = None
        width = _whole_blocks(max(map(len, sources)), _SUMMED_TOGETHER)
        ids, self._mask = pad(sources, engine.manifest.special_ids.pad, width)
        # A NaN would poison attention even where it is masked, so nothing is left unset.
        self._memory = np.zeros(self._graphs.state_shape(*ids.shape), self._graphs.dtype)
        self._room = np.empty(0, self._graphs.dtype)
        self._cache = self._room.reshape(self._graphs.state_shape(self.count, 0))
        for rows in plan_batches([len(source) for source in sources], engine.chunk):
            self._encode(ids, rows, len(sources[rows[0]]))

    def step(
        self, tokens: Ints, parents: Ints | None = None, k: int = 1, wanted: Ints | None = None
    ) -> Candidates:
        """A search's beams begin alike, so one takes the first step for all."""
        is_first = self.beams > 1 and not self._position
        if not (is_first and _alike(tokens) and (wanted is None or _alike(wanted))):
            return super().step(tokens, parents, k, wanted)
        beams = self.beams
        self._begin_beams(1)
        top = super().step(tokens[:, :1], None, k, None if wanted is None else wanted[:, :1])
        self._begin_beams(beams)
        return Candidates._make(part.repeat(beams, axis=1) for part in top)

    def _begin_beams(self, beams: int) -> None:
        """Go on with this many copies of each sentence's first beam."""
        self.beams, self._ancestry = beams, self._ancestry[:, :1].repeat(beams, axis=1)
        self._next_slots = self._next_slots[:, :1] + np.arange(beams)

    def _encode(self, ids: Ints, rows: list[int], length: int) -> None:
        source = {"source_ids": ids[rows, :length], "source_mask": self._mask[rows, :length]}
        encoded = self._graphs.encoder.run(self._graphs.memory_names, source)
        for memory, part in zip(self._graphs.unstack(self._memory), encoded, strict=True):
            memory[rows, ..., :length, :] = part

    def _step_for(self, k: int, wanted: int) -> Step:
        # On a fixed schedule, so that a sentence's slots do not depend on its neighbours.
        if self.beams > 1 and self._position and self._position % 2 == 0:
            rows, old, new = self._close_gaps()
            for tensor in self._cache:
                tensor[rows, ..., new, :] = tensor[rows, ..., old, :]
        if (needed := int(self._next_slots.max()) + 1) > self._cache.shape[-2]:
            # For a lone row, binding a new step costs more than attending to spare slots.
            block = 32 if self.count == 1 else 8 if self.beams == 1 else 16
            self._grow(_whole_blocks(needed, block))
        slots = self._cache.shape[-2]
        shape = StepShape(self.count, self.beams, self._mask.shape[1], slots, k, wanted)
        if self._step is None or self._step.shape != shape:
            [mask], memory, cache = (
                [HostBlock.view(tensor[: self.count]) for tensor in tensors]
                for tensors in (
                    [self._mask],
                    *map(self._graphs.unstack, (self._memory, self._cache)),
                )
            )
            self._step = Step(self._graphs, shape, mask, memory, cache)
        return self._step

    def _grow(self, slots: int) -> None:
        """Spread the cache out where it lies: fresh pages would cost more than the copy does."""
        shape, old = self._graphs.state_shape(self.count, slots), self._cache
        size, filled = math.prod(shape), old.shape[-2]
        if size > self._room.size:
            self._room = np.empty(_HEADROOM * size, old.dtype)
        self._step, self._cache = None, self._room[:size].reshape(shape)
        tensors = list(zip(self._cache, old, strict=True))
        if size > old.size:  # they all move up, so the last must go first
            tensors.reverse()
        for new, tensor in tensors:
            new[..., :filled, :] = tensor[: self.count]
            new[..., filled:, :] = 0

    def _reorder(self, order: Ints) -> None:
        for gap in np.flatnonzero(order != np.arange(len(order))):
            for tensor in self._mask, *self._memory, *self._cache:
                tensor[gap] = tensor[order[gap]]


def _alike(by_beam: Ints) -> bool:
    return bool((by_beam == by_beam[:, :1]).all())


def _whole_blocks(count: int, block: int) -> int:
    return count + -count % block
