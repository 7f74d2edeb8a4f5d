"""Writing files and folders atomically, so that a failure leaves the old ones intact."""

import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from seqport.bundle.scratch import OLD, scratch_beside
from seqport.errors import SeqportError, writing

_MOST_LINKS = 40


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256_of_all(paths: Iterable[Path]) -> str:
    """Hash the contents of some files, whatever their names."""
    return hashlib.sha256(" ".join(map(sha256, paths)).encode()).hexdigest()


def same_file(one: Path | TextIO, other: Path | TextIO) -> bool:
    """Compare the files themselves, since links and redirections give them other names."""
    with suppress(OSError, ValueError):
        a, b = (os.stat(f if isinstance(f, Path) else f.fileno()) for f in (one, other))
        return stat.S_ISREG(a.st_mode) and os.path.samestat(a, b)
    return False


def is_replaced(target: Path) -> bool:
    """Return whether `replacing_file` would replace it, and not write to it directly."""
    return _descriptor_of(target) is None and (target.is_file() or not target.exists())


@contextmanager
def replacing_file(target: Path) -> Iterator[TextIO]:
    """Yield a text stream whose content becomes `target` if the block succeeds.

    The file keeps its owner, mode and links. A pipe, a device or an open descriptor such as
    /dev/stdout is written to directly.
    """
    with writing(target):
        if not is_replaced(target):
            descriptor = _descriptor_of(target)
            with _open(target if descriptor is None else os.dup(descriptor)) as stream:
                yield stream
            return
        if target.exists() and not os.access(target, os.W_OK):
            raise SeqportError(f"cannot write {target}: it is read-only")
        real = Path(os.path.realpath(target))
        with scratch_beside(real) as scratch:
            with _open(new := scratch / "new") as stream:
                yield stream
            if real.exists() and (real.stat().st_nlink > 1 or not _inherit(real, new)):
                _overwrite(real, new)
            else:
                new.replace(real)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `target` if the block succeeds."""
    real = Path(os.path.realpath(target))
    with writing(target), scratch_beside(real) as scratch:
        new, old = scratch / "new", scratch / OLD
        new.mkdir()
        yield new
        try:
            if real.exists():
                for path in *new.iterdir(), new:
                    _inherit(real, path, with_mode=path is new)
                real.rename(old)
            new.rename(real)
        finally:
            if old.exists() and not real.exists():
                old.rename(real)


def _open(file: Path | int) -> TextIO:
    return open(file, "w", encoding="utf-8", newline="\n")


def _descriptor_of(path: Path) -> int | None:
    """Return N if `path` leads to /dev/fd/N. Opening it anew would truncate a file under `>>`."""
    folder = os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == folder:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _inherit(old: Path, new: Path, with_mode: bool = True) -> bool:
    """Give `new` the mode and owner of `old`. Return False if that cannot be done."""
    if sys.platform == "win32":  # permissions are access lists, which Python cannot copy
        return False
    if with_mode:
        shutil.copymode(old, new)
    wanted, own = ((path.stat().st_uid, path.stat().st_gid) for path in (old, new))
    try:
        if wanted != own:
            os.chown(new, *wanted)
    except OSError:
        return False
    return True


def _overwrite(target: Path, content: Path) -> None:
    """Extend the file first, so that a full disk is found before anything is overwritten."""
    size = target.stat().st_size
    with content.open("rb") as source:
        try:
            with target.open("ab") as stream:
                source.seek(size)
                shutil.copyfileobj(source, stream)
        except OSError:
            os.truncate(target, size)
            raise
        with target.open("r+b") as stream:
            source.seek(0)
            shutil.copyfileobj(source, stream)
            stream.truncate()
