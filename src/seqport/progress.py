"""What reaches standard error during long work: our progress, and no library's notices."""

import logging
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger(__name__)

_LOG_SECONDS = 15
_LIBRARIES = {
    *("accelerate", "huggingface_hub", "onnx", "onnx_ir", "onnxscript"),
    *("peft", "torch", "transformers"),
}


def is_quiet() -> bool:
    return logging.getLogger("seqport").level > logging.INFO


@contextmanager
def progress_bar(
    total: int | None, unit: str, wanted: bool = True, label: str | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar on a terminal, or else logs a line now and then.

    A bar with a `label` is one stage of a longer job, and goes when that stage ends.
    """
    if is_quiet() or not wanted:
        yield lambda count: None
    elif sys.stderr and sys.stderr.isatty():
        from tqdm import tqdm  # slow to import

        with tqdm(total=total, unit=f" {unit}", desc=label, leave=label is None) as bar:
            yield bar.update
    else:
        yield _ProgressLog(total, unit, label).advance


class _ProgressLog:
    def __init__(self, total: int | None, unit: str, label: str | None) -> None:
        self._opening = f"{label}: " if label else ""
        self._closing = f"of {total:,} {unit}" if total else unit
        self._done = 0
        self._began = self._logged = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        if (now := time.monotonic()) - self._logged >= _LOG_SECONDS:
            self._logged = now
            done, seconds = f"{self._done:,}", now - self._began
            log.info("%s%s %s after %.0f s", self._opening, done, self._closing, seconds)


@contextmanager
def silenced_libraries() -> Iterator[None]:
    """Drop all warnings, and the log records of the libraries that export uses.

    A library sets up its loggers when it is imported, which may be inside the block. So their
    settings are left alone, and its records get a level below every handler's.
    """
    usual = logging.getLogRecordFactory()

    def make_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = usual(*args, **kwargs)
        if str(record.name).partition(".")[0] in _LIBRARIES:
            record.levelno = logging.NOTSET - 1
        return record

    logging.setLogRecordFactory(make_record)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.setLogRecordFactory(usual)
