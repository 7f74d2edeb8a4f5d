"""Reading UTF-8 text with one segment a line."""

import logging
import re
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from seqport.errors import SeqportError, reading
from seqport.text.readiness import is_readable
from seqport.text.rules import LIMITS

log = logging.getLogger(__name__)

MAX_LINE_BYTES = LIMITS["textBytes"]
# Line breaks, and what XML forbids or a terminal obeys.
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff\ufffe\uffff]")
_READ_BYTES = 2**16
# A writer that has just sent a page or more is copying a file, and is worth a short wait.
_BULK_BYTES, _BULK_WAIT = 4096, 0.02


class LineReader:
    """Iterates over the lines of a file or pipe as they arrive. Only a line feed ends a line."""

    def __init__(self, descriptor: int, name: str, warn: bool = True) -> None:
        self._descriptor, self._name, self._warn = descriptor, name, warn
        self._lines, self._partial, self._at_end = deque[bytes](), bytearray(), False
        self._wait = 0.0

    def __iter__(self) -> Iterator[str]:
        number = 0
        while self._fill(block=True) and self._lines:
            raw, number = self._lines.popleft(), number + 1
            if b"\r" in raw.rstrip(b"\r\n"):
                self._note_carriage_return(number)
            yield decode_line(raw, self._name, number)

    def is_ready(self) -> bool:
        """Return whether the next line, or the end, can be had without waiting for the writer."""
        return self._fill(block=False)

    def _fill(self, block: bool) -> bool:
        while not (self._lines or self._at_end):
            with reading(self._name, "a text file"):
                if not is_readable(self._descriptor, None if block else self._wait):
                    self._wait = 0
                    return False
                # A Windows console gives UTF-8 through `open`, and its code page through `os.read`.
                with open(self._descriptor, "rb", buffering=0, closefd=False) as stream:
                    data = stream.read(_READ_BYTES)
                if data is None:  # the pipe does not block, and another reader took its data
                    continue
            self._wait = _BULK_WAIT if len(data) >= _BULK_BYTES else 0
            *ended, rest = data.split(b"\n")
            for part in ended:
                self._lines.append(b"".join([self._partial, part, b"\n"]))
                self._partial.clear()
            self._partial += rest
            # A line that is too long is refused, so nothing after it is needed.
            self._at_end = not data or len(self._partial) > MAX_LINE_BYTES
            if self._at_end and self._partial:
                self._lines.append(bytes(self._partial))
        return True

    def _note_carriage_return(self, number: int) -> None:
        """If no other line has text, this is a file with CR alone, and perhaps one last LF."""
        if number == 1 and not (self.is_ready() and any(line.strip() for line in self._lines)):
            raise SeqportError(
                f"{self._name}: its lines end with CR alone; save it with LF or CRLF"
            )
        if self._warn:
            self._warn = False
            log.warning("%s, line %d: a CR inside a line does not end it", self._name, number)


@contextmanager
def open_lines(path: Path | None, warn: bool = True) -> Iterator[LineReader]:
    """Open a file or, without a path, standard input."""
    if path is None:
        yield LineReader(sys.stdin.fileno(), "standard input", warn)
        return
    with reading(path, "a text file"):
        stream = path.open("rb", buffering=0)
    with stream:
        yield LineReader(stream.fileno(), str(path), warn)


def read_lines(path: Path, warn: bool = True) -> Iterator[str]:
    with open_lines(path, warn) as lines:
        yield from lines


def read_parallel(paths: Sequence[Path]) -> list[list[str]]:
    """Read files that must have equally many lines, not counting blank ones at their ends."""
    columns = [list(read_lines(path)) for path in paths]
    count = max(
        (n for lines in columns for n, line in enumerate(lines, 1) if line.strip()), default=0
    )
    sizes = [min(len(lines), count) for lines in columns]
    for path, size in zip(paths, sizes, strict=True):
        if size != sizes[0]:
            raise SeqportError(f"{path} has {size} lines, but {paths[0]} has {sizes[0]}")
    return [lines[:count] for lines in columns]


def one_line(text: str) -> str:
    return " ".join(text.splitlines())


def printable(text: str) -> str:
    return CONTROLS.sub(" ", text)


def decode_line(raw: bytes, name: str, number: int) -> str:
    if len(raw) > MAX_LINE_BYTES:
        raise SeqportError(f"{name}, line {number}: longer than {MAX_LINE_BYTES:,} bytes")
    try:
        line = raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        line = None
    if line is None or "\0" in line:  # UTF-16 without a BOM decodes, with NULs
        cause = "not UTF-8 text" + (", or it holds a NUL" if line else "")
        raise SeqportError(f"{name}, line {number}: {cause}; save the file as UTF-8")
    return line.rstrip("\r\n")
