"""The errors that seqport raises on purpose. Each message is one line that names its cause."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SeqportError(Exception):
    """Input or an environment that cannot be used."""

    exit_status = 2


class CheckFailed(SeqportError):
    """A bundle ran, and gave a wrong result."""

    exit_status = 1


class DecodingFailed(SeqportError):
    """ONNX Runtime failed on an input that seqport had accepted."""


class Unavailable(SeqportError):
    """A valid request cannot be answered now: memory ran out, or the translator closed."""


class TooLarge(SeqportError):
    """The request is over a limit on its size."""


class Damaged(SeqportError):
    """A bundle's file is not what export wrote."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: damaged ({reason})")
        self.path, self.reason = path, reason

    def __reduce__(self) -> tuple[object, ...]:  # so that it can leave a worker process
        return type(self), (self.path, self.reason), {"args": self.args}


class SegmentError(SeqportError):
    """One input segment cannot be translated. `line` counts from 1."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line}: {reason}")
        self.line, self.reason = line, reason


@contextmanager
def on_line(line: int) -> Iterator[None]:
    try:
        yield
    except SeqportError as error:
        raise SegmentError(line, str(error)) from None


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def reading(subject: object, expected: str) -> Iterator[None]:
    """Blame `subject` for whatever another library's parser raises: they share no base class."""
    try:
        yield
    except SeqportError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise SeqportError(f"{subject}: {_reason(error)}") from error
        raise SeqportError(f"{subject}: not {expected} ({first_line(error)})") from error


@contextmanager
def writing(subject: object) -> Iterator[None]:
    """Name `subject` in a failure to write, such as a full disk, which names no file itself."""
    try:
        yield
    except OSError as error:
        if error.filename or isinstance(error, BrokenPipeError):  # a reader may leave when it likes
            raise
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a broken pipe
            raise BrokenPipeError(errno.EPIPE, "the reader has left") from error
        raise SeqportError(f"cannot write {subject}: {_reason(error)}") from error


def _reason(error: OSError) -> str:
    return "it is closed" if error.errno == errno.EBADF else error.strerror or first_line(error)
