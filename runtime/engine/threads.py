"""Starting a translator's threads, and running calls on them in order."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np

from seqport.errors import SeqportError
from seqport.runtime.backends.cpu.denormals import flush_denormals

# What an executor raises when it, or Python, has shut down, or when it cannot start a thread.
REFUSALS = RuntimeError, MemoryError

# NumPy allocates a ufunc's buffers without the GIL, and crashes if that fails. Buffers of this many
# elements fit in malloc's cache for the thread, so they can be had when the heap is full.
_UFUNC_BUFFER = 128

_this_thread = threading.local()


def mark_as_own() -> None:
    _this_thread.is_own = True


def is_own_thread() -> bool:
    """Whether this is one of seqport's threads, which must not wait for a translator to close."""
    return getattr(_this_thread, "is_own", False)


def start_pool(count: int, name: str, runs_graphs: bool) -> ThreadPoolExecutor:
    """Start every thread now, since there may be no memory for their stacks later."""
    pool, all_started = ThreadPoolExecutor(count, name), threading.Event()

    def begin() -> None:
        mark_as_own()
        np.setbufsize(_UFUNC_BUFFER)
        if runs_graphs:
            flush_denormals()
        all_started.wait()  # an executor adds a thread only while the others are busy

    try:
        for _ in range(count):
            pool.submit(begin)
    except RuntimeError as error:
        raise SeqportError(f"cannot start the worker threads: {error}") from error
    finally:
        all_started.set()
    return pool


class SerialQueue:
    """Runs calls on a shared pool, one at a time and in order. They must not raise."""

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._calls: deque[Callable[[], object]] = deque()  # the first one is running
        self._lock = threading.Lock()

    def put(self, call: Callable[[], object]) -> None:
        with self._lock:
            self._calls.append(call)
            if len(self._calls) > 1:
                return
        try:
            self._pool.submit(self._drain)
        except REFUSALS:  # someone waits for the call, so it must run somewhere
            self._drain()

    def _drain(self) -> None:
        while True:
            self._calls[0]()
            with self._lock:
                self._calls.popleft()
                if not self._calls:
                    return
