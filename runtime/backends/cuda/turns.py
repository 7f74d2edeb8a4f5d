"""The threads that call CUDA: one for each GPU, whatever the number of translators.

Translators share their GPU's stream, so a call from any other thread could land in a capture.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from seqport.errors import SeqportError
from seqport.runtime.backends.finalizers import on_new_thread
from seqport.runtime.backends.sessions import Device

_threads: dict[Device, "GpuThread"] = {}
_current = threading.local()


class GpuThread(ThreadPoolExecutor):
    def __init__(self, device: Device) -> None:
        super().__init__(1, f"seqport-{device}", initializer=_mark_thread, initargs=(device,))
        self.process_id = os.getpid()


def _mark_thread(device: Device) -> None:
    _current.device = device


def thread_of(device: Device) -> GpuThread:
    if _has_forked():
        raise SeqportError(
            "CUDA does not survive a fork; open the first translator after forking, "
            "or start processes with the spawn method"
        )
    return _threads.setdefault(device, GpuThread(device))


def on_thread(device: Device, function: Callable[..., object], *arguments: Any) -> None:
    """Call now if this is the GPU's thread, and otherwise soon. It is safe in a finalizer."""
    if getattr(_current, "device", None) == device:
        function(*arguments)
    elif not _has_forked():
        on_new_thread(partial(_submit, device, function, *arguments))


def _submit(device: Device, function: Callable[..., object], *arguments: Any) -> None:
    with contextlib.suppress(RuntimeError):  # Python is shutting down
        _threads[device].submit(function, *arguments)


@contextlib.contextmanager
def putting_off_finalizers() -> Iterator[None]:
    """The garbage collector may run at any moment, and freeing memory would spoil a capture."""
    device, _current.device = _current.device, None
    try:
        yield
    finally:
        _current.device = device


def _has_forked() -> bool:
    return any(thread.process_id != os.getpid() for thread in list(_threads.values()))
