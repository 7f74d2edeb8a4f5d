"""Getting work out of a finalizer, which may interrupt any thread while it holds any lock."""

import _thread
import threading
from collections.abc import Callable
from contextlib import suppress


def on_new_thread(function: Callable[[], object]) -> None:
    """Call it soon, on a thread that the program waits for. As Python shuts down, do nothing.

    `Thread.start` takes locks and waits, so it is itself called on a bare thread.
    """

    def start() -> None:
        with suppress(RuntimeError, MemoryError):
            threading.Thread(target=function, name="seqport-freeing", daemon=False).start()

    with suppress(RuntimeError, MemoryError):
        _thread.start_new_thread(start, ())
