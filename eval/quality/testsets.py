"""Sources with their references, from files, a TSV, or sacrebleu's collection."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqport.errors import SeqportError, first_line
from seqport.text.lines import read_lines, read_parallel

Columns = list[list[str]]  # the sources, then each set of references


@dataclass(frozen=True)
class Corpus:
    """A test set without its blank rows."""

    numbers: list[int]  # each source's line, from 1
    sources: list[str]
    references: Columns

    @classmethod
    def of(cls, sources: Sequence[str], references: Sequence[Sequence[str]]) -> "Corpus":
        if (
            isinstance(sources, str)
            or not references
            or any(isinstance(r, str) for r in references)
        ):
            raise SeqportError("give a list of sources, and a list of lines for each reference set")
        for lines in references:
            if len(lines) != len(sources):
                raise SeqportError(f"{len(sources)} sources, but a set of {len(lines)} references")
        rows = enumerate(zip(sources, *references, strict=True), 1)
        kept = [(number, *map(str.strip, row)) for number, row in rows if "".join(row).strip()]
        if not any(source for _, source, *_ in kept):
            raise SeqportError("the test set is empty, or has no sources")
        numbers, texts, *columns = map(list, zip(*kept, strict=True))
        return cls(numbers, texts, columns)

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.sources, self.references]).encode()).hexdigest()


def read_tsv(path: Path) -> Columns:
    """A source and its references on each line. There is no header."""
    rows = [line.split("\t") if line.strip() else [] for line in read_lines(path)]
    width = max((i for row in rows for i, cell in enumerate(row, 1) if cell.strip()), default=2)
    for number, row in enumerate(rows, 1):
        if len(row) == 1 or width == 1:
            raise SeqportError(f"{path}, line {number}: no tab between a source and a reference")
    all_wrapped = all(_is_wrapped(cell) for row in rows for cell in row if cell)
    rows = [[_unquote(cell, all_wrapped) for cell in row] for row in rows]
    return [[row[i] if i < len(row) else "" for row in rows] for i in range(width)]


def _unquote(cell: str, all_wrapped: bool) -> str:
    """Undo a spreadsheet's quoting, and leave a sentence that is really a quotation alone.

    Spreadsheets wrap either every cell, or those that hold quotes, which they double.
    """
    inner = cell[1:-1]
    return inner.replace('""', '"') if _is_wrapped(cell) and (all_wrapped or '"' in inner) else cell


def _is_wrapped(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")


def fetch(name: str, pair: str) -> Columns:
    """Download a test set by sacrebleu's name for it, once."""
    from sacrebleu.dataset import DATASETS

    if name not in DATASETS:
        raise SeqportError(f"sacrebleu has no test set {name!r}; `sacrebleu --list` shows them")
    dataset = DATASETS[name]
    if pair not in dataset.langpairs:
        known = ", ".join(dataset.langpairs)
        raise SeqportError(f"{name} has no {pair}; give --language-pair as one of {known}")
    try:
        files = [dataset.get_source_file(pair), *dataset.get_reference_files(pair)]
    except (OSError, SystemExit) as error:  # it exits on a wrong checksum
        raise SeqportError(f"could not download {name} ({first_line(error)})") from error
    return read_parallel([Path(file) for file in files])
