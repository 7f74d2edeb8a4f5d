"""The threads that call CUDA: one for each GPU, whatever the number of translators.

A captured graph belongs to its thread. A call from any other thread can break a capture, so each
thread holds its GPU's lock while it works, and one that captures takes them all.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from seqport.errors import SeqportError
from seqport.runtime.backends.sessions import Device

T = TypeVar("T")

_turnstile = threading.Lock()  # held during a capture, and passed at the start of every turn
_threads: dict[Device, "GpuThread"] = {}
_current = threading.local()


class GpuThread(ThreadPoolExecutor):
    def __init__(self, device: Device) -> None:
        super().__init__(1, f"seqport-{device}")
        self.device, self.process_id, self.lock = device, os.getpid(), threading.Lock()

    def submit(self, function: Callable[..., T], /, *arguments: Any, **_: Any) -> Future[T]:
        return super().submit(self._take_turn, function, *arguments)

    def _take_turn(self, function: Callable[..., T], *arguments: Any) -> T:
        with _turnstile:
            self.lock.acquire()
        _current.device = self.device
        try:
            return function(*arguments)
        finally:
            _current.device = None
            self.lock.release()


def thread_of(device: Device) -> GpuThread:
    if _has_forked():
        raise SeqportError(
            "CUDA does not survive a fork; open the first translator after forking, "
            "or start processes with the spawn method"
        )
    with _turnstile:
        return _threads.setdefault(device, GpuThread(device))


def on_thread(device: Device, function: Callable[..., object], *arguments: Any) -> None:
    """Call now if this is the GPU's turn, and otherwise soon. It is safe in a finalizer."""
    if getattr(_current, "device", None) == device:
        function(*arguments)
    elif not _has_forked():
        with contextlib.suppress(RuntimeError):  # the interpreter is shutting down
            threading.Thread(target=_threads[device].submit, args=(function, *arguments)).start()


def is_wanted_alone() -> bool:
    """Whether another GPU's thread waits to capture, so that this turn should end."""
    return _turnstile.locked()


@contextlib.contextmanager
def alone(device: Device) -> Iterator[None]:
    """Within a turn, wait for the other GPUs' turns to end, and let no more begin."""
    own = _threads[device].lock
    own.release()  # or two threads that both want to capture would wait for each other
    with _turnstile, contextlib.ExitStack() as others:
        own.acquire()
        for thread in _threads.values():
            if thread.lock is not own:
                others.enter_context(thread.lock)
        yield


def _has_forked() -> bool:
    return any(thread.process_id != os.getpid() for thread in list(_threads.values()))
