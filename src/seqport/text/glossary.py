"""Required translations, and finding their terms in a text."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from seqport.errors import SeqportError
from seqport.text import tables
from seqport.text.languages import closest, identify
from seqport.text.lines import read_lines
from seqport.text.words import WORD

MOST_CHARACTERS = 200  # in a term
_HEADINGS = {"source", "src", "term", "original", "target", "tgt", "translation"}

Words = tuple[str, ...]


class Glossary:
    """A term matches whole words. One without capitals matches in any case."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self._targets: dict[Words, str] = {}
        self._beginnings: set[Words] = set()
        for source, target in entries.items():
            for term in source, target:
                if not (isinstance(term, str) and term.strip() and len(term) <= MOST_CHARACTERS):
                    raise SeqportError(
                        f"a glossary's term is 1 to {MOST_CHARACTERS} characters, not {term!r:.40}"
                    )
            self._targets[tuple(WORD.findall(source))] = " ".join(target.split())
            words = WORD.findall(source.lower())
            self._beginnings.update(tuple(words[: n + 1]) for n in range(len(words)))

    @classmethod
    def of(cls, given: Any, languages: tuple[str | None, str | None]) -> "Glossary":
        if isinstance(given, Glossary):
            return given
        if isinstance(given, str | os.PathLike):
            return cls(_read(Path(given), languages))
        if not isinstance(given, Mapping):
            raise SeqportError("a glossary is a file, or a dict from terms to their translations")
        return cls(given)

    def find(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        """Yield each term's span and translation, the longest where several begin together."""
        words, at = list(WORD.finditer(text, start, end)), 0
        while at < len(words):
            typed: Words = ()
            lowered: Words = ()
            count, target = 1, None
            for word in (words[i][0] for i in range(at, len(words))):
                typed, lowered = (*typed, word), (*lowered, word.lower())
                if lowered not in self._beginnings:
                    break
                if found := self._targets.get(typed) or self._targets.get(lowered):
                    count, target = len(typed), found
            if target:
                yield words[at].start(), words[at + count - 1].end(), target
            at += count


def _read(path: Path, languages: tuple[str | None, str | None]) -> dict[str, str]:
    has_tabs = any("\t" in line for line in read_lines(path))
    rows = (tables.read_tsv if has_tabs else tables.read_csv)(path).rows
    entries, order = dict[str, str](), slice(None)
    for number, row in rows.items():
        cells = [cell.strip() for cell in row if cell.strip()]
        if len(cells) != 2:
            raise SeqportError(
                f"{path}, line {number}: a glossary has two columns, not {len(cells)}"
            )
        if not entries and _is_header(cells, languages):
            is_reversed = _names(cells[0], languages[1]) or cells[0].lower() in ("target", "tgt")
            order = slice(None, None, -1 if is_reversed else 1)
            continue
        source, target = cells[order]
        if entries.setdefault(source, target) != target:
            raise SeqportError(
                f"{path}, line {number}: {source!r:.40} already has another translation"
            )
    if not entries:
        raise SeqportError(f"{path}: the glossary has no terms")
    return entries


def _is_header(cells: list[str], languages: tuple[str | None, str | None]) -> bool:
    def is_heading(cell: str) -> bool:
        return set(cell.lower().replace("_", " ").split()) <= _HEADINGS or any(
            _names(cell, code) for code in languages
        )

    return all(map(is_heading, cells))


def _names(cell: str, code: str | None) -> bool:
    return bool(code and (closest(cell, [code]) or cell.lower() == identify(code)[1].lower()))
