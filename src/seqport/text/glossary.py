"""Required translations, from a dict or a file."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from seqport.errors import SeqportError
from seqport.text import tables
from seqport.text.glossary_header import Header, Languages, header_of
from seqport.text.lines import read_lines
from seqport.text.terms import MOST_CHARACTERS, Terms

_KEPT = 4  # glossaries of each kind, which `Glossary.of` built and may be given again


class Glossary:
    """Terms and their translations, from a dict or a file of two columns. Threads may share it.

    It is a copy, which later changes to the dict or the file do not affect.
    """

    def __init__(self, entries: Mapping[str, str] | str | os.PathLike[str]) -> None:
        self._file: _File | None = None
        self._terms: Terms | None = None
        if isinstance(entries, str | os.PathLike):
            self._file = _File(Path(entries))
        elif isinstance(entries, Mapping):
            self._terms = Terms((_checked(a), _checked(b)) for a, b in entries.items())
        else:
            raise SeqportError("a glossary is a file, or a dict from terms to their translations")

    # The rest serves seqport itself and may change.

    @classmethod
    def of(cls, given: Any, languages: Languages) -> "Glossary":
        """Return the glossary for one direction. What was given lately is not built again."""
        glossary = given if isinstance(given, Glossary) else _built(given)
        return glossary._file.for_languages(languages) if glossary._file else glossary

    @property
    def digest(self) -> str | None:
        """A hash of its terms. A file's are known only once `of` has chosen their direction."""
        return self._terms.digest if self._terms else None

    def suits(self, languages: Languages) -> bool:
        """Tell whether it can be used in this direction, as far as its header says."""
        return self._file is None or self._file.header(languages) != "other_languages"

    def find(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        """Yield each term's span and translation, the longest where several begin together."""
        if self._terms is None:
            return Glossary.of(self, (None, None)).find(text, start, end)
        return self._terms.find(text, start, end)


class _File:
    """A file's rows. Which column holds the terms is known only once the languages are."""

    def __init__(self, path: Path) -> None:
        has_tabs = any("\t" in line for line in read_lines(path))
        table = tables.read_tsv(path) if has_tabs else tables.read_csv(path)
        self._path = path
        self._rows = [(line, self._cells(line, row)) for line, row in table.rows.items()]
        self._by_header: dict[Header, Glossary] = {}
        if not self._rows:
            raise SeqportError(f"{path}: the glossary has no terms")

    def header(self, languages: Languages) -> Header:
        return header_of(self._rows[0][1], languages)

    def for_languages(self, languages: Languages) -> Glossary:
        header = self.header(languages)
        if header == "other_languages":
            first, second = self._rows[0][1]
            source, target = (code or "an unstated language" for code in languages)
            raise SeqportError(
                f"{self._path}: its header, {first!r:.40} and {second!r:.40}, does not fit a "
                f"translation from {source} to {target}; to use it anyway, head it source,target"
            )
        if header not in self._by_header:
            self._by_header[header] = Glossary(self._entries(header))
        return self._by_header[header]

    def _entries(self, header: Header) -> dict[str, str]:
        entries: dict[str, str] = {}
        for line, cells in self._rows if header == "none" else self._rows[1:]:
            source, target = reversed(cells) if header == "reversed" else cells
            if entries.setdefault(source, target) != target:
                raise SeqportError(
                    f"{self._path}, line {line}: {source!r:.40} already has another translation"
                )
        if not entries:
            raise SeqportError(f"{self._path}: the glossary has no terms")
        return entries

    def _cells(self, line: int, row: list[str]) -> tuple[str, str]:
        cells = [cell.strip() for cell in row if cell.strip()]
        try:
            if len(cells) != 2:
                raise SeqportError(f"a glossary has two columns, not {len(cells)}")
            return _checked(cells[0]), _checked(cells[1])
        except SeqportError as error:
            raise SeqportError(f"{self._path}, line {line}: {error}") from None


def _checked(term: object) -> str:
    if not (isinstance(term, str) and term.strip() and len(term) <= MOST_CHARACTERS):
        raise SeqportError(
            f"a glossary's term is 1 to {MOST_CHARACTERS} characters, not {term!r:.40}"
        )
    return term


def _built(given: Any) -> Glossary:
    """Both caches go by content, so a dict or a file that has changed is built again."""
    if isinstance(given, str | os.PathLike):
        return _from_file(Path(given), tuple(read_lines(Path(given), warn=False)))
    if isinstance(given, Mapping) and set(map(type, given.values())) <= {str}:
        return _from_columns(tuple(given), tuple(given.values()))
    return Glossary(given)


@lru_cache(_KEPT)
def _from_file(path: Path, lines: tuple[str, ...]) -> Glossary:
    return Glossary(path)


@lru_cache(_KEPT)
def _from_columns(sources: tuple[str, ...], targets: tuple[str, ...]) -> Glossary:
    return Glossary(dict(zip(sources, targets, strict=True)))
