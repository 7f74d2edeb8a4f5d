"""Translating each run of inline content as plain text, and putting its tags back by alignment."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from seqport.runtime.documents.markup.parsing import Item, Parsed
from seqport.runtime.documents.pieces import Piece, Rewriting, Translation
from seqport.runtime.documents.sentences.passage import Reading
from seqport.runtime.documents.sentences.text import translate_text
from seqport.runtime.documents.spans.masking import Edit
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Span
from seqport.text.rules import RULES, pattern

# These stand in the text for an element that is not translated. The second keeps its order.
_OBJECT, _ORDERED_OBJECT = "\ufffc", RULES["patterns"]["orderedObject"]
_OBJECTS = re.compile(f"[{_OBJECT}{_ORDERED_OBJECT}]")
# Some format escapes each of these.
_SPECIAL = re.compile(rf"""[&<>"'\\`*_~|\[\]\x00-\x1f\ufffe\uffff]|{_OBJECTS.pattern}""")
_BRANCHES = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")
_WORDLIKE = re.compile(rf"\w|{_OBJECTS.pattern}")


@dataclass
class _Element:
    """An inline element, by the span of text that it holds. An empty one has no `closing`."""

    opening: str
    start: int
    end: int = 0
    closing: str = ""
    children: list["_Element"] = field(default_factory=list)


class _Run:
    """The inline content between two block tags. `start` is its place in the source."""

    def __init__(self, start: int) -> None:
        self._start, self._root = start, _Element("", 0)
        self._stack = [self._root]
        self._objects: dict[int, str] = {}  # the markup of each `_OBJECT`, by its position
        self._edges: list[int] = []  # the positions of the tags
        self._to_source: list[Edit] = []
        self._parts: list[str] = []
        self._length = 0

    def add(self, item: Item) -> None:
        at = self._length
        text = {"text": item.text, "entity": item.text or _OBJECT}.get(item.kind, "")
        self._parts.append(text)
        self._length += len(text)
        if text != item.raw:
            self._to_source.append((at, self._length, item.raw))
        if item.kind == "entity":
            self._objects[at] = item.raw
        elif item.kind == "close":
            self._edges.append(at)
            closed = self._stack.pop()
            closed.end, closed.closing = at, item.raw
        elif item.kind != "text":
            self._edges.append(at)
            self._stack[-1].children.append(element := _Element(item.raw, at, at))
            if item.kind == "open":
                self._stack.append(element)

    def translate(self, reading: Reading) -> Plan[list[Piece]]:
        def needs_links(span: Span) -> bool:
            tags = bisect.bisect_left(self._edges, span[1]) - bisect.bisect_right(
                self._edges, span[0]
            )
            return tags > 0 or reading.processor.text.alignment

        return translate_text(reading, "".join(self._parts), needs_links, list(self._objects))

    def render(
        self, pieces: list[Piece], escape: Callable[[str], str], aligns: bool
    ) -> Translation:
        source, plain = "".join(self._parts), Translation.of(pieces, aligns)
        output, whole = _Output(source, pieces), (0, len(plain.text))
        edits = [(at, at, tag) for at, tag in _tags(self._root, whole, output)]
        markup = {at: self._objects[old] for at, old in output.objects() if old in self._objects}
        for special in _SPECIAL.finditer(plain.text):
            if (spelled := markup.get(special.start()) or escape(special[0])) != special[0]:
                edits.append((*special.span(), spelled))
        rendered = Rewriting(plain.text, whole, sorted(edits, key=lambda edit: edit[:2]))
        typed = Rewriting(source, (0, len(source)), self._to_source)
        alignment = [
            (_shifted(typed.to_new(origin), self._start), rendered.to_new(place))
            for origin, place in plain.alignment
        ]
        return Translation(rendered.text, pieces, alignment)


def translate_markup(reading: Reading, parsed: Parsed) -> Plan[list[Translation]]:
    """Return the best output, and then any others. The items are those of `as_read`."""
    runs, blocks, at = [_Run(0)], [], 0
    for item in _keeping_order(parsed.items):
        at += len(item.raw)
        if item.is_inline:
            runs[-1].add(item)
        else:
            blocks.append(item.raw)
            runs.append(_Run(at))
    found = yield from together(run.translate(reading) for run in runs)
    for pieces in filter(None, found):
        pieces[0].warnings += parsed.warnings
        for piece in pieces:
            if piece.result and reading.is_html:  # a model's blank line would end a Markdown block
                piece.text = piece.text.replace("\n", " ")

    def nth_best(n: int) -> Translation:
        parts, every, alignment, length = list[str](), list[Piece](), [], 0
        for run, pieces, block in zip(runs, found, [*blocks, ""], strict=True):
            chosen = [piece.nth_best(n) for piece in pieces]
            rendered = run.render(chosen, parsed.escape, reading.processor.text.alignment)
            alignment += [(origin, _shifted(place, length)) for origin, place in rendered.alignment]
            parts += [rendered.text, block]
            every += chosen
            length += len(rendered.text) + len(block)
        return Translation("".join(parts), every, alignment)

    others = max((len(piece.alternatives) for pieces in found for piece in pieces), default=0)
    return list(map(nth_best, range(1 + others)))


def _keeping_order(items: list[Item]) -> list[Item]:
    """The alignment must not move `<a href="%s">` past another `%s`, so tags then go as words.

    They do so beside an ICU argument too, since its branches have no alignment.
    """
    counts = [len(pattern("unnumbered").findall(item.raw)) for item in items]
    in_tags = (
        n and item.is_inline and item.kind != "text" for n, item in zip(counts, items, strict=True)
    )
    has_branches = _BRANCHES.search("".join(item.text for item in items))
    is_ordered = has_branches or (sum(counts) > 1 and any(in_tags))

    def as_word(item: Item) -> Item:
        if item.kind == "text" or not item.is_inline:
            return item
        return Item("entity", item.raw, _ORDERED_OBJECT)

    return list(map(as_word, items)) if is_ordered else items


def _shifted(span: Span, by: int) -> Span:
    return span[0] + by, span[1] + by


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
                    _OBJECTS.finditer(t[slice(*s)])
                    for t, s in ((piece.text, target), (self._source, source))
                )
                for new, old in zip(*places, strict=False):
                    yield start + target[0] + new.start(), source[0] + old.start()

    def check_filled(self, element: _Element, span: Span) -> None:
        had_words = _WORDLIKE.search(self._source, element.start, element.end)
        if had_words and not _WORDLIKE.search(self.text, *span):
            self._pieces[0] = replace(
                first := self._pieces[0], warnings=[*first.warnings, "empty_element"]
            )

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


def _tags(element: _Element, span: Span, output: _Output) -> Iterator[tuple[int, str]]:
    """Yield each tag with its position, in order.

    Children keep within their parent and clear of each other, whatever the alignment says.
    """
    (at, end), places, latest_empty = span, [], 0
    for child in element.children:
        start, stop = output.project(child.start, child.end)
        if not child.closing:  # such tags may come in pairs, so they keep their order
            start = stop = latest_empty = max(start, latest_empty)
        places.append((start, stop))
    output.check_filled(element, span)
    yield at, element.opening
    for (start, stop), child in sorted(
        zip(places, element.children, strict=True), key=lambda p: p[0]
    ):
        if start < at < stop and output.text[at : at + 1] == " ":  # `** bold**` is no emphasis
            at += 1
        start = min(max(start, at), end)
        at = min(max(stop, start), end)
        yield from _tags(child, (start, at), output)
    yield end, element.closing
