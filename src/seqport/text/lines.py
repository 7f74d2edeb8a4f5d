"""Reading text with one segment a line."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from seqport.errors import SeqportError, reading

MAX_LINE_BYTES = 2**20


def read_lines(path: Path | None) -> Iterator[str]:
    """Stream the lines of a UTF-8 file, or of standard input. Only a line feed ends a line."""
    if path is None:
        yield from decode_lines(sys.stdin.buffer, "standard input")
    else:
        with reading(path, "a text file"), path.open("rb") as stream:
            yield from decode_lines(stream, str(path))


def count_lines(path: Path) -> int | None:
    """Count and validate a file's lines. Return None for a pipe, which can be read only once."""
    return None if path.exists() and not path.is_file() else sum(1 for _ in read_lines(path))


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


def decode_lines(stream: BinaryIO, name: str) -> Iterator[str]:
    for number, raw in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES + 1), b""), 1):
        if number == 1 and not raw.endswith(b"\n") and b"\r" in raw.rstrip(b"\r"):
            raise SeqportError(f"{name}: its lines end with CR alone; save it with LF or CRLF")
        if len(raw) > MAX_LINE_BYTES:
            raise SeqportError(f"{name}, line {number}: longer than {MAX_LINE_BYTES:,} bytes")
        try:
            line = raw.decode("utf-8-sig")
        except UnicodeDecodeError:
            line = None
        if line is None or "\0" in line:  # UTF-16 without a BOM decodes, with NULs
            raise SeqportError(f"{name}, line {number}: not UTF-8 text; save the file as UTF-8")
        yield line.rstrip("\r\n")
