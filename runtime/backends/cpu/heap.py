"""Returning freed memory to the system."""

import ctypes
import sys


def trim_heap() -> None:
    """glibc keeps the freed pages that lie below any block in use, which can be a whole model's."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
