"""Frozen dataclasses as versioned JSON files, checked against their annotations when read."""

import dataclasses
import json
import types
import typing
from pathlib import Path
from typing import Any, Literal, TypeVar

from seqport.errors import SeqportError, reading

T = TypeVar("T")


def dumps(record: Any, version: int) -> str:
    fields = {"format_version": version, **dataclasses.asdict(record)}
    return json.dumps(fields, indent=2, ensure_ascii=False) + "\n"


def load(kind: type[T], path: Path, version: int) -> T:
    with reading(path, "valid JSON"):
        data = json.loads(path.read_text(encoding="utf-8-sig"))
    found = data.pop("format_version", None) if isinstance(data, dict) else None
    if not isinstance(found, int) or found < 1:
        raise SeqportError(f"{path}: not a seqport file (it has no format_version)")
    if found > version:
        raise SeqportError(
            f"{path}: format version {found} is newer than this seqport reads ({version}); "
            "upgrade seqport"
        )
    try:
        return typing.cast(T, convert(kind, data, "the file"))
    except SeqportError as error:
        raise SeqportError(f"{path}: {error}") from error


def convert(kind: Any, value: Any, name: str) -> Any:
    """Return `value` as the annotated `kind`, or say that `name` is not one."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # only its first member may be compound
        return value if type(value) in arguments[1:] else convert(arguments[0], value, name)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(convert(arguments[0], item, f"an item of {name}") for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: convert(arguments[1], item, repr(key)) for key, item in value.items()}
    if origin is Literal and value in arguments:
        return arguments[arguments.index(value)]
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _build(kind, value, name)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise SeqportError(f"{name} cannot be {value!r:.60}")


def _build(kind: Any, data: dict[str, Any], name: str) -> Any:
    hints = typing.get_type_hints(kind)
    required = {
        field.name
        for field in dataclasses.fields(kind)
        if field.default is field.default_factory is dataclasses.MISSING
    }
    if unknown := data.keys() - hints.keys():
        raise SeqportError(f"{name} has unknown keys: {sorted(unknown)}")
    if missing := required - data.keys():
        raise SeqportError(f"{name} lacks keys: {sorted(missing)}")
    return kind(**{key: convert(hints[key], value, key) for key, value in data.items()})
