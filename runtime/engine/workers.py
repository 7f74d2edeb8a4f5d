"""A bundle's engine with all its sessions and threads, from opening them to freeing them."""

import itertools
import logging
import os
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from seqport.bundle.manifest import Manifest
from seqport.bundle.snapshot import Snapshot
from seqport.errors import first_line
from seqport.runtime.backends import loading
from seqport.runtime.backends.backend import Backend
from seqport.runtime.backends.cpu.heap import trim_heap
from seqport.runtime.backends.cuda import turns
from seqport.runtime.backends.finalizers import on_new_thread
from seqport.runtime.backends.kernels import kernels_for
from seqport.runtime.backends.sessions import CPU, Device, name_of
from seqport.runtime.engine import shutdown
from seqport.runtime.engine.aligning import AlignerThreads
from seqport.runtime.engine.batch import Batch
from seqport.runtime.engine.budget import Budget
from seqport.runtime.engine.crews import Crews
from seqport.runtime.engine.engine import Engine
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.engine.threads import is_own_thread, start_pool
from seqport.runtime.search.alignment import Alignment
from seqport.runtime.search.base import Task
from seqport.runtime.settings import RunSettings, available_cores

T = TypeVar("T")

log = logging.getLogger(__name__)

_TEXT_THREADS = 4  # they share the GIL, and are several so that a long document delays no other
_WARM_ROWS = 64


class Workers:
    """It is closed when it is dropped, so whoever waits for a sequence must keep a reference.

    On the CPU, workers step separate batches with the same sessions and weights. Each GPU has one
    worker, on a thread that it shares with the process's other engines. `text_threads` do the text
    work of callers that do not wait.
    """

    def __init__(self, bundle: Snapshot, devices: list[Device], settings: RunSettings) -> None:
        self.process_id = os.getpid()
        self.devices, self.settings = devices, settings
        self.fallback: str | None = None  # how those that it replaces failed their self-test
        self.kernels = kernels_for(bundle.manifest, settings, devices)
        self._on_gpu = on_gpu = devices != [CPU]
        kernels = None if on_gpu else self.kernels  # those that run on the CPU
        cores = settings.threads or available_cores()
        count = len(devices) if on_gpu else min(settings.workers or cores, cores)
        pool = cores if on_gpu else _pool_size(bundle.manifest, cores, count, bool(kernels))
        name = name_of(devices)
        if on_gpu and settings.gpu_memory_mb:
            name += f" (held to {settings.gpu_memory_mb:,} MB)"
        budget = Budget.choose(settings, devices[0], count, is_fused=bool(kernels))
        self.engine = engine = Engine([], name, budget)
        # Closing runs these callbacks, last first. One that referred to `self` would leak it.
        with ExitStack() as closing:
            closing.callback(trim_heap)
            self.text_threads = closing.enter_context(
                start_pool(_TEXT_THREADS, "seqport-text", runs_graphs=False)
            )
            if on_gpu:
                open_on = partial(loading.open_on_cuda, bundle, settings, self.kernels)
                self._threads = [[_add_gpu(engine, each, open_on, closing)] for each in devices]
            else:
                closing.callback(engine.free_backend, 0)
                engine.backends.append(loading.open_on_cpu(bundle, pool, kernels))
                pools = (start_pool(1, "seqport", runs_graphs=True) for _ in range(count))
                self._threads = [[closing.enter_context(each) for each in pools]]
            self._crews = Crews(engine, self._threads, on_gpu, kernels, cores)
            self._aligning = AlignerThreads(loading.aligner_of(bundle, pool, kernels), self._crews)
            closing.callback(self._aligning.close)
            closing.callback(engine.close)
            self._closer = _Closer(closing.pop_all())
        weakref.finalize(self, self._closer.close_soon).atexit = False
        shutdown.watch(engine)

    def submit(self, sequences: list[Sequence]) -> None:
        """Queue sequences of one request."""
        self._crews.submit([each for each in sequences if not isinstance(each.task, Alignment)])
        if alignments := [each for each in sequences if isinstance(each.task, Alignment)]:
            self._aligning.submit(alignments)

    def call(self, function: Callable[[], T], place: int = 0) -> T:
        """Run a function on a thread that may use the device."""
        return self._threads[place][0].submit(function).result()

    def warm_up(self, tasks: list[Task]) -> None:
        """On each GPU, take the first step of batches of every usual size, one turn at a time."""
        most = min(self.engine.budget.sentences(tasks[0].beams), _WARM_ROWS)
        sizes = [2**power for power in range(most.bit_length())]
        places = range(len(self._threads)) if self._on_gpu else []
        for place, rows, task in itertools.product(places, sizes, tasks):
            self.call(partial(self._first_step, [task] * rows, place), place)

    def close(self) -> None:
        """Fail what is unfinished, wait for the current steps, and free the sessions."""
        self.engine.close()
        if is_own_thread():  # a callback cannot wait for its own thread to end
            self._closer.close_soon()
        else:
            self._closer.close()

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


class _Closer:
    """Runs a stack of callbacks once, whichever threads ask."""

    def __init__(self, callbacks: ExitStack) -> None:
        self._callbacks = callbacks
        self._lock = threading.RLock()
        self._process_id = os.getpid()

    def close(self) -> None:
        with self._lock:
            self._callbacks.close()

    def close_soon(self) -> None:
        """Safe in a finalizer, which may interrupt any thread, even a GPU's during a capture."""
        if self._process_id == os.getpid():  # a forked child has none of the threads
            on_new_thread(self.close)


def _add_gpu(
    engine: Engine, device: Device, open_on: Callable[[Device], Backend], closing: ExitStack
) -> ThreadPoolExecutor:
    """Add a backend to the engine, and return its thread. No other thread ever refers to it."""

    def add_backend() -> None:
        try:
            engine.backends.append(open_on(device))
        except Exception as error:
            _clear_frames(error)  # they hold the sessions that did open
            raise

    thread = turns.thread_of(device)
    closing.callback(_free_on, thread, engine, len(engine.backends))
    thread.submit(add_backend).result()
    return thread


def _free_on(thread: Executor, engine: Engine, place: int) -> None:
    try:
        freeing = thread.submit(engine.free_backend, place)
    except RuntimeError:  # Python is shutting down, and the process's memory goes with it
        return
    freeing.result()


def _clear_frames(error: BaseException | None) -> None:
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _pool_size(manifest: Manifest, threads: int, workers: int, is_fused: bool) -> int:
    """Count ONNX Runtime's threads. With the kernels, only format 3's careful int8 needs more."""
    if is_fused:
        return threads if manifest.int8_form == "careful" else 1
    return threads - workers + 1  # each worker computes too, as one of them
