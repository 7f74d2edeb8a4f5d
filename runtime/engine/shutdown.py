"""What becomes of unfinished work when the program ends.

A program that ends normally waits for its futures, as it does for an executor's. One that ends with
an exception, such as Ctrl-C, waits only for the steps in progress. So does Ctrl-C during the wait.
"""

import concurrent.futures.thread  # noqa: F401 (its exit hook must be registered before ours)
import logging
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from seqport.runtime.engine.engine import Engine

log = logging.getLogger(__name__)

_engines = weakref.WeakSet[Engine]()
_awaited = set[threading.Event]()


def watch(engine: Engine) -> None:
    """Close this engine if the program ends with an exception."""
    _engines.add(engine)


def postpone() -> Callable[[], None]:
    """Make a normal exit wait until the returned function is called."""
    _awaited.add(finished := threading.Event())

    def release() -> None:
        _awaited.discard(finished)
        finished.set()

    return release


def _before_exit() -> None:
    if not hasattr(sys, "last_value"):  # Python sets it when it prints an uncaught exception
        with suppress(KeyboardInterrupt):
            while _awaited:  # a future's callback may start another
                for finished in _awaited.copy():
                    finished.wait()
            return
        log.warning("interrupted while waiting at exit; the unfinished translations have failed")
    for engine in list(_engines):
        engine.close()


def _forget_the_parents_work() -> None:
    _engines.clear()
    _awaited.clear()


# Python joins its threads before it runs `atexit`'s hooks, so those come too late. These run last
# first, so executors still accept work during ours.
threading._register_atexit(_before_exit)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)
