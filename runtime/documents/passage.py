"""Translating running text: its sentences go to the model, and its layout stays."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from seqport.runtime.documents import splitting
from seqport.runtime.documents.pieces import Piece, Rewriting
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.protection import Protected, merged, with_what_touches
from seqport.runtime.documents.sentence import MOST_SPANS, Context, translate_sentence
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Span
from seqport.text.languages import short_code
from seqport.text.words import LETTER

_UNSPACED = re.compile(r"(zh|ja|jap|yue)(?![a-z])")
_MOST_CHARACTERS_A_TOKEN = 16  # a longer sentence is halved without being tokenized first


@dataclass(frozen=True)
class Reading:
    """What every passage of one segment is read with. `on_sentence` may raise, to set a limit."""

    processor: Processor
    line: int
    opening: str
    on_sentence: Callable[[], object]


def translate_passage(
    reading: Reading,
    text: str,
    needs_links: Callable[[Span], bool],
    opaque: Sequence[int] = (),
    stream: Stream | None = None,
) -> Plan[list[Piece]]:
    """The pieces cover `text`. Each character at an `opaque` position stands for an element."""
    processor = reading.processor
    context = Context(processor, text, reading.line, reading.opening, needs_links, stream)
    passage, plans = _Passage(reading, text, opaque), []
    for span, is_sentence in passage.parts():
        spans = passage.spans_in(span)
        for _ in range(is_sentence + (len(spans) > MOST_SPANS) * len(spans)):
            reading.on_sentence()
        plans.append(translate_sentence(context, span, spans) if is_sentence else passage.gap(span))
    if stream is None:
        found = yield from together(plans)
    else:
        found = []
        for plan in plans:
            found.append((yield from plan))
            stream.settle(found[-1])
    pieces = list(itertools.chain(*found))
    for piece in pieces[:1]:
        piece.warnings += passage.warnings
    return pieces


class _Passage:
    def __init__(self, reading: Reading, text: str, opaque: Sequence[int]) -> None:
        self._reading, self._text, processor = reading, text, reading.processor
        spans = _spans_of(processor, text, opaque)
        self._spans, self._starts = spans, [span.start for span in spans]
        # Sentences are found in a copy of the text where no protected span can end one.
        blanks = [(s.start, s.end, _blank(text, s)) for s in spans]
        self._masked = Rewriting(text, (0, len(text)), blanks).text if spans else text
        codec = processor.codec
        tag = codec.split_tag(reading.opening)[0]
        self._language = short_code(processor.languages[0] or "en")
        target = codec.language_of(tag) if tag else processor.languages[1] or "en"
        self._space = "" if _UNSPACED.match(short_code(target)) else " "
        self.warnings: list[str] = []

    def parts(self) -> Iterator[tuple[Span, bool]]:
        """Yield the sentences, and the gaps before, between and after them."""
        at = 0
        for whole in self._sentences():
            for start, end in self._fitting(whole):
                if at < start or at:
                    yield (at, start), False
                yield (start, at := end), True
        if at < len(self._text):
            yield (at, len(self._text)), False

    def spans_in(self, span: Span) -> list[Protected]:
        first, last = (bisect.bisect_left(self._starts, edge) for edge in span)
        return self._spans[first:last]

    def gap(self, span: Span) -> Plan[list[Piece]]:
        """Between two sentences of a paragraph stands what the target language puts there."""
        yield from ()
        text, (start, end) = self._text[slice(*span)], span
        is_inner = start > 0 and end < len(self._text) and not text.strip(" \u3000")
        beside = self._masked[max(start - 20, 0) : start], self._masked[end : end + 20]
        return [Piece(span, self._space if is_inner and all(map(LETTER.search, beside)) else text)]

    def _sentences(self) -> Iterator[Span]:
        masked, processor = self._masked, self._reading.processor
        whole = splitting.stripped(masked, 0, len(masked))
        if not processor.splits:
            return iter(whole)
        blocks = whole if processor.text.markup == "html" else splitting.paragraphs(masked)
        found = (
            each for block in blocks for each in splitting.sentences(masked, block, self._language)
        )
        if processor.options.target_prefix:
            self.warnings += ["not_split"] * (len(list(found)) > 1)
            return iter(whole)
        return found

    def _fitting(self, span: Span) -> Iterator[Span]:
        """Halve a sentence until it fits, unless it is to be truncated or refused."""
        (start, end), spans = span, self.spans_in(span)
        if self._fits(span, [each for each in spans if each.kind != "term"]):
            yield span
            return
        halves = splitting.halves(self._masked, span)
        if inside := next((s for s in spans if s.start < halves[0][1] < s.end), None):
            cut = inside.start if inside.start > start else inside.end
            halves = [
                *splitting.stripped(self._masked, start, cut),
                *splitting.stripped(self._masked, cut, end),
            ]
        if len(halves) < 2:
            yield span
            return
        self.warnings = ["divided"]
        for half in halves:
            yield from self._fitting(half)

    def _fits(self, span: Span, copies: list[Protected]) -> bool:
        """A sentence that is too long, and may be neither divided nor truncated, raises."""
        reading, processor = self._reading, self._reading.processor
        manifest = processor.codec.manifest
        given = Rewriting(self._text, span, [(s.start, s.end, " X1 ") for s in copies]).text
        most_tokens = 4 * len(manifest.prefix + reading.opening + given) + 8  # a byte each
        if processor.text.truncate or most_tokens <= manifest.limits.source_tokens:
            return True
        may_divide = processor.splits and not processor.options.target_prefix and len(given) > 1
        if may_divide and len(given) > _MOST_CHARACTERS_A_TOKEN * manifest.limits.source_tokens:
            return False
        return not processor.codec.encode(
            reading.opening + given, reading.line, may_divide
        ).truncated


def _spans_of(processor: Processor, text: str, opaque: Sequence[int]) -> list[Protected]:
    """A term wins over a word that is protected for its spelling, and loses to any other span."""
    spans = processor.protector.find(text) if processor.protector else []
    if opaque:
        known = [(span.start, span.end, span.kind) for span in spans]
        known += ((*with_what_touches(text, at, at + 1), "copy") for at in opaque)
        spans = merged(text, known)
    if not (glossary := processor.glossary):
        return spans
    edges = [0, *(edge for span in spans if span.kind != "word" for edge in span[:2]), len(text)]
    stretches = zip(edges[::2], edges[1::2], strict=True)
    terms = [Protected(*term, "term") for each in stretches for term in glossary.find(text, *each)]

    def is_clear(span: Protected) -> bool:
        before = bisect.bisect_left(terms, span.end, key=lambda term: term.start)
        return not before or terms[before - 1].end <= span.start

    return sorted([*filter(is_clear, spans), *terms])


def _blank(text: str, span: Protected) -> str:
    """A fenced block or an escaped newline ends a paragraph, and an ornament ends up in a gap."""
    if span.kind == "term":
        return re.sub(r"\W", "x", text[span.start : span.end])
    if (span.text.startswith(("```", "~~~")) and "\n" in span.text) or span.text.startswith("\\n"):
        return "\f" * (span.end - span.start)
    filler = " " if span.kind == "ornament" else "x" if span.text[0].islower() else "X"
    blank = filler * (span.end - span.start)
    # One letter would be an initial, and one digit an ordinal.
    return "½" if len(blank) == 1 and blank != " " else blank
