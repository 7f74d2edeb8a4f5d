"""Translating one sentence so that its protected spans and its terms come out right.

The model reads a stand-in for each protected span. If it loses or repeats one, it gets another
kind. A term is first left to the model, then written into the source in its target form, and then
given a stand-in too. The last resort is to translate the text on each side of the spans.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex

from seqport.runtime.documents import linking, splitting, stand_ins
from seqport.runtime.documents.pieces import Piece, Rewriting
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.protection import Protected, is_ordinary_word, is_prose
from seqport.runtime.documents.stand_ins import AS_TYPED, FIRST_STAND_IN, IN_TARGET_FORM, Shown
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Result, Span
from seqport.text.words import LETTER, UNSPACED

MOST_SPANS = 16  # in a sentence; a model will not keep more stand-ins apart
_ATTEMPTS = 4
_PLAIN_WORD = regex.compile(r"\b\p{Ll}{2,}\b|^\p{Lu}\p{Ll}+(?= \p{Ll})")  # not a name
# A wrap that takes no space, other unusual white space, or a quote or dash that may be unknown.
_TO_TIDY = regex.compile(rf"(?<=[{UNSPACED}，、]|\p{{L}}-)( *[\r\n]\s*)|\s\s+|[^\S ]|[‐-―‘-‟−…]")


@dataclass(frozen=True)
class Context:
    """What the sentences of a text share. `opening` is a tag or a token that goes before each."""

    processor: Processor
    text: str
    line: int
    opening: str
    needs_links: Callable[[Span], bool]
    stream: Stream | None


def translate_sentence(
    context: Context, span: Span, spans: Sequence[Protected]
) -> Plan[list[Piece]]:
    """`spans` lie inside the sentence, in order."""
    text, processor = context.text, context.processor
    if not any(LETTER.search(text, *each) for each in _around(span, spans)):
        return _with_gaps(text, span, map(_piece_of, spans))
    forms = [AS_TYPED if each.kind == "term" else FIRST_STAND_IN for each in spans]
    for _ in range(_ATTEMPTS if len(spans) <= MOST_SPANS else 0):
        shown = stand_ins.show(text, span, spans, forms)
        edits = [*_tidying(context, span, spans), *stand_ins.edits(text, span, shown)]
        given = Rewriting(text, span, sorted(edits))
        source = processor.codec.encode(context.opening + given.text, context.line, truncate=True)
        if not source.ids:
            return _with_gaps(text, span, map(_piece_of, spans))
        on_token = context.stream.follow() if context.stream and not spans else None
        [hypotheses] = yield [processor.task(source, on_token)]
        result = processor.result(source, hypotheses)
        restored, places = stand_ins.restore(result.text, shown)
        is_echo = result.text.strip() == given.text and len(_PLAIN_WORD.findall(given.text)) > 1
        # A term in the target's language can make the model copy the whole sentence.
        failed = [
            not at or (is_echo and form == IN_TARGET_FORM)
            for at, form in zip(places, forms, strict=True)
        ]
        if not any(failed):
            piece = Piece(span, restored.text, _restored_throughout(result, restored.text, shown))
            piece.warnings += [*_warnings(spans), *["not_translated"] * is_echo]
            piece.copies = [(each[:2], at) for each, at in zip(spans, places, strict=True) if at]
            if context.needs_links(span):
                piece.links = yield from linking.link(
                    processor, source, result, given, restored, piece.copies
                )
            return [piece]
        forms = [form + has_failed for form, has_failed in zip(forms, failed, strict=True)]
        if stand_ins.FORMS in forms:
            break
    return (yield from _translate_around(context, span, spans))


def _translate_around(
    context: Context, span: Span, spans: Sequence[Protected]
) -> Plan[list[Piece]]:
    text, quiet = context.text, dataclasses.replace(context, stream=None)
    parts = (part for each in _around(span, spans) for part in splitting.stripped(text, *each))
    translated = yield from together(translate_sentence(quiet, part, ()) for part in parts)
    pieces = list(itertools.chain(*translated))
    for piece in pieces:
        if piece.result:
            piece.warnings.append("translated_around")
            piece.result = dataclasses.replace(piece.result, alternatives=())
            if (kept := stand_ins.without(spans, piece.text)) != piece.text:
                piece.text, piece.links = kept, None
    return _with_gaps(text, span, [*pieces, *map(_piece_of, spans)])


def _around(span: Span, spans: Sequence[Protected]) -> Iterator[Span]:
    edges = [span[0], *(edge for each in spans for edge in each[:2]), span[1]]
    return zip(edges[::2], edges[1::2], strict=True)


def _with_gaps(text: str, span: Span, pieces: Iterable[Piece]) -> list[Piece]:
    """Put pieces in order, and copy what they leave of the sentence."""
    whole, at = [], span[0]
    for piece in *sorted(pieces, key=lambda each: each.source), Piece((span[1], span[1]), ""):
        if at < (start := piece.source[0]):
            whole.append(Piece((at, start), text[at:start]))
        whole.append(piece)
        at = piece.source[1]
    return whole[:-1]


def _piece_of(span: Protected) -> Piece:
    return Piece(span[:2], span.text, warnings=_warnings([span]))


def _warnings(spans: Sequence[Protected]) -> list[str]:
    tests = {"copied_word": is_ordinary_word, "not_translated": is_prose}
    return [code for code, test in tests.items() if any(map(test, spans))]


def _tidying(
    context: Context, span: Span, spans: Sequence[Protected]
) -> Iterator[tuple[int, int, str]]:
    processor = context.processor
    for stretch in _around(span, spans):
        for found in _TO_TIDY.finditer(context.text, *stretch):
            if found[0].isspace() and (processor.splits or processor.text.markup):
                yield *found.span(), "" if found[1] else " "
            elif processor.protector:
                yield *found.span(), processor.protector.respelled(found[0])


def _restored_throughout(result: Result, text: str, shown: Sequence[Shown]) -> Result:
    """An alternative that loses a span is left out."""
    others = []
    for each in result.alternatives:
        output, places = stand_ins.restore(each.text, shown)
        others += [dataclasses.replace(each, text=output.text)] * all(places)
    return dataclasses.replace(result, text=text, alternatives=tuple(others))
