"""A test set: sources, their references, and perhaps a group for each."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from seqport.errors import SeqportError

Columns = list[list[str]]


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
        return cls(numbers, texts, columns, labels, len(sources))

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.sources, self.references]).encode()).hexdigest()

    def aligned(self, outputs: Sequence[str], name: object) -> list[str]:
        """Take outputs that were made for each of the sentences, or for each line of the file."""
        if len(outputs) == self.length:
            return [outputs[number - 1] for number in self.numbers]
        count = len(self.sources)
        if len(outputs) < count or any(line.strip() for line in outputs[count:]):
            raise SeqportError(f"{name} has {len(outputs):,} lines for {count:,} sentences")
        return list(outputs[:count])
