"""Translating sentences so that their protected spans and their terms come out right.

The model reads a stand-in for each span. If it loses, repeats or misplaces one, it gets another
kind. A term is first left to the model, then written into the source in its target form, and then
given a stand-in too. The last resort is to translate the text on each side of the failed spans.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from seqport.runtime.documents import linking
from seqport.runtime.documents.pieces import Piece
from seqport.runtime.documents.sentences.passage import Passage
from seqport.runtime.documents.spans import stand_ins
from seqport.runtime.documents.spans.masking import Edit, Masked, pairs
from seqport.runtime.documents.spans.stand_ins import Draft, Restored
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Result, Span
from seqport.text import splitting
from seqport.text.checks import Output
from seqport.text.codec import Source
from seqport.text.rules import LIMITS, pattern


class Attempt(NamedTuple):
    """How a sentence is to be translated."""

    has_prefix: bool  # only the first sentence of a text takes the target prefix
    is_retry: bool = False  # then it does not count towards the limit on sentences
    beams: int = 1  # at least
    numbers: frozenset[str] = frozenset()  # to protect, with their currencies and units


def translate_sentence(passage: Passage, span: Span, attempt: Attempt) -> Plan[list[Piece]]:
    return _Sentence(passage, span, attempt).translate()


def translate_parts(
    passage: Passage,
    whole: Span,
    parts: Iterable[Span],
    attempt: Attempt,
    translate: Callable[[Passage, Span, Attempt], Plan[list[Piece]]] = translate_sentence,
) -> Plan[list[Piece]]:
    """Translate each part as a sentence, and copy the rest of `whole`. The pieces cover it."""
    plans, at = list[Plan[list[Piece]]](), whole[0]
    for span in filter(None, (splitting.trimmed(passage.mask, part) for part in parts)):
        if not attempt.is_retry:
            passage.reading.on_sentence()
        gap = _copy(passage, (at, span[0]), is_inner=bool(plans))
        plans += [gap, translate(passage, span, attempt)]
        attempt = attempt._replace(has_prefix=False)
        at = span[1]
    plans.append(_copy(passage, (at, whole[1]), is_inner=False))
    if passage.stream is None:
        return list(itertools.chain.from_iterable((yield from together(plans))))
    pieces = []
    for plan in plans:
        pieces += yield from plan
    return pieces


def _copy(passage: Passage, span: Span, is_inner: bool) -> Plan[list[Piece]]:
    yield from ()
    pieces = passage.gap(span, is_inner)
    if passage.stream:
        passage.stream.settle(pieces)
    return pieces


class _Sentence:
    def __init__(self, passage: Passage, span: Span, attempt: Attempt) -> None:
        self._passage, self._span, self._attempt = passage, span, attempt
        self._reading = passage.reading
        self._processor = passage.reading.processor.varied(attempt.has_prefix, attempt.beams)
        masked = Masked(passage.text[slice(*span)], passage.mask[slice(*span)])
        if attempt.numbers:
            quantities = pattern("quantity").finditer(masked.mask)
            masked.cover([each.span() for each in quantities if each[1] in attempt.numbers], "copy")
        self._text, self._mask = masked.text, masked.mask
        self._spans = passage.spans_in(span, self._mask)

    def translate(self) -> Plan[list[Piece]]:
        passage, processor, spans = self._passage, self._processor, self._spans
        if len(spans) > LIMITS["spansInSentence"]:
            return (yield from self._translate_around((span[:2] for span in spans), is_retry=False))
        recases = processor.protects and bool(pattern("inCapitals").search(self._mask))
        # A term must keep its own case, so in a sentence in capitals it begins as a stand-in.
        first = stand_ins.FIRST_STAND_IN if recases else stand_ins.AS_TYPED
        forms = [first if span.is_term else stand_ins.FIRST_STAND_IN for span in spans]
        for _ in range(LIMITS["drafts"]):
            draft = Draft(self._text, self._mask, spans, forms, list(self._tidying()), recases)
            if (source := self._encode(draft.given.text)) is None:
                return (yield from self._divide())
            if not source.ids:
                return (yield from _copy(passage, self._span, is_inner=False))
            on_token = passage.stream.follow() if passage.stream and draft.is_plain else None
            [hypotheses] = yield [processor.task(source, on_token, (passage.number, self._span[0]))]
            result = processor.result(source, hypotheses)
            restored = draft.restore(result.text)
            is_echo = result.text.strip() == draft.given.text and " " in draft.given.text
            # A term in the target's language can make the model copy the whole sentence.
            failed = [
                fails or (is_echo and form == stand_ins.IN_TARGET_FORM)
                for fails, form in zip(restored.failed, forms, strict=True)
            ]
            if not any(failed):
                return [(yield from self._finish(draft, source, result, restored))]
            forms = [form + 1 if fails else form for form, fails in zip(forms, failed, strict=True)]
            if stand_ins.FORMS in forms:
                break
        # A span that was only overtaken stays in its part, which ends with it.
        cuts = [
            (span.end if place and is_overtaken else span.start, span.end)
            for span, place, is_overtaken in zip(
                spans, restored.places, restored.overtaken, strict=True
            )
        ]
        return (yield from self._translate_around(itertools.compress(cuts, failed), is_retry=True))

    def _tidying(self) -> Iterator[Edit]:
        """Join wrapped lines, and respell the quotes and dashes that the vocabulary lacks."""
        processor = self._processor
        for match in pattern("untidy").finditer(self._mask):
            unspaced_wrap, spaces, apostrophe = match.groups()
            if unspaced_wrap or spaces:
                if processor.splits or processor.text.markup or self._reading.is_html:
                    yield *match.span(), " " if spaces else ""
            elif processor.protector and apostrophe:
                yield *match.span(), "'"
            elif processor.protector:
                yield *match.span(), processor.protector.spelling.respelled(match[0])

    def _encode(self, given: str) -> Source | None:
        """Return None if it is too long, and may be divided. If it may not, this raises."""
        reading, processor = self._reading, self._processor
        has_prefix = processor.options.target_prefix
        may_divide = processor.splits and not (processor.text.truncate or has_prefix)
        most = LIMITS["charactersInToken"] * processor.codec.manifest.limits.source_tokens
        source = None
        if not may_divide or len(given) <= most:
            source = processor.codec.encode(reading.opening + given, reading.line, truncate=True)
            if not source.truncated:
                return source
        if may_divide and self._halves:
            return None
        return processor.encode(reading.opening + given, reading.line)

    @cached_property
    def _halves(self) -> list[Span]:
        return splitting.halves(self._passage.mask, self._span)

    def _divide(self) -> Plan[list[Piece]]:
        pieces = yield from translate_parts(self._passage, self._span, self._halves, self._attempt)
        pieces[0].warnings.append("divided")
        return pieces

    def _translate_around(self, cuts: Iterable[Span], is_retry: bool) -> Plan[list[Piece]]:
        start, end = self._span
        edges = [start, *(start + edge for cut in cuts for edge in cut), end]
        attempt = self._attempt._replace(is_retry=is_retry or self._attempt.is_retry)
        pieces = yield from translate_parts(self._passage, self._span, pairs(edges), attempt)
        pieces[0].warnings.append("translated_around")
        return pieces

    def _finish(
        self, draft: Draft, source: Source, result: Result, restored: Restored
    ) -> Plan[Piece]:
        """An alternative that fails a span is left out."""
        others = ((each, draft.restore(each.text)) for each in result.alternatives)
        outputs = [(result, restored), *(pair for pair in others if not any(pair[1].failed))]
        best, *rest = yield from together(self._piece(draft, source, *each) for each in outputs)
        best.alternatives = rest
        if checker := self._reading.checker:
            options = self._processor.options
            output = Output.of_search(
                result.text, result.token_ids, result.score, result.truncated, options
            )
            best.warnings, best.changed_numbers = checker.check(draft.given.text, output)
        if self._passage.stream:
            self._passage.stream.settle([best])
        return best

    def _piece(
        self, draft: Draft, source: Source, result: Result, restored: Restored
    ) -> Plan[Piece]:
        start = self._span[0]
        piece = Piece(
            self._span, restored.output.text, dataclasses.replace(result, alternatives=())
        )
        copies = [
            (span[:2], at) for span, at in zip(self._spans, restored.places, strict=True) if at
        ]
        piece.copies = [((start + a, start + b), at) for (a, b), at in copies]
        if self._passage.needs_links(self._span):
            links = yield from linking.link(
                self._processor, source, result, draft, restored.output, copies
            )
            piece.links = links and links._replace(sources=links.sources + start)
        return piece
