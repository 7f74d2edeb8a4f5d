"""Finding the strings of a JSON text, so that one can be replaced and the rest stay as typed."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from seqport.errors import SeqportError

# In valid JSON, these are the keys and the strings, in the order in which the parser gives them.
_LITERAL = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# JSON allows these unescaped, but many readers would end a row at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

Path = tuple[str | int, ...]


class Pairs(list[tuple[str, Any]]):
    """An object's keys and values, in order, with any repeated key."""


class String(NamedTuple):
    path: Path
    text: str
    start: int  # of its literal
    end: int

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path))


def parse(source: str) -> tuple[Any, list[String]]:
    """Return the value, and its strings but not its keys. Bad syntax raises `JSONDecodeError`."""
    try:
        root = json.loads(source, object_pairs_hook=Pairs, parse_int=float)
        found = zip(_literals(root, ()), _LITERAL.finditer(source), strict=True)
        return root, [String(*each, *literal.span()) for each, literal in found if each]
    except RecursionError:
        raise SeqportError("its JSON is nested too deep") from None


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).translate(_LINE_BREAKS)


def _literals(value: Any, path: Path) -> Iterator[tuple[Path, str] | None]:
    """Yield None for a key."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, Pairs):
        for key, item in value:
            yield None
            yield from _literals(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _literals(item, (*path, index))
