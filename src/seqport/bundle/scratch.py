"""Hidden folders beside a file that is being written, and removing those that a kill has left."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seqport.errors import SeqportError

OLD = "old"  # in a scratch folder: what is being replaced, for the moment between two renames
_LOCK = "lock"


@contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Yield whether the folder is now ours. The system releases the lock if the process dies."""
    from filelock import FileLock, Timeout  # slow to import

    lock = FileLock(folder / _LOCK)
    with suppress(Timeout):
        lock.acquire(blocking=False)
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    prefix = f".{target.name}.seqport-"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for folder in target.parent.glob(glob.escape(prefix) + "????????"):
            _remove_if_abandoned(folder, target)
        scratch = tempfile.TemporaryDirectory(prefix=prefix, dir=target.parent)
    except OSError as error:
        raise SeqportError(f"cannot write {target}: {error.strerror}") from error
    with scratch as name:
        if sys.platform == "win32":
            # Files keep a temporary folder's private access list when they are moved out of it.
            # A plain folder has its parent's.
            os.rmdir(name)
            os.mkdir(name)
        with locked(Path(name)):
            yield Path(name)


def _remove_if_abandoned(folder: Path, target: Path) -> None:
    """One without a lock file has only just been made. One of another user's is left alone."""
    with suppress(OSError):
        if folder.is_symlink() or not (folder / _LOCK).exists():
            return
        with locked(folder) as is_abandoned:
            if is_abandoned and (folder / OLD).exists() and not target.exists():
                (folder / OLD).rename(target)
        if is_abandoned:
            shutil.rmtree(folder)
