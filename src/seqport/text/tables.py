"""Reading TSV, CSV and JSON Lines as rows of text."""

import contextlib
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from seqport.errors import SeqportError
from seqport.text.lines import MAX_LINE_BYTES, read_lines

Rows = dict[int, list[str]]  # by line, without the blank ones
_MOST_KEYS = 1000


class Table(NamedTuple):
    rows: Rows
    keys: list[str] | None = None  # the columns' names, where the format itself gives them


def read_tsv(path: Path) -> Table:
    """Quotes are text, unless a spreadsheet put them around a tab or a line break."""
    lines = [f"{line}\n" for line in read_lines(path)]
    rows = {n: line[:-1].split("\t") for n, line in enumerate(lines, 1) if line.strip()}
    if not _is_regular(rows):
        with contextlib.suppress(SeqportError):
            quoted = _parse_csv(lines, "\t", path)
            if any(
                re.search("[\t\n]", cell) for row in quoted.values() for cell in row
            ) and _is_regular(quoted):
                return Table(quoted)
    all_wrapped = all(_is_wrapped(cell) for row in rows.values() for cell in row if cell)
    return Table(_filled({n: [_unquote(c, all_wrapped) for c in row] for n, row in rows.items()}))


def read_csv(path: Path) -> Table:
    """The delimiter is the one that gives most rows the same number of cells, two or more.

    If none divides most rows, the table has one column, and commas in its text need no quotes.
    """
    lines = [f"{line}\n" for line in read_lines(path)]
    stated = re.fullmatch(r'"?sep=(.)"?\n', lines[0]) if lines else None
    if stated:
        lines[0] = "\n"

    def regularity(delimiter: str) -> int:
        rows = list(filter(None, csv.reader((x[:10000] for x in lines[:200]), delimiter=delimiter)))
        widths = [len(row) for row in rows if len(row) > 1]
        return max(map(widths.count, widths), default=0) if 2 * len(widths) >= len(rows) else 0

    try:
        delimiter = stated[1] if stated else max("\t;,", key=regularity)
    except csv.Error as error:
        raise SeqportError(f"{path}: not CSV ({error})") from error
    rows = _parse_csv(lines, delimiter, path)
    widths = [len(row) for row in rows.values()]
    usual = max(set(widths), key=widths.count, default=0)
    for number, row in rows.items():
        if any(cell.strip() for cell in row[usual:]):
            cause = f"is a {delimiter!r} in its text unquoted?"
            raise SeqportError(f"{path}, line {number}: {len(row)} cells, not {usual}; {cause}")
    return Table(rows)


def read_jsonl(path: Path) -> Table:
    """Nested keys are joined by dots, and each item of a list is a column."""
    records = {}
    for number, line in enumerate(read_lines(path), 1):
        try:
            record = json.loads(line) if line.strip() else {}
            if not isinstance(record, dict | list):
                raise ValueError("neither an object nor a list")
            records[number] = dict(_flattened(record, ""))
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", error)
            raise SeqportError(f"{path}, line {number}: not a line of JSON ({cause})") from error
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    if len(keys) > _MOST_KEYS:
        raise SeqportError(f"{path}: its records have over {_MOST_KEYS} different keys")
    rows = _filled({n: [record.get(key, "") for key in keys] for n, record in records.items()})
    return Table(rows, None if all(map(str.isdecimal, keys)) else keys)


def _parse_csv(lines: list[str], delimiter: str, path: Path) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    rows, line = Rows(), 1
    try:
        for row in reader:
            rows[line], line = row, reader.line_num + 1
    except csv.Error as error:
        raise SeqportError(f"{path}, line {line}: not CSV ({error})") from error
    return _filled(rows)


def _is_regular(rows: Rows) -> bool:
    return len(set(map(len, rows.values()))) <= 1


def _flattened(value: Any, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flattened(item, f"{key}.{name}" if key else str(name))
    else:
        yield key, "" if value is None else str(value)


def _filled(rows: Rows) -> Rows:
    return {number: row for number, row in rows.items() if "".join(row).strip()}


def _unquote(cell: str, all_wrapped: bool) -> str:
    """Undo a spreadsheet's quoting, and leave a sentence that is really a quotation alone.

    Spreadsheets wrap either every cell, or those that hold quotes, which they double.
    """
    inner = cell[1:-1]
    return inner.replace('""', '"') if _is_wrapped(cell) and (all_wrapped or '"' in inner) else cell


def _is_wrapped(cell: str) -> bool:
    return len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
