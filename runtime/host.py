"""Decoding in host memory, at exact shapes: on a CPU, every padded row and slot costs time."""

from collections.abc import Sequence

import numpy as np

from seqport.manifest import Manifest
from seqport.padding import Ids, pad
from seqport.runtime.buffers import HostBlock
from seqport.runtime.decoding import Decoding, Ints
from seqport.runtime.graphs import Graphs, Step, StepShape

_GROWTH = 8  # positions; attention pays for the cache's capacity, not for what it holds


class HostEngine:
    def __init__(self, graphs: Graphs, manifest: Manifest) -> None:
        self.graphs, self._manifest = graphs, manifest

    def start(self, sources: Sequence[Ids], beams: int) -> Decoding:
        return HostDecoding(self.graphs, self._manifest, sources, beams)

    def release(self) -> None:
        """Nothing outlives a batch."""


class HostDecoding(Decoding):
    def __init__(
        self, graphs: Graphs, manifest: Manifest, sources: Sequence[Ids], beams: int
    ) -> None:
        super().__init__(len(sources), beams, manifest.target_vocabulary.size)
        self._graphs, self._rows = graphs, slice(None)
        ids, self._mask = pad(sources, manifest.special_ids.pad)
        self._memory = np.empty(graphs.state_shape(*ids.shape), graphs.dtype)
        self._cache = np.zeros(graphs.state_shape(self.count, 0), graphs.dtype)
        self._step: Step | None = None
        source = {"source_ids": HostBlock.view(ids), "source_mask": HostBlock.view(self._mask)}
        graphs.bind_encoder(source, HostBlock.view(self._memory)).run()

    def _step_for(self, k: int, wanted: int) -> Step:
        if self._position * self.beams == self._cache.shape[2]:
            self._grow()
        positions = self._cache.shape[2] // self.beams
        shape = StepShape(self.count, self.beams, self._mask.shape[1], positions, k, wanted)
        if self._step is None or self._step.shape != shape:
            state = self._mask[: self.count], self._memory, self._cache
            self._step = Step(self._graphs, shape, *map(HostBlock.view, state))
        return self._step

    def _grow(self) -> None:
        old, used = self._cache, self._cache.shape[2]
        shape = self._graphs.state_shape(self.count, used + _GROWTH * self.beams)
        self._cache = np.zeros(shape, old.dtype)  # a NaN poisons attention even where it is masked
        self._cache[:, :, :used] = old[:, : self.count]

    def _reorder(self, order: Ints) -> None:
        for gap in np.flatnonzero(order != np.arange(len(order))):
            self._mask[gap] = self._mask[order[gap]]
            self._memory[:, gap] = self._memory[:, order[gap]]
            self._cache[:, gap] = self._cache[:, order[gap]]
