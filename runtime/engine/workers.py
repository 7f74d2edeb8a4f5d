"""The threads that step an engine while it has work."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from seqport.bundle.manifest import Manifest
from seqport.bundle.snapshot import Snapshot
from seqport.errors import DecodingFailed, SeqportError, Unavailable, first_line
from seqport.runtime.backends import loading
from seqport.runtime.backends.cpu.denormals import flush_denormals
from seqport.runtime.backends.cuda import turns
from seqport.runtime.backends.kernels import kernels_for
from seqport.runtime.backends.sessions import CPU, Device, is_out_of_memory, name_of
from seqport.runtime.engine.batch import Batch
from seqport.runtime.engine.budget import Budget
from seqport.runtime.engine.engine import Engine
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.search.base import Task
from seqport.runtime.settings import RunSettings, available_cores

T = TypeVar("T")

log = logging.getLogger(__name__)

_TIME_SLICE = 0.02  # seconds, after which a GPU's thread turns to any other engine
_WARM_ROWS = 64
_this_thread = threading.local()


class _Crew:
    """The threads of one device, each an executor of its own.

    The one that rested last works next. So lone requests share one thread's warm scratch space.
    """

    def __init__(self, place: int, threads: list[ThreadPoolExecutor]) -> None:
        self.place, self.threads, self.idle = place, threads, list(threads)

    @property
    def active(self) -> int:
        return len(self.threads) - len(self.idle)


class Workers:
    """A bundle's engine, with its threads.

    On the CPU, workers step separate batches with the same sessions and weights. Each GPU has one
    worker, on a thread that it shares with the process's other engines.
    """

    def __init__(self, bundle: Snapshot, devices: list[Device], settings: RunSettings) -> None:
        self.process_id, self._on_gpu = os.getpid(), devices != [CPU]
        self._threads = threads = settings.threads or available_cores()
        self.kernels = kernels_for(bundle.manifest, settings, devices)
        if self._on_gpu:
            self._crews = [_Crew(n, [turns.thread_of(each)]) for n, each in enumerate(devices)]
            count = len(devices)
            backends = [
                self.call(
                    partial(loading.open_on_cuda, bundle, device, settings, self.kernels), place
                )
                for place, device in enumerate(devices)
            ]
        else:
            count = min(settings.workers or threads, threads)
            threads = _pool_size(bundle.manifest, threads, count, bool(self.kernels))
            backends = [loading.open_on_cpu(bundle, threads, self.kernels)]
            self._crews = [_Crew(0, _start_threads(count))]
        self.aligner = loading.aligner_of(bundle, threads, self.kernels)
        budget = Budget.choose(
            settings, devices[0], count, is_fused=bool(self.kernels) and not self._on_gpu
        )
        limit = self._on_gpu and settings.gpu_memory_mb
        name = name_of(devices) + (f" (held to {limit:,} MB)" if limit else "")
        self.engine = Engine(backends, name, budget)
        self._lock, self._submissions = threading.Lock(), 0

    def submit(self, sequences: list[Sequence]) -> None:
        self.engine.submit(sequences)
        with self._lock:
            self._submissions += 1
        self._wake()

    def call(self, function: Callable[[], T], place: int = 0) -> T:
        """Run a function on a thread that may use the device."""
        return self._crews[place].threads[0].submit(function).result()

    def warm_up(self, tasks: list[Task]) -> None:
        """On each GPU, take the first step of batches of every usual size, one turn at a time."""
        most = min(self.engine.budget.sentences(tasks[0].beams), _WARM_ROWS)
        sizes = [2**power for power in range(most.bit_length())]
        for crew, rows, task in itertools.product(
            self._crews if self._on_gpu else [], sizes, tasks
        ):
            self.call(partial(self._first_step, [task] * rows, crew.place), crew.place)

    def close(self) -> None:
        """Fail what is unfinished, wait for the current steps, and free the sessions."""
        self.engine.close()
        if getattr(_this_thread, "is_worker", False):  # a callback cannot wait for its own step
            threading.Thread(target=self.close).start()
            return
        for crew in reversed(self._crews[: len(self.engine.backends)]):
            if self._on_gpu:
                self.call(self._free_last_backend, crew.place)
            else:
                for thread in crew.threads:
                    thread.shutdown()
                self._free_last_backend()
        self.aligner.close()

    def _free_last_backend(self) -> None:
        del self.engine.backends[-1:]

    def _first_step(self, tasks: list[Task], place: int) -> None:
        request, backend = Request(lambda _: None), self.engine.backends[place]
        batch = Batch([Sequence(task, request) for task in tasks], 0)
        try:
            batch.step(backend)  # the encoder
            batch.step(backend)
        except Exception as error:
            log.debug("%d rows were not warmed up: %s", len(tasks), first_line(error))
        finally:
            batch.close()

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
        except (RuntimeError, MemoryError):  # the former once the pool or Python shuts down
            return False
        return True

    def _work(self, crew: _Crew, thread: ThreadPoolExecutor) -> None:
        _this_thread.is_worker = True
        engine, deadline = self.engine, time.monotonic() + _TIME_SLICE
        try:
            while True:
                submissions = self._submissions
                if self.kernels:
                    self.kernels.use_threads(self._threads // crew.active)
                if not engine.step(crew.place):
                    with self._lock:
                        if submissions == self._submissions:  # else one may have just missed us
                            crew.idle.append(thread)
                            return
                elif any(map(self._is_short_handed, self._crews)):
                    self._wake()
                is_over = self._on_gpu and time.monotonic() > deadline
                if is_over and self._queue_turn(crew, thread):
                    return
        except Exception as error:  # in the engine's own bookkeeping; no caller may hang
            with self._lock:
                crew.idle.append(thread)
            kind = Unavailable if is_out_of_memory(error) else DecodingFailed
            engine.abort(kind(f"the engine failed: {first_line(error)}"))
            log.exception("the engine failed")


def _pool_size(manifest: Manifest, threads: int, workers: int, is_fused: bool) -> int:
    """Count ONNX Runtime's threads. With the kernels, only the careful form's fp32 needs more."""
    if is_fused:
        return threads if manifest.int8_form == "careful" else 1
    return threads - workers + 1  # each worker computes too, as one of them


def _start_threads(count: int) -> list[ThreadPoolExecutor]:
    """Start them all now, since there may be no memory for their stacks later."""
    threads = [ThreadPoolExecutor(1, "seqport") for _ in range(count)]
    try:
        for thread in threads:
            thread.submit(flush_denormals)
    except RuntimeError as error:
        raise SeqportError(f"cannot start {count} worker threads: {error}") from error
    return threads
