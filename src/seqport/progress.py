"""What reaches standard error during long work: our progress bars, and no library's notices."""

import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_LIBRARIES = {
    *("accelerate", "huggingface_hub", "onnx", "onnx_ir", "onnxscript"),
    *("peft", "torch", "transformers"),
}


def is_quiet() -> bool:
    return logging.getLogger("seqport").level > logging.INFO


@contextmanager
def progress_bar(
    total: int | None, unit: str, wanted: bool = True, **style: Any
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar. It shows only on a terminal, and not with --quiet."""
    if is_quiet() or not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda count: None
        return
    from tqdm import tqdm  # slow to import

    with tqdm(total=total, unit=f" {unit}", **style) as bar:
        yield bar.update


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
