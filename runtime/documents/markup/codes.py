"""Keeping a number or a code whole when tags stand inside it, as in `555<mark>01</mark>23`."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from seqport.runtime.documents.markup.parsing import Item
from seqport.runtime.results import Span

_TOKEN = re.compile(r"[A-Za-z\d]+(?:[-.,:/_][A-Za-z\d]+)*")  # AB-12, 3.14, Total25
_NUMBER = re.compile(r"\d+(?:[-.,:/]\d+)*")
_HEXADECIMAL = re.compile(r"[-\da-f]{6,}")
_HAS_A_WORD = re.compile(
    r"""
      [a-z]{3} | [A-Z]{5}       # Total25, 5-year, PRICE25
    | ^ [\d.,]+ [a-z]+ $        # a unit or an ending: 10km, 3rd
    """,
    re.VERBOSE,
)


def with_whole_codes(items: Sequence[Item]) -> list[Item]:
    """Make an "entity" of each code that has a tag inside, so that it is copied with its tags."""
    pieces, codes = _cut_at_codes(items)
    whole, at = list[Item](), 0
    for first, last in codes:
        start, end = _with_partners(pieces, first, last)
        if at <= start and _is_balanced(pieces[start:end]):
            raw = "".join(each.raw for each in pieces[start:end])
            whole += *pieces[at:start], Item("entity", raw)
            at = end
        else:  # an element reaches beyond the code, so its tags are placed by alignment
            whole += pieces[at:first]
            whole += (Item("entity", p.raw) if p.kind == "text" else p for p in pieces[first:last])
            at = last
    return whole + pieces[at:]


def _shown(item: Item) -> str:
    if item.kind == "text":
        return item.text
    return "" if item.is_inline and item.kind != "entity" else "\n"


def _cut_at_codes(items: Sequence[Item]) -> tuple[list[Item], list[Span]]:
    """Cut the texts where a code begins or ends, and give each code's slice of the new list."""
    texts = [_shown(item) for item in items]
    starts = list(itertools.accumulate(map(len, texts), initial=0))
    tags = [at for at, item in zip(starts, items, strict=False) if item.kind != "text"]
    spans = [
        (start, end)
        for start, end in _codes("".join(texts))
        if bisect.bisect_right(tags, start) < bisect.bisect_left(tags, end)
    ]
    if not spans:
        return list(items), []
    cuts = [edge for span in spans for edge in span]
    pieces: list[Item] = []
    beginning_at, ending_at = dict[int, int](), dict[int, int]()
    for item, (start, end) in zip(items, itertools.pairwise(starts), strict=True):
        if item.kind != "text":
            pieces.append(item)
        elif item.text:
            inner = cuts[bisect.bisect_right(cuts, start) : bisect.bisect_left(cuts, end)]
            for first, last in itertools.pairwise([start, *inner, end]):
                text = item.text[first - start : last - start]
                beginning_at[first], ending_at[last] = len(pieces), len(pieces) + 1
                pieces.append(Item("text", text, text))  # a code has nothing to escape
    return pieces, [(beginning_at[start], ending_at[end]) for start, end in spans]


def _codes(text: str) -> Iterator[Span]:
    for token in _TOKEN.finditer(text):
        numbers = [number.span() for number in _NUMBER.finditer(text, *token.span())]
        if numbers and (_HEXADECIMAL.fullmatch(token[0]) or not _HAS_A_WORD.search(token[0])):
            yield token.span()
        else:
            yield from numbers


def _depths(items: Sequence[Item]) -> list[int]:
    steps = ({"open": 1, "close": -1}.get(item.kind, 0) for item in items)
    return list(itertools.accumulate(steps, initial=0))


def _with_partners(pieces: Sequence[Item], first: int, last: int) -> Span:
    """Widen a code over the tags at its edges whose partners are inside it: `<b>55</b>5`."""
    depths = _depths(pieces[first:last])
    unopened, unclosed = -min(depths), depths[-1] - min(depths)
    before, after = pieces[first - unopened : first], pieces[last : last + unclosed]
    if all(tag.kind == "open" for tag in before) and all(tag.kind == "close" for tag in after):
        return first - unopened, last + unclosed
    return first, last


def _is_balanced(items: Sequence[Item]) -> bool:
    depths = _depths(items)
    return min(depths) == depths[-1] == 0
