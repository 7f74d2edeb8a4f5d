"""The standard streams, the log and the signals of a command."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from seqport.errors import writing
from seqport.text.lines import one_line

STDOUT = "standard output"


@contextmanager
def console() -> Iterator[None]:
    """Write UTF-8 and LF on every system, log to standard error, and unwind cleanly on a signal."""
    _stand_in_for_closed_streams()
    for stream, errors in (sys.stdout, "replace"), (sys.stderr, "backslashreplace"):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors, newline="\n")
    log, handler = logging.getLogger("seqport"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    level, handlers = log.level, _exit_on_signals()
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        for number, previous in handlers.items():
            signal.signal(number, previous)
        log.removeHandler(handler)
        log.setLevel(level)
        try:
            sys.stdout.flush()
        except OSError:  # already reported; Python would try again at exit, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show(text: str, end: str = "\n") -> None:
    with writing(STDOUT):
        print(text, end=end, flush=True)


def show_error(message: str) -> None:
    with suppress(OSError):
        print(f"seqport: error: {one_line(message)}", file=sys.stderr, flush=True)


def _exit_on_signals() -> dict[int, Any]:
    """Return the handlers that were replaced. Under `nohup`, SIGHUP stays ignored."""
    numbers = [signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    return {n: signal.signal(n, lambda number, _: sys.exit(128 + number)) for n in numbers}


def _stand_in_for_closed_streams() -> None:
    """Otherwise the next file opened would get the stream's number, and could be written over.

    Input and output are opened the wrong way round, so that using them still fails.
    """
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), mode, encoding="utf-8"))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        return label + one_line(record.getMessage())
