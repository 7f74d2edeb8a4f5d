"""Translated files that wait to be downloaded, in memory, within limits on their size and age."""

import asyncio
import re
import secrets
from typing import NamedTuple

from seqport.errors import TooLarge

_OVERHEAD = 1024  # bytes counted for each file, so that empty ones cannot pile up
_LONGEST_NAME = 100


class _Download(NamedTuple):
    content: bytes
    expiry: asyncio.TimerHandle


class Downloads:
    """Only the event loop may use it."""

    def __init__(self, max_bytes: int, seconds: float) -> None:
        self._max_bytes, self._seconds = max_bytes, seconds
        self._by_name: dict[str, _Download] = {}  # the oldest first
        self._bytes = 0

    def add(self, filename: str, content: bytes) -> str:
        """Return a name that cannot be guessed: a token, a dot, and a safe form of `filename`."""
        if (size := len(content) + _OVERHEAD) > self._max_bytes:
            raise TooLarge(f"the translation is over the {self._max_bytes:,} bytes that are kept")
        while self._bytes + size > self._max_bytes:
            self._remove(next(iter(self._by_name)))
        safe = re.sub(r"[^\w.-]+", "_", filename, flags=re.ASCII)[-_LONGEST_NAME:].lstrip(".")
        name = f"{secrets.token_hex(16)}.{safe}"
        expiry = asyncio.get_running_loop().call_later(self._seconds, self._remove, name)
        self._by_name[name] = _Download(content, expiry)
        self._bytes += size
        return name

    def get(self, name: str) -> bytes | None:
        return self._by_name[name].content if name in self._by_name else None

    def _remove(self, name: str) -> None:
        content, expiry = self._by_name.pop(name)
        expiry.cancel()
        self._bytes -= len(content) + _OVERHEAD
