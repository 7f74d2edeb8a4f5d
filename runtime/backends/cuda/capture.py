"""A step on the device. Its hundred or so kernels are recorded once, as a CUDA graph."""

import logging
from functools import cache
from typing import Any

import numpy as np

from seqport.errors import first_line
from seqport.runtime.backends.buffers import Block
from seqport.runtime.backends.cuda.pool import Pool
from seqport.runtime.backends.cuda.stream import Stream
from seqport.runtime.backends.graphs import Step
from seqport.runtime.backends.sessions import is_out_of_memory, onnxruntime

log = logging.getLogger(__name__)

MAX_GRAPHS = 512  # in one session, which cannot release a single one
_UNCAPTURED = -1


class Recorder:
    """Hands out a session's graph ids, until a capture fails."""

    def __init__(self, is_on: bool, max_graphs: int = MAX_GRAPHS) -> None:
        self.is_on, self.used, self._max_graphs = is_on, 0, max_graphs

    @property
    def is_full(self) -> bool:
        return self.is_on and self.used == self._max_graphs

    def next_id(self) -> int:
        self.used += self.is_on
        return self.used if self.is_on else _UNCAPTURED

    def give_up(self, reason: str) -> None:
        self.is_on = False
        log.warning("a CUDA graph failed (%s); steps will run uncaptured, and slower", reason)


class DeviceStep(Step):
    """A replay silently ignores new bindings and shapes, so a graph id belongs to one step."""

    def __init__(self, stream: Stream, pool: Pool, recorder: Recorder, *arguments: Any) -> None:
        self._stream, self._pool, self._recorder = stream, pool, recorder
        super().__init__(*arguments)
        del self._pool  # it refers to the steps, and a cycle would put off freeing the device
        self._options: Any = None

    def run(self) -> None:
        if self._options is None:
            self._options = run_options(self._capture(self._recorder.next_id()))
        self._run_with(self._options)

    def _run_with(self, options: Any) -> None:
        stream, sent, received = self._stream, self._sent, self._received
        stream.upload(self._sent_to.address, sent.host.address, sent.size)
        self.binding.run(options)
        stream.download(received.host.address, self._received_from.address, received.size)
        stream.wait()

    def _capture(self, graph_id: int) -> int:
        """Return the id to run with. Repeating a step is harmless: it writes the same slots."""
        if graph_id == _UNCAPTURED:
            return graph_id
        try:
            self._record(graph_id)
            replayed, expected = self._scores(graph_id), self._scores(_UNCAPTURED)
        except Exception as error:
            if not is_out_of_memory(error):  # a shortage may pass, and the step may fit uncaptured
                self._recorder.give_up(first_line(error))
            return _UNCAPTURED
        if np.allclose(replayed, expected, rtol=1e-3, atol=1e-3, equal_nan=True):
            return graph_id
        self._recorder.give_up("its replay differs from the uncaptured step")
        return _UNCAPTURED

    def _record(self, graph_id: int) -> None:
        """Use other tokens than the check will, so that a frozen input is detected."""
        tokens = self.inputs["tokens"]
        real, tokens[:] = tokens.copy(), tokens == 0
        try:
            with self._stream.capturing():
                self._run_with(run_options(graph_id))
        finally:
            tokens[:] = real

    def _scores(self, graph_id: int) -> Any:
        self._run_with(run_options(graph_id))
        return np.concatenate([self.outputs["top_logits"], self.outputs["log_normalizer"]], axis=2)

    def _place_packets(self) -> tuple[Block, Block]:
        self._sent_to = self._pool.packet("inputs", self._sent.size)
        self._received_from = self._pool.packet("outputs", self._received.size)
        return self._sent_to, self._received_from


@cache
def run_options(graph_id: int = _UNCAPTURED) -> Any:
    """A run only queues its work on the stream."""
    options = onnxruntime().RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options
