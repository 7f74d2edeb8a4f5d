"""An open bundle: a private copy of its files, verified against the manifest.

ONNX Runtime reads weights from a memory map for as long as a session lives. If it mapped the
bundle's own file, overwriting that file would change the model, and truncating it would kill the
process.
"""

import hashlib
import mmap
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from seqport.bundle.manifest import WEIGHTS, FileRecord, Manifest, read_manifest_bytes
from seqport.errors import SeqportError, reading

_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Snapshot:
    path: Path
    manifest: Manifest
    sha256: str  # of the manifest, which holds every other file's hash
    files: dict[str, bytes]  # all but the weights
    weights: mmap.mmap | None

    @classmethod
    def take(cls, path: Path) -> Self:
        content = read_manifest_bytes(path)
        manifest, files, weights = Manifest.parse(content, path), {}, None
        for name, record in manifest.files.items():
            with reading(path / name, "readable"), (path / name).open("rb") as stream:
                if name == WEIGHTS and record.bytes:
                    weights, digest = _copy_weights(stream, record)
                else:
                    files[name] = stream.read(record.bytes)
                    digest = hashlib.sha256(files[name]).hexdigest()
            if digest != record.sha256:
                raise SeqportError(f"{path / name}: damaged (its SHA-256 is not the manifest's)")
        return cls(path, manifest, hashlib.sha256(content).hexdigest(), files, weights)

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise SeqportError(f"{self.path / name}: missing from the bundle")
        return self.files[name]


def _copy_weights(stream: BinaryIO, record: FileRecord) -> tuple[mmap.mmap, str]:
    """Copy to a nameless temporary file, whose pages the system can evict when they are unused.

    A container may have no writable folder, or no room in it. There the copy stays in memory.
    """
    try:
        with tempfile.TemporaryFile() as file:
            digest = _copy(stream, file, record.bytes)
            file.truncate(record.bytes)
            file.flush()
            return mmap.mmap(file.fileno(), record.bytes), digest
    except OSError:
        stream.seek(0)
        memory = mmap.mmap(-1, record.bytes)
        return memory, _copy(stream, memory, record.bytes)


def _copy(source: BinaryIO, target: BinaryIO | mmap.mmap, size: int) -> str:
    """Return the SHA-256 of the bytes that were copied."""
    digest = hashlib.sha256()
    for start in range(0, size, _CHUNK_BYTES):
        chunk = source.read(min(_CHUNK_BYTES, size - start))
        digest.update(chunk)
        target.write(chunk)
    return digest.hexdigest()
