"""A batch's encoder memory and KV cache, in device memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Ids, Ints, pad
from seqport.runtime.backends.backend import DecoderState, power_of_two
from seqport.runtime.backends.buffers import HostBlock, Packet, View
from seqport.runtime.backends.cuda import sizes
from seqport.runtime.backends.cuda.pool import StateBuffer
from seqport.runtime.backends.cuda.step import DeviceStep
from seqport.runtime.backends.graphs import Step, StepShape

if TYPE_CHECKING:
    from seqport.runtime.backends.cuda.backend import CudaBackend

_SHORTEST = 32  # of sources and caches; fused attention needs a multiple of 8


class CudaState(DecoderState):
    """Finished rows stay where they are until the cache has to move anyway."""

    def __init__(
        self, backend: CudaBackend, sources: Sequence[Ids], beams: int, max_steps: int
    ) -> None:
        super().__init__(sources, beams, backend.manifest.target_vocabulary.size)
        self._backend, self._sources = backend, list(sources)
        self._held: list[StateBuffer] = []
        self._max_steps = max_steps  # of the row with the highest limit
        self._ahead: tuple[DeviceStep, Packet] | None = None  # what was launched on a guess
        self._last_step = -1  # the backend's count of steps, after this batch's latest
        self._place(np.arange(self.count))

    def encode(self) -> int:
        backend = self._backend
        rows, length = power_of_two(self.count), self._padded(self.source_length)
        sizes.check_encoder(backend.manifest, rows, length)
        self._memory = self._take(rows, length)
        self._cache = self._take(rows, _SHORTEST * self.beams)
        packet, address = self._pack_sources()
        backend.bound_encoder(self._source_views, self._memory).launch(packet, address)
        # An earlier batch may have left a NaN, which poisons attention even where it is masked.
        backend.stream.zero(self._cache.view.address, self._cache.view.size)
        self.is_encoded = True
        return rows * length

    def memory_of(self, row: int) -> tuple[Bools, dict[str, NDArray[Any]]]:
        backend, tensors = self._backend, {}
        _, mask = pad([self._sources[row]], backend.manifest.special_ids.pad)
        for name, view in zip(
            backend.graphs.memory_names, self._memory.view.unstack(), strict=True
        ):
            own = list(view.unstack())[self._places[row]]
            tensors[name] = array = np.empty((*mask.shape, own.shape[1]), own.dtype)
            backend.stream.download(HostBlock(array), own.address)
        backend.stream.wait()
        return mask, tensors

    def close(self) -> None:
        self._keep_only()

    def _bound_step(self, k: int, wanted: int) -> Step:
        if self.cache_length + self.beams > self._cache.length:
            self.grow()
        memory, cache = self._memory, self._cache
        shape = StepShape(memory.rows, self.beams, memory.length, cache.length, k, wanted)
        return self._backend.bound_step(shape, self._source_views["source_mask"], memory, cache)

    def _run(self, step: Step, is_greedy: bool) -> None:
        """While the host deals with a greedy step's tokens, the device takes the next step."""
        assert isinstance(step, DeviceStep)
        backend, rows = self._backend, self._rows
        is_alone = self._last_step == backend.steps_taken  # or another batch has used the outputs
        self._last_step = backend.steps_taken = backend.steps_taken + 1  # even if it then fails
        ahead, self._ahead = self._ahead, None
        if not (ahead and is_alone and ahead[0] is step and step.has_inputs(ahead[1], rows)):
            step.launch()
        looks_ahead = is_greedy and is_alone and self._took_the_best(step) and self._has_room()
        guess = step.following(rows) if looks_ahead else None
        step.collect()
        if guess and not self._has_ended(step):
            step.run_ahead(guess)
            self._ahead = step, guess

    def _took_the_best(self, step: Step) -> bool:
        """Whether this step's tokens were the best of the last, as far as `step` remembers it."""
        best = step.outputs["top_ids"][self._rows, :, 0]
        return step.inputs["tokens"][self._rows].tobytes() == best.tobytes()

    def _has_room(self) -> bool:
        """Whether there can be another step, in the same bucket."""
        # With one beam a row's slot is its position, which must stay within the model's table.
        return self.cache_length + 1 < min(self._max_steps, self._cache.length)

    def _has_ended(self, step: Step) -> bool:
        ends = self._backend.manifest.special_ids.end
        return self.count == 1 and step.outputs["top_ids"].item(self._places.item(), 0, 0) in ends

    def grow(self) -> None:
        """Double the cache's length, and move to fewer rows if enough have finished."""
        rearranger, cache = self._backend.rearranger, self._cache
        rows = np.resize(self._places, power_of_two(self.count))
        if len(rows) < self._memory.rows:
            old, self._memory = self._memory, self._take(len(rows), self._memory.length)
            rearranger.copy(old.view, rows, self._memory.view)
            self._place(np.arange(self.count))
            self._upload_sources()
        else:
            rows = np.arange(len(rows))
        self._cache = self._take(len(rows), 2 * cache.length)
        rearranger.copy(cache.view, rows, self._cache.view)
        self._keep_only(self._memory, self._cache)

    def _merge_tensors(self, other: Self, source_length: int, slots: int) -> None:
        count, steps = self.count + other.count, max(_SHORTEST, slots // self.beams + 1)
        memory = self._take(power_of_two(count), self._padded(source_length))
        cache = self._take(memory.rows, power_of_two(steps) * self.beams)
        self._concatenate([(s._memory.view, s._places) for s in (self, other)], memory)
        self._concatenate([(s._cache.view, s._places) for s in (self, other)], cache)
        self._memory, self._cache, self._sources = memory, cache, self._sources + other._sources
        self._max_steps = max(self._max_steps, other._max_steps)
        self._keep_only(memory, cache)
        self._place(np.arange(count))
        self._upload_sources()

    def _concatenate(self, parts: list[tuple[View, Ints]], new: StateBuffer) -> None:
        scratch = self._take(new.rows, new.length)
        self._backend.rearranger.concatenate(parts, scratch.view, new.view)
        self._backend.pool.give_back(self._held.pop())

    def _upload_sources(self) -> None:
        packet, address = self._pack_sources()
        self._backend.stream.upload(address, packet.host)

    def _pack_sources(self) -> tuple[Packet, int]:
        """Return the sources' ids and mask, and their address: just after the memory.

        The live rows repeat to fill the bucket, so that padding computes ordinary numbers.
        """
        memory, backend = self._memory, self._backend
        shape, offset = (memory.rows, memory.length), memory.view.size + -memory.view.size % 64
        packet = Packet({"source_ids": (np.int64, shape), "source_mask": (np.bool_, shape)})
        padded = pad(self._sources, backend.manifest.special_ids.pad, memory.length)
        for array, rows in zip(packet.arrays.values(), padded, strict=True):
            array[:] = np.resize(rows, shape)
        self._source_views = packet.views(memory.block, offset)
        return packet, memory.block.address + offset

    def _padded(self, source_length: int) -> int:
        limit = self._backend.manifest.limits.source_tokens
        return min(power_of_two(max(_SHORTEST, source_length)), limit)

    def _take(self, rows: int, length: int) -> StateBuffer:
        self._held.append(self._backend.pool.take(rows, length))
        return self._held[-1]

    def _keep_only(self, *buffers: StateBuffer) -> None:
        self._backend.pool.give_back(*(each for each in self._held if each not in buffers))
        self._held = list(buffers)

    def _reorder(self, order: Ints) -> None:
        self._sources = [self._sources[row] for row in order.tolist()]
        self._place(self._places[order])

    def _place(self, places: Ints) -> None:
        """A slice spares each step its gathers."""
        self._places = places
        self._rows = slice(len(places)) if (places == np.arange(len(places))).all() else places
