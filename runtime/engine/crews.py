"""The threads that step an engine while it has work."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from seqport.errors import DecodingFailed, Unavailable, first_line
from seqport.runtime.backends.kernels import Kernels
from seqport.runtime.backends.sessions import is_out_of_memory
from seqport.runtime.engine.engine import Engine
from seqport.runtime.engine.sequence import Sequence
from seqport.runtime.engine.threads import REFUSALS, mark_as_own

log = logging.getLogger(__name__)

_TIME_SLICE = 0.02  # seconds, after which a GPU's thread turns to any other engine


class _Crew:
    """The threads of one device, each an executor of its own.

    Idle threads are reused last in, first out, so lone requests share one thread's scratch space.
    """

    def __init__(self, place: int, threads: list[ThreadPoolExecutor]) -> None:
        self.place, self.threads, self.idle = place, threads, list(threads)

    @property
    def active(self) -> int:
        return len(self.threads) - len(self.idle)


class Crews:
    """`threads` has a list for each of the engine's devices. The kernels may use `cores` in all."""

    def __init__(
        self,
        engine: Engine,
        threads: list[list[ThreadPoolExecutor]],
        on_gpu: bool,
        kernels: Kernels | None,
        cores: int,
    ) -> None:
        self.engine = engine
        self._crews = [_Crew(place, each) for place, each in enumerate(threads)]
        self._on_gpu, self._kernels, self._cores = on_gpu, kernels, cores
        self._lock = threading.Lock()
        self._submissions = 0
        self._guests = 0  # other threads that are running a graph

    def submit(self, sequences: list[Sequence]) -> None:
        self.engine.submit(sequences)
        with self._lock:
            self._submissions += 1
        self._wake()

    @contextmanager
    def sharing_cores(self) -> Iterator[None]:
        """Give the calling thread a worker's share of the cores, while it runs a graph."""
        with self._lock:
            self._guests += 1
        try:
            self._take_share_of_cores(self._crews[0])
            yield
        finally:
            with self._lock:
                self._guests -= 1

    def _take_share_of_cores(self, crew: _Crew) -> None:
        if self._kernels:
            self._kernels.use_threads(self._cores // (crew.active + self._guests))

    def _is_short_handed(self, crew: _Crew) -> bool:
        return bool(crew.idle) and crew.active < self.engine.parallelism(crew.place)

    def _wake(self) -> None:
        is_stranded = False
        with self._lock:
            for crew in self._crews:
                while self._is_short_handed(crew):
                    if not self._queue_turn(crew, thread := crew.idle.pop()):
                        crew.idle.append(thread)
                        is_stranded |= not crew.active
                        break
        if is_stranded:
            self.engine.abort(Unavailable("the worker threads have stopped"))

    def _queue_turn(self, crew: _Crew, thread: ThreadPoolExecutor) -> bool:
        try:
            thread.submit(self._work, crew, thread)
        except REFUSALS:
            return False
        return True

    def _work(self, crew: _Crew, thread: ThreadPoolExecutor) -> None:
        mark_as_own()
        engine, deadline = self.engine, time.monotonic() + _TIME_SLICE

        def may_repeat() -> bool:
            if self._on_gpu:
                return time.monotonic() <= deadline
            return self._guests - len(crew.idle) == rivals  # else its share of the cores changes

        try:
            while True:
                submissions, rivals = self._submissions, self._guests - len(crew.idle)
                self._take_share_of_cores(crew)
                if not engine.step(crew.place, may_repeat):
                    with self._lock:
                        if submissions == self._submissions:  # else one may have just missed us
                            crew.idle.append(thread)
                            return
                elif any(map(self._is_short_handed, self._crews)):
                    self._wake()
                if self._on_gpu and time.monotonic() > deadline and self._queue_turn(crew, thread):
                    return
        except Exception as error:  # in the engine's own bookkeeping; no caller may hang
            with self._lock:
                crew.idle.append(thread)
            kind = Unavailable if is_out_of_memory(error) else DecodingFailed
            engine.abort(kind(f"the engine failed: {first_line(error)}"))
            engine.close_aborted(crew.place)
            log.exception("the engine failed")
