"""The threads that step an engine while it has work."""

import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from seqport.bundle.snapshot import Snapshot
from seqport.errors import DecodingFailed, SeqportError, Unavailable, first_line
from seqport.runtime.backends import loading
from seqport.runtime.backends.cpu.denormals import flush_denormals
from seqport.runtime.backends.sessions import Device, is_out_of_memory
from seqport.runtime.engine.budget import Budget
from seqport.runtime.engine.engine import Engine
from seqport.runtime.engine.sequence import Sequence
from seqport.runtime.settings import RunSettings, available_cores

T = TypeVar("T")

log = logging.getLogger(__name__)

_TIME_SLICE = 0.02  # seconds, after which the CUDA thread turns to any other engine


class Workers:
    """A bundle's engine on one device, with its threads.

    On the CPU, workers step separate batches with the same sessions and weights. On CUDA, one
    thread makes every call of the process: a captured graph belongs to its thread, and a call from
    another could break a capture.
    """

    def __init__(self, bundle: Snapshot, device: Device, settings: RunSettings) -> None:
        self.process_id = os.getpid()
        threads = settings.threads or available_cores()
        if device.kind == "cpu":
            count = min(settings.workers or threads, threads)
            # Each worker computes too, as one of the threads of ONNX Runtime's pool.
            backend = loading.open_on_cpu(bundle, threads - count + 1)
            self._threads = _start_threads(count)
        else:
            count, (self._threads, owner) = 1, _cuda_thread()
            if owner != self.process_id:
                raise SeqportError(
                    "CUDA does not survive a fork; open the first translator after forking, "
                    "or start processes with the spawn method"
                )
            backend = self.call(lambda: loading.open_on_cuda(bundle, device, settings))
        self.aligner = loading.aligner_of(bundle, threads - count + 1)
        self.engine = Engine(backend, device, Budget.choose(settings, device, count))
        self._lock, self._active, self._submissions = threading.Lock(), 0, 0

    def submit(self, sequences: list[Sequence]) -> None:
        self.engine.submit(sequences)
        with self._lock:
            self._submissions += 1
        self._wake()

    def call(self, function: Callable[[], T]) -> T:
        """Run a function on a thread that may use the device."""
        return self._threads.submit(function).result()

    def close(self) -> None:
        """Fail what is unfinished, wait for the current steps, and free the sessions."""
        self.engine.close()
        if self.engine.device.kind == "cpu":
            self._threads.shutdown()
            self._free()
        else:
            self.call(self._free)

    def _free(self) -> None:
        vars(self.engine).pop("backend", None)
        self.aligner.close()

    def _wake(self) -> None:
        with self._lock:
            while self._active < min(self.engine.budget.workers, self.engine.parallelism):
                if not self._queue_turn():
                    break
                self._active += 1
            is_stranded = not self._active and self.engine.parallelism
        if is_stranded:
            self.engine.abort(Unavailable("the worker threads have stopped"))

    def _queue_turn(self) -> bool:
        try:
            self._threads.submit(self._work)
        except (
            RuntimeError,
            MemoryError,
        ):  # the former once the pool or the interpreter shuts down
            return False
        return True

    def _work(self) -> None:
        engine, deadline = self.engine, time.monotonic() + _TIME_SLICE
        shares_thread = engine.device.kind == "cuda"
        try:
            while True:
                submissions = self._submissions
                if not engine.step():
                    with self._lock:
                        if submissions == self._submissions:  # else one may have just missed us
                            self._active -= 1
                            return
                elif self._active < min(engine.budget.workers, engine.parallelism):
                    self._wake()
                if shares_thread and time.monotonic() > deadline and self._queue_turn():
                    return
        except Exception as error:  # in the engine's own bookkeeping; no caller may hang
            with self._lock:
                self._active -= 1
            kind = Unavailable if is_out_of_memory(error) else DecodingFailed
            engine.abort(kind(f"the engine failed: {first_line(error)}"))
            log.exception("the engine failed")


def _start_threads(count: int) -> ThreadPoolExecutor:
    """Start them all now, since there may be no memory for their stacks later."""
    pool = ThreadPoolExecutor(count, "seqport", flush_denormals)
    started = threading.Event()
    try:
        for _ in range(count):
            pool.submit(started.wait)
    except RuntimeError as error:
        raise SeqportError(f"cannot start {count} worker threads: {error}") from error
    finally:
        started.set()
    return pool


@cache
def _cuda_thread() -> tuple[ThreadPoolExecutor, int]:
    """Return the process's one CUDA thread, and the id of the process that started it."""
    return ThreadPoolExecutor(1, "seqport-cuda"), os.getpid()
