"""Translating each run of inline content as plain text, and putting its tags back by alignment."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from seqport.runtime.documents.markup.parsing import Item, Parsed
from seqport.runtime.documents.markup.roles import as_read
from seqport.runtime.documents.passage import Reading, translate_passage
from seqport.runtime.documents.pieces import Piece
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Span

_OBJECT = "\ufffc"  # stands in the text for an element that is not translated
_WORDLIKE = re.compile(rf"[\w{_OBJECT}]")


@dataclass
class _Element:
    """An inline element, by the span of text that it holds. An empty one has no `closing`."""

    opening: str
    start: int
    end: int = 0
    closing: str = ""
    children: list["_Element"] = field(default_factory=list)


class _Run:
    """The inline content between two block tags."""

    def __init__(self) -> None:
        self.root = _Element("", 0)
        self.objects: dict[int, str] = {}  # the markup of each `_OBJECT`, by its position
        self._stack, self._parts, self._length, self._edges = (
            [self.root],
            list[str](),
            0,
            list[int](),
        )

    def add(self, item: Item) -> None:
        if item.kind == "entity":
            self.objects[self._length] = item.raw
        if item.kind in ("text", "entity"):
            self._parts.append(item.text if item.kind == "text" else _OBJECT)
            self._length += len(self._parts[-1])
            return
        self._edges.append(self._length)
        if item.kind == "close":
            closed = self._stack.pop()
            closed.end, closed.closing = self._length, item.raw
            return
        self._stack[-1].children.append(_Element(item.raw, self._length, self._length))
        self._stack += self._stack[-1].children[-1:] * (item.kind == "open")

    def translate(
        self, reading: Reading, escape: Callable[[str], str]
    ) -> Plan[tuple[str, list[Piece]]]:
        text = "".join(self._parts)
        pieces = yield from translate_passage(
            reading, text, self._has_a_tag_inside, list(self.objects)
        )
        output = _Output(text, pieces)
        markup = {at: self.objects[old] for at, old in output.objects() if old in self.objects}

        def written(start: int, end: int) -> str:
            parts = re.split(f"({_OBJECT})", output.text[start:end])
            starts = itertools.accumulate(map(len, parts), initial=start)
            return "".join(
                markup[at] if part == _OBJECT and at in markup else escape(part)
                for part, at in zip(parts, starts, strict=False)
            )

        return "".join(_rendered(self.root, (0, len(output.text)), output, written)), pieces

    def _has_a_tag_inside(self, span: Span) -> bool:
        return bisect.bisect_right(self._edges, span[0]) < bisect.bisect_left(self._edges, span[1])


def translate_markup(reading: Reading, parsed: Parsed) -> Plan[tuple[str, list[Piece]]]:
    runs, blocks = [_Run()], []
    for item in as_read(parsed.items):
        if item.is_inline:
            runs[-1].add(item)
        else:
            blocks.append(item.raw)
            runs.append(_Run())
    found = yield from together(run.translate(reading, parsed.escape) for run in runs)
    text = "".join(part + block for (part, _), block in zip(found, [*blocks, ""], strict=True))
    return text, [piece for _, pieces in found for piece in pieces]


class _Output:
    """A run's translation, which can say where a span of its source went."""

    def __init__(self, source: str, pieces: list[Piece]) -> None:
        self._source, self._pieces = source, pieces
        self.text = "".join(piece.text for piece in pieces)
        self._source_starts = [piece.source[0] for piece in pieces]
        self._starts = list(itertools.accumulate((len(piece.text) for piece in pieces), initial=0))

    def objects(self) -> Iterator[tuple[int, int]]:
        """Yield the position of each `_OBJECT` in the text, with its position in the source."""
        for piece, start in zip(self._pieces, self._starts, strict=False):
            for source, target in (
                piece.copies if piece.result else [(piece.source, (0, len(piece.text)))]
            ):
                places = (
                    re.finditer(_OBJECT, t[slice(*s)])
                    for t, s in ((piece.text, target), (self._source, source))
                )
                for new, old in zip(*places, strict=False):
                    yield start + target[0] + new.start(), source[0] + old.start()

    def check_filled(self, element: _Element, span: Span) -> None:
        had_words = _WORDLIKE.search(self._source, element.start, element.end)
        if had_words and not _WORDLIKE.search(self.text, *span):
            self._pieces[0].warnings.append("empty_element")

    def project(self, start: int, end: int) -> Span:
        if not self._pieces:
            return 0, 0
        first = bisect.bisect_right(self._source_starts, start) - 1
        if start == end:
            return (self._point(first, start),) * 2
        last = bisect.bisect_left(self._source_starts, end) - 1
        return self._within(first, start, end)[0], self._within(last, start, end)[1]

    def _within(self, index: int, start: int, end: int) -> Span:
        piece, offset = self._pieces[index], self._starts[index]
        (own_start, own_end), size = piece.source, len(piece.text)
        if (
            piece.links
            and self._source[max(start, own_start) : min(end, own_end)].strip()
            and (start > own_start or end < own_end)
        ):
            first, last = piece.links.project(start, end)
        elif piece.links and not (start <= own_start and end >= own_end):
            first = last = self._point(index, max(start, own_start)) - offset
        else:
            first, last = (
                min(max(start - own_start, 0), size),
                size - min(max(own_end - end, 0), size),
            )
        return offset + first, offset + max(first, last)

    def _point(self, index: int, at: int) -> int:
        """An empty element goes with the word that it touches."""
        piece, offset = self._pieces[index], self._starts[index]
        if at >= piece.source[1]:
            return offset + len(piece.text)
        if not piece.links or at == piece.source[0]:
            return offset + min(at - piece.source[0], len(piece.text))
        words = piece.links.sources
        if (following := int((words[:, 1] <= at).sum())) and (
            following == len(words) or not self._source[at - 1].isspace()
        ):
            return offset + piece.links.project(*words[following - 1])[1]
        return offset + piece.links.project(*words[following])[0]


def _rendered(
    element: _Element, span: Span, output: _Output, written: Callable[[int, int], str]
) -> Iterator[str]:
    """Children keep within their parent and clear of each other, whatever the alignment says."""
    (at, end), places, latest_empty = span, [], 0
    for child in element.children:
        start, stop = output.project(child.start, child.end)
        if not child.closing:  # such tags may come in pairs, so they keep their order
            start = stop = latest_empty = max(start, latest_empty)
        places.append((start, stop))
    output.check_filled(element, span)
    yield element.opening
    for (start, stop), child in sorted(
        zip(places, element.children, strict=True), key=lambda p: p[0]
    ):
        start = min(max(start, at), end)
        yield written(at, start)
        yield from _rendered(child, (start, at := min(max(stop, start), end)), output, written)
    yield written(at, end) + element.closing
