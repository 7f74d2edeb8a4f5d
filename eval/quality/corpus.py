"""A test set: sources, their references, and perhaps a group for each."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from seqport.errors import SegmentError, SeqportError

T = TypeVar("T")
Columns = list[list[str]]

_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one, and UTF-8 cannot


def spread(items: Sequence[T], most: int) -> list[T]:
    """Sample evenly from the first item on."""
    count = min(most, len(items))
    return [items[i * len(items) // count] for i in range(count)]


def digest_of(texts: Sequence[object]) -> str:
    return hashlib.sha256(json.dumps(list(texts)).encode()).hexdigest()


@dataclass(frozen=True)
class Corpus:
    """It leaves out the rows that are blank throughout."""

    numbers: list[int]  # each source's line, from 1
    sources: list[str]
    references: Columns  # a list for each reference set, if there are any
    groups: list[str] | None
    length: int  # with the blank rows

    @classmethod
    def of(
        cls,
        sources: Sequence[str],
        references: Sequence[Sequence[str]],
        groups: Sequence[str] | None = None,
    ) -> "Corpus":
        if any(isinstance(each, str) for each in (sources, *references)):
            raise SeqportError("give a list of sources, and a list of lines for each reference set")
        for lines in *references, *([] if groups is None else [groups]):
            if len(lines) != len(sources):
                kind = "groups" if lines is groups else "references"
                raise SeqportError(f"{len(sources)} sources, but a set of {len(lines)} {kind}")
        rows = enumerate(zip(sources, *references, strict=True), 1)
        kept = [(number, *map(str.strip, row)) for number, row in rows if "".join(row).strip()]
        if not any(source for _, source, *_ in kept):
            raise SeqportError("the test set is empty, or has no sources")
        numbers, texts, *columns = map(list, zip(*kept, strict=True))
        labels = None if groups is None else [str(groups[n - 1]).strip() for n in numbers]
        for column in texts, *columns, labels or []:
            _require_unicode(numbers, column)
        return cls(numbers, texts, columns, labels, len(sources))

    @property
    def digest(self) -> str:
        return digest_of([self.sources, self.references])

    def sample(self, most: int) -> "Corpus":
        """Keep the lines that `spread` picks, with their numbers."""
        return Corpus(
            spread(self.numbers, most),
            spread(self.sources, most),
            [spread(column, most) for column in self.references],
            self.groups and spread(self.groups, most),
            self.length,
        )

    def aligned(self, outputs: Sequence[str], name: object) -> list[str]:
        """Take outputs that were made for each of the sentences, or for each line of the file.

        Blank lines at the end may be empty outputs or nothing, so both readings can fit. The right
        one leaves fewer sentences without an output.
        """
        count = len(self.sources)
        filled = max((n for n, text in enumerate(outputs, 1) if text.strip()), default=0)
        readings = []
        if filled <= count <= len(outputs):
            readings.append(list(outputs[:count]))
        if filled <= self.numbers[-1] <= len(outputs) or len(outputs) == self.length:
            readings.append([outputs[number - 1] for number in self.numbers])
        if not readings:
            raise SeqportError(f"{name} has {len(outputs):,} lines for {count:,} sentences")
        best, *others = sorted(readings, key=self._count_empty)
        if any(
            each != best and self._count_empty(each) == self._count_empty(best) for each in others
        ):
            raise SeqportError(
                f"{name} may have a line for each sentence, or for each line of the test set; "
                f"remove any blank line after its {count:,} outputs"
            )
        try:
            _require_unicode(self.numbers, best)
        except SegmentError as error:
            raise SeqportError(f"{name}, {error}") from None
        return best

    def _count_empty(self, outputs: Sequence[str]) -> int:
        pairs = zip(self.sources, outputs, strict=True)
        return sum(bool(source) and not output.strip() for source, output in pairs)


def _require_unicode(numbers: Sequence[int], texts: Sequence[str]) -> None:
    for number, text in zip(numbers, texts, strict=False):
        if found := _SURROGATE.search(text):
            raise SegmentError(number, f"it holds half of a surrogate pair, {found[0]!a}")
