"""Frozen dataclasses as versioned JSON files, validated against their annotations when read."""

import dataclasses
import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from seqport.errors import SeqportError, reading

T = TypeVar("T")

_LONGEST_INLINE = 100  # characters


def dumps(record: Any, version: int) -> str:
    fields = {"format_version": version, **dataclasses.asdict(record)}
    return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"


def compact(value: Any, indent: str = "") -> str:
    """Write JSON for people to read: a short list or object takes one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= _LONGEST_INLINE or not isinstance(value, dict | list | tuple):
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        items = [f"{compact(key)}: {compact(item, inner)}" for key, item in value.items()]
    else:
        items = [compact(item, inner) for item in value]
    body = ",\n".join(inner + item for item in items)
    return f"{line[0]}\n{body}\n{indent}{line[-1]}"


def load(kind: type[T], path: Path, version: int) -> T:
    with reading(path, "a file"):
        return loads(kind, path.read_bytes(), path, version)


def loads(kind: type[T], content: bytes, path: Path, version: int) -> T:
    """Parse a file of format `version` or older. `path` is named in errors."""
    return convert(kind, parse(content, path, version), path)


def parse(content: bytes, path: Path, version: int) -> dict[str, Any]:
    with reading(path, "valid JSON"):
        data = json.loads(content)
    found = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise SeqportError(f"{path}: not a seqport file (it has no format_version)")
    if found > version:
        raise SeqportError(
            f"{path}: format version {found} is newer than this seqport reads ({version}); "
            "upgrade seqport"
        )
    return dict(data)


def convert(kind: type[T], data: Any, path: Path, ignore_unknown_keys: bool = False) -> T:
    try:
        record = msgspec.convert(data, kind)
        if not ignore_unknown_keys:
            _refuse_unknown_keys(data, {"format_version": None, **msgspec.to_builtins(record)})
    except (msgspec.ValidationError, SeqportError) as error:
        raise SeqportError(f"{path}: {error}") from error
    return record


def _refuse_unknown_keys(given: Any, kept: Any) -> None:
    """msgspec skips the keys that a dataclass lacks, which would ignore a setting in silence."""
    if isinstance(given, dict):
        if unknown := given.keys() - kept.keys():
            raise SeqportError(f"unknown keys: {sorted(unknown)}")
        given, kept = list(given.values()), [kept[key] for key in given]
    if isinstance(given, list):
        for pair in zip(given, kept, strict=True):
            _refuse_unknown_keys(*pair)
