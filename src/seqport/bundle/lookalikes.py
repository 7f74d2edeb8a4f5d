"""Naming what was given in place of a bundle. Only names and a file's first bytes are read."""

import re
from contextlib import suppress
from pathlib import Path

from seqport.errors import SeqportError

_HEAD_BYTES = 512
_LFS_POINTER = b"version https://git-lfs"
_LFS_ADVICE = "a Git LFS pointer, not the file itself; run `git lfs pull` in its repository"
_ARCHIVES = {
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
}
# A suffix does not tell: `test.pt` may be another engine's Portuguese.
_WEIGHT_FILE = re.compile(
    rb"""
      .{4} \x00{4} \{                             # safetensors: the header's length, then its JSON
    | PK\x03\x04 .{26} [^/]* /data\.pkl           # torch.save: a zip that begins with its pickle
    | \x80 [\x02-\x05]                            # a bare pickle, as older PyTorch wrote
    """,
    re.VERBOSE | re.DOTALL,
)
_CHECKPOINT_FILES = "seqport.json", "*.safetensors", "*model*.bin", "*.pt", "*.pth", "*.ckpt"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@.+)?")


def refuse_lookalike(path: Path) -> None:
    """Raise if `path`, which is not a bundle, is something that people mistake for one."""
    if path.is_file():
        found = _describe_file(path)
    elif path.is_dir() and any(any(path.glob(pattern)) for pattern in _CHECKPOINT_FILES):
        found = _checkpoint(path)
    else:
        found = None
    if found:
        raise SeqportError(f"{path}: {found}")


def refuse_lfs_pointer(file: Path) -> None:
    if _head(file).startswith(_LFS_POINTER):
        raise SeqportError(f"{file}: {_LFS_ADVICE}")


def hub_advice(missing: Path) -> str:
    """Return a clause for the end of a message, if a path that does not exist may be a hub id."""
    with suppress(OSError, ValueError):
        name = missing.absolute().relative_to(Path.cwd()).as_posix()
        if name.startswith("hf:/"):
            return "; an address begins with hf://, and must be a string, since a Path drops one /"
        if _HUB_ID.fullmatch(name) and not Path(name.partition("/")[0]).exists():
            return (
                f"; if it is a Hugging Face id, write hf://{name} for a bundle, "
                "or give a checkpoint to `seqport export` first"
            )
    return ""


def _describe_file(file: Path) -> str | None:
    head = _head(file)
    if head.startswith(_LFS_POINTER):
        return _LFS_ADVICE
    if _WEIGHT_FILE.match(head):
        return _checkpoint(file)
    for kind, signature in _ARCHIVES.items():
        if re.match(signature, head):
            return f"an archive ({kind}), not a bundle; unpack it, and give the bundle's folder"
    if file.name == "manifest.json":
        return f"a manifest, not a whole bundle; give its folder, {file.parent}"
    if file.suffix != ".onnx":
        return None
    if file.with_name("manifest.json").is_file():
        return f"one ONNX graph, not a whole bundle; give its folder, {file.parent}"
    return "a lone ONNX graph, not a bundle; give the whole folder that `seqport export` writes"


def _checkpoint(path: Path) -> str:
    return f"a checkpoint, not a bundle; make one with `seqport export {path} -o BUNDLE`"


def _head(file: Path) -> bytes:
    """Whoever goes on to read the file reports why it cannot be read."""
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
    return b""
