"""Progress bars on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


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
