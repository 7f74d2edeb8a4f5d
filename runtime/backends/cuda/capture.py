"""Running a session on the device. Its hundred or so kernels are recorded once, as a CUDA graph."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqport.errors import first_line
from seqport.runtime.backends.buffers import Binding, HostBlock, Packet, View
from seqport.runtime.backends.cuda.driver import CudaError
from seqport.runtime.backends.cuda.stream import Replay, Stream
from seqport.runtime.backends.sessions import is_out_of_memory, onnxruntime

log = logging.getLogger(__name__)

FIRST_PAUSE = 64  # uncaptured runs after a failure; it doubles with each failure in a row
_WARM_RUNS = 2  # after which a session's arena has stopped growing


class Recorder:
    """Says when to capture one session's graphs. A failure may pass, so it is tried again."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._failures = self._pause = 0

    def is_due(self) -> bool:
        """Ask once for each run that has no graph."""
        self._pause -= 1
        return self._is_on and self._pause < 0

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, error: Exception) -> None:
        if not self._failures and not is_out_of_memory(error):
            log.warning(
                "a CUDA graph failed (%s); running without it, and slower, until a later try",
                first_line(error),
            )
        self._pause = FIRST_PAUSE << self._failures
        self._failures += 1


class Launcher:
    """A session bound to fixed addresses, whose inputs from the host arrive in one packet.

    A new graph is checked by changing the input named `ids`, and reading the output `result`.
    Running twice on the same inputs must be harmless.
    """

    def __init__(
        self, stream: Stream, recorder: Recorder, binding: Binding, ids: str, result: View
    ) -> None:
        self._stream, self._recorder = stream, recorder
        self._run: Callable[[], None] = lambda: binding.run(run_options())
        self._ids, self._result = ids, result
        self._replay: Replay | None = None

    def launch(self, packet: Packet, address: int) -> None:
        """Queue the packet's upload to where it is bound, and then the run."""
        if self._replay is None and self._recorder.is_due():
            try:
                self._replay = self._capture(packet, address)
                self._recorder.succeeded()
            except Exception as error:
                self._recorder.failed(error)
        self._stream.upload(address, packet.host)
        (self._replay or self._run)()

    def _capture(self, packet: Packet, address: int) -> Replay:
        """Record with other ids than the check will use, so that a frozen input shows."""
        decoy = packet.copy()
        decoy.arrays[self._ids][:] = packet.arrays[self._ids] == 0
        self._stream.upload(address, decoy.host)
        for _ in range(_WARM_RUNS):
            self._run()
        replay = self._stream.capture(self._run)
        self._stream.upload(address, packet.host)
        replayed, expected = self._result_of(replay), self._result_of(self._run)
        if not np.allclose(replayed, expected, rtol=1e-3, atol=1e-3, equal_nan=True):
            raise CudaError("its replay differs from the uncaptured run")
        return replay

    def _result_of(self, run: Replay) -> NDArray[Any]:
        run()
        result = np.empty(self._result.shape, self._result.dtype)
        self._stream.download(HostBlock(result), self._result.address)
        self._stream.wait()
        return result


@cache
def run_options() -> Any:
    """A run only queues its work on the stream."""
    options = onnxruntime().RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options
