"""Decoding at a few rounded shapes, or buckets, whose bindings and CUDA graphs are kept.

On a GPU a padded row costs almost nothing, while an allocation or a new shape is expensive.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Ids, Ints, pad
from seqport.bundle.manifest import DECODER, ENCODER, REARRANGE, Manifest
from seqport.runtime.backends.backend import DecoderState, power_of_two
from seqport.runtime.backends.buffers import Binding, Packet, View
from seqport.runtime.backends.cuda.capture import DeviceStep, Recorder, run_options
from seqport.runtime.backends.cuda.pool import Pool, StateBuffer
from seqport.runtime.backends.cuda.rearranger import Rearranger
from seqport.runtime.backends.cuda.stream import Stream
from seqport.runtime.backends.graphs import Graphs, Step, StepShape
from seqport.runtime.backends.sessions import Session, onnxruntime
from seqport.runtime.backends.unbound import run_unbound

_SHORTEST = 32  # of sources and caches; fused attention needs a multiple of 8
_MAX_BOUND_STEPS = 1024


class CudaBackend:
    """Only its GPU's thread may use it. `open_graph` opens one of the bundle's graphs there."""

    def __init__(
        self,
        open_graph: Callable[[str], Session],
        manifest: Manifest,
        stream: Stream,
        recorder: Recorder,
        memory_limit: int | None = None,
    ) -> None:
        self.manifest, self.stream = manifest, stream
        self.graphs = Graphs(open_graph(ENCODER), open_graph(DECODER))
        self._open_graph, self._recorder = open_graph, recorder
        self._steps: dict[tuple[StepShape, object, object], Step] = {}
        self.pool = Pool(self.graphs, stream, self._steps.clear, memory_limit)
        self.rearranger = Rearranger(open_graph(REARRANGE), stream, self.pool)

    def start(self, sources: Sequence[Ids], beams: int, max_steps: int) -> DecoderState:
        return CudaState(self, sources, beams)

    def release(self) -> None:
        """Scratch space goes too, which is safe since no CUDA graph is ever replayed again."""
        self.pool.free_idle()
        options = onnxruntime().RunOptions()
        options.add_run_config_entry("gpu_graph_id", "-1")
        arena = f"gpu:{self.stream.device.index}"
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
        with contextlib.suppress(Exception):  # an arena shrinks after a run, which may lack memory
            list(run_unbound(self.graphs, [0], [0], None, options=options))

    def bound_step(
        self, shape: StepShape, mask: View, memory: StateBuffer, cache: StateBuffer
    ) -> Step:
        key = shape, memory.block, cache.block
        if (step := self._steps.get(key)) is None:
            if self._recorder.is_full:
                self._reopen_decoder()
            elif len(self._steps) == _MAX_BOUND_STEPS:
                self._steps.clear()
            state = mask, memory.view.unstack(), cache.view.unstack()
            step = DeviceStep(self.stream, self.pool, self._recorder, self.graphs, shape, *state)
            self._steps[key] = step
        return step

    def _reopen_decoder(self) -> None:
        """Only this frees CUDA graphs. The buckets that are still in use get captured again."""
        self._steps.clear()
        self.graphs.decoder = None  # first, or the weights would be on the device twice
        self.graphs.decoder = self._open_graph(DECODER)
        self._recorder.used = 0


class CudaState(DecoderState):
    """Finished rows stay where they are until the cache has to move anyway."""

    def __init__(self, backend: CudaBackend, sources: Sequence[Ids], beams: int) -> None:
        super().__init__(sources, beams, backend.manifest.target_vocabulary.size)
        self._backend, self._sources, self._held = backend, list(sources), list[StateBuffer]()
        self._place(np.arange(self.count))

    def encode(self) -> int:
        backend = self._backend
        self._memory = memory = self._take_memory(self.count, self.source_length)
        self._cache = self._take(memory.rows, _SHORTEST * self.beams)
        outputs = dict(zip(backend.graphs.memory_names, memory.view.unstack(), strict=True))
        Binding(backend.graphs.encoder, self._upload_sources(), outputs).run(run_options())
        # An earlier batch may have left a NaN, which poisons attention even where it is masked.
        backend.stream.zero(self._cache.view.address, self._cache.view.size)
        self.is_encoded = True
        return memory.rows * memory.length

    def memory_of(self, row: int) -> tuple[Bools, dict[str, NDArray[Any]]]:
        backend, tensors = self._backend, {}
        _, mask = pad([self._sources[row]], backend.manifest.special_ids.pad)
        for name, view in zip(
            backend.graphs.memory_names, self._memory.view.unstack(), strict=True
        ):
            own = list(view.unstack())[self._places[row]]
            tensors[name] = array = np.empty((*mask.shape, own.shape[1]), own.dtype)
            backend.stream.download(array.ctypes.data, own.address, array.nbytes)
        backend.stream.wait()
        return mask, tensors

    def close(self) -> None:
        self._keep_only()

    def _bound_step(self, k: int, wanted: int) -> Step:
        if self._next_slots.max() >= self._cache.length:
            self._grow()
        memory, cache = self._memory, self._cache
        shape = StepShape(memory.rows, self.beams, memory.length, cache.length, k, wanted)
        return self._backend.bound_step(shape, self._source_views["source_mask"], memory, cache)

    def _grow(self) -> None:
        """Double the cache's length, and move to fewer rows if enough have finished."""
        rearranger, cache = self._backend.rearranger, self._cache
        rows = np.resize(self._places, power_of_two(self.count))
        if len(rows) < self._memory.rows:
            old, self._memory = self._memory, self._take_memory(len(rows), self._memory.length)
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
        memory = self._take_memory(count, source_length)
        cache = self._take(memory.rows, power_of_two(steps) * self.beams)
        self._concatenate([(s._memory.view, s._places) for s in (self, other)], memory)
        self._concatenate([(s._cache.view, s._places) for s in (self, other)], cache)
        self._memory, self._cache, self._sources = memory, cache, self._sources + other._sources
        self._keep_only(memory, cache)
        self._place(np.arange(count))
        self._upload_sources()

    def _concatenate(self, parts: list[tuple[View, Ints]], new: StateBuffer) -> None:
        scratch = self._take(new.rows, new.length)
        self._backend.rearranger.concatenate(parts, scratch.view, new.view)
        self._backend.pool.give_back(self._held.pop())

    def _upload_sources(self) -> dict[str, View]:
        """The live rows repeat to fill the bucket, so that padding computes ordinary numbers."""
        memory, backend = self._memory, self._backend
        shape, offset = (memory.rows, memory.length), memory.view.size + -memory.view.size % 64
        packet = Packet({"source_ids": (np.int64, shape), "source_mask": (np.bool_, shape)})
        padded = pad(self._sources, backend.manifest.special_ids.pad, memory.length)
        for array, rows in zip(packet.arrays.values(), padded, strict=True):
            array[:] = np.resize(rows, shape)
        backend.stream.upload(memory.block.address + offset, packet.host.address, packet.size)
        self._source_views = packet.views(memory.block, offset)
        return self._source_views

    def _take_memory(self, rows: int, length: int) -> StateBuffer:
        limit = self._backend.manifest.limits.source_tokens
        return self._take(power_of_two(rows), min(power_of_two(max(_SHORTEST, length)), limit))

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
