"""Finding a table's header, source and references. What is in doubt is asked, and not guessed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seqport.errors import SeqportError
from seqport.eval.quality.corpus import Columns
from seqport.text.languages import closest, identify
from seqport.text.tables import Rows, Table

_SOURCE = {"source", "src", "input", "original", "article", "document", "dialogue"}
_REFERENCE = {
    *("reference", "references", "ref", "refs", "target", "targets", "tgt", "trg", "gold"),
    *("translation", "translations", "summary", "highlights", "expected"),
}
_FILLERS = {"text", "sentence", "segment", "human", "a", "b", "c", "d"}
_OTHER_HEADINGS = {"id", "index", "domain", "group", "output", "text", "sentence", "key", "label"}
_ID = re.compile(r"[#\w./:-]*\d[\w./:-]*", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+-]+Z?)?")  # such as 2026-05-01 09:30:00
_NAME_THEM = "give --source-column and --reference-column"


@dataclass(frozen=True)
class Layout:
    """What the user says of a table. A column is a name, or a number from 1."""

    source: str | None = None
    references: Sequence[str] = ()
    group: str | None = None
    header: bool | None = None
    languages: tuple[str | None, str | None] = (None, None)  # which may be the columns' names
    has_references: bool | None = True  # None leaves it to the table

    @property
    def advice(self) -> str:
        """The flags that settle a doubt about the columns."""
        return _NAME_THEM if self.has_references else f"{_NAME_THEM}, or --no-references"


class TestSet(NamedTuple):
    """Each list has an item for each line of the file, so that messages can name the lines."""

    sources: list[str]
    references: Columns
    groups: list[str] | None = None


def select(table: Table, layout: Layout, origin: object) -> TestSet:
    if not table.rows:
        raise SeqportError(f"{origin}: the test set is empty")
    try:
        names, rows = (table.keys, table.rows) if table.keys else _split_header(table.rows, layout)
        width = max(map(len, [*rows.values(), names or []]))
        cells = [[row[i] if i < len(row) else "" for row in rows.values()] for i in range(width)]
        for number, row in rows.items():
            if len(row) == 1 and (width > 1 or layout.has_references):
                cause = "a title" if number == min(rows) and width > 1 else "one cell"
                raise SeqportError(f"line {number} has no tab or other delimiter, and is {cause}")
            if names and "".join(row[len(names) :]).strip():
                raise SeqportError(f"line {number} has more cells than the header")
        if layout.has_references and sum(bool("".join(column).strip()) for column in cells) < 2:
            raise SeqportError("it has text in fewer than two columns")
        source, references, group = _roles(names or [], cells, layout)
    except SeqportError as error:
        raise SeqportError(f"{origin}: {error}") from None

    def column(index: int) -> list[str]:
        by_line = dict(zip(rows, cells[index], strict=True))
        return [by_line.get(number, "") for number in range(1, max(rows, default=0) + 1)]

    groups = None if group is None else column(group)
    return TestSet(column(source), list(map(column, references)), groups)


def looks_like_ids(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    return bool(filled) and sum(bool(_ID.fullmatch(cell)) for cell in filled) > 0.9 * len(filled)


def _split_header(rows: Rows, layout: Layout) -> tuple[list[str] | None, Rows]:
    """Rows of one cell above a header are titles. A header that is repeated is left out too."""
    if layout.header is False:
        return None, rows
    first = next((n for n, row in rows.items() if sum(bool(c.strip()) for c in row) > 1), min(rows))
    cells, wanted = rows[first], filter(None, [layout.source, *layout.references, layout.group])
    below = {number: row for number, row in rows.items() if number > first and row != cells}
    is_named = any(not name.isdecimal() for name in wanted)
    headings = [bool(_role_of(c, layout)) or c.strip().lower() in _OTHER_HEADINGS for c in cells]
    if layout.header or is_named or sum(headings) > 1 or all(headings):
        return cells, below
    if first != min(rows) and not rows[min(rows)][-1].strip():
        raise SeqportError(
            f"line {min(rows)} has one cell; remove it if it is a title, or give --no-header"
        )
    sentences = sum(any(map(_is_sentence, row)) for row in below.values())
    is_above_sentences = sentences > max(0.8 * len(below), 2)
    if (is_above_sentences or any(headings)) and not any(map(_is_sentence, cells)):
        raise SeqportError(f"line {first} may be a header; give --header or --no-header")
    return None, rows


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3 or bool(re.search(r"[.!?。！？][\"'”’»]?\s*$", cell))


def _role_of(name: str, layout: Layout) -> str | None:
    """Read `src`, `Reference 2`, `translation.de` or `German`."""
    last = name.strip().rstrip(".0123456789").rpartition(".")[2]
    words = [w for w in re.findall(r"[a-z]+", name.lower()) if w not in _FILLERS]
    for role, code in zip(("source", "reference"), layout.languages, strict=True):
        if code and layout.languages[0] != layout.languages[1]:
            is_code = re.fullmatch(r"[a-zA-Z]{2,3}([-_]\w+)?", last) and closest(last, [code])
            if is_code or words == identify(code)[1].lower().split():
                return role
    codes = {identify(code)[0] for code in layout.languages if code}
    own = set(words) - codes
    if len(own) == 1 and len(name) < 40 and not _is_sentence(name):
        return "source" if own <= _SOURCE else "reference" if own <= _REFERENCE else None
    return None


def _roles(names: list[str], cells: Columns, layout: Layout) -> tuple[int, list[int], int | None]:
    group = _find(layout.group, names, cells)[0] if layout.group else None
    sources = _find(layout.source, names, cells) if layout.source else []
    references = [i for name in layout.references for i in _find(name, names, cells)]
    free = [i for i, column in enumerate(cells) if "".join(column).strip()]
    free = [i for i in free if i not in (group, *sources, *references)]
    roles = {i: _role_of(names[i], layout) for i in free if i < len(names)}
    sources = sources or [i for i in roles if roles[i] == "source"]
    references = references or [i for i in roles if roles[i] == "reference"]
    if not layout.has_references:
        others = [i for i in free if i not in (*sources, *references)]
        texts = [i for i in others if _may_be_text(i, cells, [*sources, *free])]
        if layout.has_references is False or not (references or len(sources) + len(texts) > 1):
            return _only_source(sources or texts or others, names, layout), [], group
    if not (sources and references):
        free = [i for i in free if i not in (*sources, *references)]
        if names:  # then a column of ids cannot be a mistake
            free = [i for i in free if not looks_like_ids(cells[i])]
        if names and len(free) != (not sources) + (not references):
            raise SeqportError(f"its columns are {_listed(names)}; {layout.advice}")
        for i in free:
            if kind := _kind_of(i, cells, free):
                example = next(cell for cell in cells[i] if cell.strip())
                raise SeqportError(
                    f"column {i + 1} holds {kind}, such as {example!r:.30}; {layout.advice}"
                )
        sources = sources or free[:1]
        references = references or [i for i in free if i not in sources]
    if len(sources) != 1 or not references or sources[0] in references:
        raise SeqportError(
            f"it needs one column of sources, and another of references; {layout.advice}"
        )
    return sources[0], references, group


def _only_source(candidates: list[int], names: list[str], layout: Layout) -> int:
    """A column of references that is empty is more likely a mistake than a choice."""
    headings = [name for name in names if _role_of(name, layout) == "reference"]
    if headings and layout.has_references is None:
        raise SeqportError(f"its column {_listed(headings[:1])} is empty; give --no-references")
    if not candidates or (names and len(candidates) > 1):
        raise SeqportError("it needs one column of sources; give --source-column")
    return candidates[0]


def _may_be_text(index: int, cells: Columns, others: list[int]) -> bool:
    is_dates = all(_DATE.fullmatch(cell.strip()) for cell in cells[index] if cell.strip())
    return not (is_dates or _kind_of(index, cells, others))


def _kind_of(index: int, cells: Columns, others: list[int]) -> str | None:
    """Name what a column holds, if that is not text."""
    column, variety = cells[index], max(len(set(cells[i])) for i in others)
    filled = [cell for cell in column if cell.strip()]
    if len(filled) > 0.9 * len(column) and len(set(filled)) <= variety / 5:
        return "labels"
    return "ids" if looks_like_ids(column) else None


def _find(wanted: str, names: list[str], cells: Columns) -> list[int]:
    """A name also finds the items of a list, and the last part of a nested key."""
    for pattern in r"{}(\.\d+)?", r".*\.{}(\.\d+)?":
        spelled = re.compile(pattern.format(re.escape(wanted.strip())), re.IGNORECASE)
        if found := [i for i, name in enumerate(names) if spelled.fullmatch(name.strip())]:
            return found
    if wanted.isdecimal() and 1 <= int(wanted) <= len(cells):
        return [int(wanted) - 1]
    known = _listed(names) if names else f"1 to {len(cells)}"
    raise SeqportError(f"it has no column {wanted!r:.40}, only {known}")


def _listed(names: list[str]) -> str:
    return ", ".join(f"{name!r:.30}" for name in names[:12])
