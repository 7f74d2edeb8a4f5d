"""Decoding at a few rounded shapes, or buckets, whose bindings and CUDA graphs are kept.

On a GPU a padded row costs almost nothing, while an allocation or a new shape is expensive.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seqport.arrays import Ids
from seqport.bundle.manifest import DECODER, ENCODER, REARRANGE, Manifest
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.backends.buffers import Binding, View
from seqport.runtime.backends.cuda import sizes
from seqport.runtime.backends.cuda.capture import Launcher, Recorder
from seqport.runtime.backends.cuda.pool import Pool, StateBuffer
from seqport.runtime.backends.cuda.rearranger import Rearranger
from seqport.runtime.backends.cuda.state import CudaState
from seqport.runtime.backends.cuda.step import DeviceStep
from seqport.runtime.backends.cuda.stream import Stream
from seqport.runtime.backends.graphs import Graphs, StepShape
from seqport.runtime.backends.sessions import Session, onnxruntime
from seqport.runtime.backends.unbound import run_unbound

T = TypeVar("T")

MOST_BUCKETS = 512  # after that many, all are dropped, and those still in use are bound again


class CudaBackend:
    """Only its GPU's thread may use it. `open_graph` opens one of the bundle's graphs there."""

    def __init__(
        self,
        open_graph: Callable[[str], Session],
        manifest: Manifest,
        stream: Stream,
        cuda_graphs: bool,
        memory_limit: int | None = None,
    ) -> None:
        self.manifest, self.stream = manifest, stream
        self.graphs = Graphs(open_graph(ENCODER), open_graph(DECODER))
        self._recorders = {name: Recorder(cuda_graphs) for name in (ENCODER, DECODER)}
        self._bound: dict[object, Any] = {}  # each bucket's encoder or step
        self.pool = Pool(self.graphs, stream, self._bound.clear, memory_limit)
        self.rearranger = Rearranger(open_graph(REARRANGE), stream, self.pool)
        self.steps_taken = 0  # by all batches

    def start(self, sources: Sequence[Ids], beams: int, max_steps: int) -> DecoderState:
        return CudaState(self, sources, beams, max_steps)

    def release(self) -> None:
        """Scratch space goes too, which is safe once the CUDA graphs that use it have gone."""
        self.pool.free_idle()
        options = onnxruntime().RunOptions()
        arena = f"gpu:{self.stream.device.index}"
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena)
        with contextlib.suppress(Exception):  # an arena shrinks after a run, which may lack memory
            list(run_unbound(self.graphs, [0], [0], None, options=options))

    def bound_encoder(self, sources: dict[str, View], memory: StateBuffer) -> Launcher:
        def bind() -> Launcher:
            tensors = list(memory.view.unstack())
            outputs = dict(zip(self.graphs.memory_names, tensors, strict=True))
            binding = Binding(self.graphs.encoder, sources, outputs)
            one_row = tensors[-1].part(0, 1)
            return Launcher(self.stream, self._recorders[ENCODER], binding, "source_ids", one_row)

        return self._kept(memory, bind)

    def bound_step(
        self, shape: StepShape, mask: View, memory: StateBuffer, cache: StateBuffer
    ) -> DeviceStep:
        def bind() -> DeviceStep:
            hypotheses = shape.rows * shape.beams
            sizes.check_step(self.manifest, hypotheses, max(shape.source, shape.slots))
            tools = self.stream, self.pool, self._recorders[DECODER], self.graphs
            return DeviceStep(*tools, shape, mask, memory.view.unstack(), cache.view.unstack())

        return self._kept((shape, memory.block, cache.block), bind)

    def _kept(self, key: object, bind: Callable[[], T]) -> T:
        if (bound := self._bound.get(key)) is None:
            if len(self._bound) >= MOST_BUCKETS:
                self._bound.clear()
            bound = self._bound[key] = bind()
        return bound
