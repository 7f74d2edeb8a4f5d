"""An open bundle: a private copy of its files, verified against the manifest.

ONNX Runtime reads weights from a memory map for as long as a session lives. If it mapped the
bundle's own file, overwriting that file would change the model, and truncating it would kill the
process.
"""

import hashlib
import mmap
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

from seqport.bundle.manifest import WEIGHTS, FileRecord, Manifest, read_manifest_bytes
from seqport.errors import Damaged, SeqportError, reading

# The page cache keeps a file in pieces as large as the writes, and touching one byte of a map makes
# a whole piece resident.
_WRITE_BYTES = 2**16

Digest = Callable[[], str]


@dataclass(frozen=True)
class Snapshot:
    path: Path
    manifest: Manifest
    sha256: str  # of the manifest, which holds every other file's hash
    files: dict[str, bytes]  # all but the weights
    weights: mmap.mmap | None
    is_resident: bool = False

    @classmethod
    @contextmanager
    def take(
        cls, path: Path, stays_resident: Callable[[Manifest], object] = lambda _: False
    ) -> Iterator[Self]:
        """Load the model inside the block, while another thread hashes the weights.

        Leaving the block raises if they are damaged. The other files are verified before it.
        `stays_resident` says whether the weights will be read where they lie, at every step.
        """
        content = read_manifest_bytes(path)
        manifest = Manifest.parse(content, path)
        files, weights = {}, None
        is_resident = bool(stays_resident(manifest))
        with ExitStack() as stack:
            for name, record in manifest.files.items():
                with reading(path / name, "readable"), (path / name).open("rb") as stream:
                    if name == WEIGHTS and record.bytes:
                        weights, hash_copy = (
                            _load(stream, record.bytes)
                            if is_resident
                            else _copy(stream, record.bytes, stack)
                        )
                        hashing = stack.enter_context(ThreadPoolExecutor(1)).submit(hash_copy)
                        stack.callback(_verify, hashing.result, record, path / name)
                    else:
                        files[name] = stream.read(record.bytes)
                        _verify(hashlib.sha256(files[name]).hexdigest, record, path / name)
            yield cls(
                path, manifest, hashlib.sha256(content).hexdigest(), files, weights, is_resident
            )

    def without_contents(self) -> Self:
        """Keep only what describes the bundle. Its contents are freed with their last user."""
        return replace(self, files={}, weights=None)

    def page_out(self) -> None:
        """Most weights are packed when a session opens, and are not read again."""
        if sys.platform != "win32" and self.weights is not None and not self.is_resident:
            self.weights.madvise(mmap.MADV_DONTNEED)

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise SeqportError(f"{self.path / name}: missing from the bundle")
        return self.files[name]


def _copy(source: BinaryIO, size: int, stack: ExitStack) -> tuple[mmap.mmap, Digest]:
    """Copy to a nameless temporary file, whose pages the system can evict when they are unused.

    A container may have no writable folder, or no room in it. There the copy stays in memory.
    Return a map of the copy, and a function that hashes it.
    """
    try:
        with ExitStack() as attempt:
            file = attempt.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(source, file, _WRITE_BYTES)
            file.truncate(size)
            file.seek(0)
            mapped = mmap.mmap(file.fileno(), size)
            stack.push(attempt.pop_all())
            return mapped, lambda: hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        source.seek(0)
        memory = mmap.mmap(-1, size)
        source.readinto(memory)  # type: ignore[attr-defined]
        return memory, lambda: hashlib.sha256(memory).hexdigest()


def _load(source: BinaryIO, size: int) -> tuple[mmap.mmap, Digest]:
    """Copy to huge pages, where there are any. They make a lone sentence a tenth quicker."""
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    source.readinto(memory)  # type: ignore[attr-defined]
    return memory, lambda: hashlib.sha256(memory).hexdigest()


def _verify(digest: Digest, record: FileRecord, path: Path) -> None:
    if digest() != record.sha256:
        raise Damaged(path, "its SHA-256 is not the manifest's")
