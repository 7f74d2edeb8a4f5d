"""Translating one sentence so that its protected spans and its terms come out right.

The model reads a stand-in for each protected span. If it loses or repeats one, it gets another
kind. A term is first left to the model, then written into the source in its target form, and then
given a stand-in too. The last resort is to translate the text on each side of the spans.
"""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import regex

from seqport.runtime.documents import linking, sentences
from seqport.runtime.documents.pieces import Piece, Rewriting
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.protection import Protected, is_ordinary_word, is_prose
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Result, Span
from seqport.text.words import IN_WORD, LETTER, UNSPACED

MOST_SPANS = 16  # in a sentence; a model will not keep more stand-ins apart
_STAND_INS = "X{}", "{}47", "ZQ{}"  # in the order in which they are tried
_TERM_FORMS = 2  # before those: the source's own, and the target's
_ATTEMPTS = 4
_PLAIN_WORD = regex.compile(r"\b\p{Ll}{2,}\b|^\p{Lu}\p{Ll}+(?= \p{Ll})")  # not a name
_IN_WORD = regex.compile(f"(?V1){IN_WORD}")
_TO_TIDY = regex.compile(rf"(?<=[{UNSPACED}，、]|\p{{L}}-)( *[\r\n]\s*)|\s\s+|[^\S ]|[‐-―‘-‟−…]")

Edit = tuple[int, int, str]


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
        return [*_copied(text, span, spans)]
    levels = [0 if each.kind == "term" else _TERM_FORMS for each in spans]
    for _ in range(_ATTEMPTS if len(spans) <= MOST_SPANS else 0):
        forms = _forms(text, span, spans, levels)
        given = _rewritten(context, span, spans, forms)
        source = processor.codec.encode(context.opening + given.text, context.line, truncate=True)
        if not source.ids:
            return [*_copied(text, span, spans)]
        on_token = context.stream.follow() if context.stream and not spans else None
        [hypotheses] = yield [processor.task(source, on_token)]
        result = processor.result(source, hypotheses)
        restored, places = _restored(result.text, spans, forms, levels)
        is_echo = result.text.strip() == given.text and len(_PLAIN_WORD.findall(given.text)) > 1
        if is_echo and 1 in levels:  # a term in the target's language can make the model copy
            places = [None if level == 1 else at for level, at in zip(levels, places, strict=True)]
        if all(places):
            piece = Piece(
                span, restored.text, _with_alternatives(result, restored.text, spans, forms, levels)
            )
            piece.warnings += [*_warnings(spans), *["not_translated"] * is_echo]
            piece.copies = [(each[:2], at) for each, at in zip(spans, places, strict=True) if at]
            if context.needs_links(span):
                piece.links = yield from linking.link(
                    processor, source, result, given, restored, piece.copies
                )
            return [piece]
        levels = [level + (not place) for level, place in zip(levels, places, strict=True)]
        if max(levels) == _TERM_FORMS + len(_STAND_INS):
            break
    return (yield from _translate_around(context, span, spans))


def _around(span: Span, spans: Sequence[Protected]) -> Iterator[Span]:
    starts, ends = (
        [span[0], *(each.end for each in spans)],
        [*(each.start for each in spans), span[1]],
    )
    return zip(starts, ends, strict=True)


def _copied(text: str, span: Span, spans: Sequence[Protected]) -> Iterator[Piece]:
    for (start, end), following in itertools.zip_longest(_around(span, spans), spans):
        if start < end:
            yield Piece((start, end), text[start:end])
        if following:
            yield _piece_of(following)


def _piece_of(span: Protected) -> Piece:
    return Piece(span[:2], span.text, warnings=_warnings([span]))


def _warnings(spans: Sequence[Protected]) -> list[str]:
    tests = {"copied_word": is_ordinary_word, "not_translated": is_prose}
    return [code for code, test in tests.items() if any(map(test, spans))]


def _translate_around(
    context: Context, span: Span, spans: Sequence[Protected]
) -> Plan[list[Piece]]:
    text, quiet = context.text, dataclasses.replace(context, stream=None)
    parts = [part for each in _around(span, spans) for part in sentences.stripped(text, *each)]
    translated = yield from together(translate_sentence(quiet, part, ()) for part in parts)
    unwanted = _alternation(each.text for each in spans if each.kind != "term")
    pieces, at = list[Piece](), span[0]
    for piece in sorted(
        [*itertools.chain(*translated), *map(_piece_of, spans)], key=lambda p: p.source
    ):
        if piece.result:
            piece.warnings.append("translated_around")
            if (kept := _without(unwanted, piece.text)) != piece.text:
                piece.text, piece.links = kept, None
            piece.result = dataclasses.replace(piece.result, alternatives=())
        if at < piece.source[0]:
            pieces.append(Piece((at, piece.source[0]), text[at : piece.source[0]]))
        pieces.append(piece)
        at = piece.source[1]
    return pieces


def _forms(text: str, span: Span, spans: Sequence[Protected], levels: list[int]) -> list[str]:
    """Return what the model is to read for each span. A stand-in occurs nowhere else."""
    taken = " ".join([text[slice(*span)], *(each.text for each in spans)]).upper()
    fresh = [
        (form for form in map(pattern.format, itertools.count(1)) if form not in taken)
        for pattern in _STAND_INS
    ]
    return [
        next(fresh[level - _TERM_FORMS])
        if level >= _TERM_FORMS
        else each.text
        if level
        else text[each.start : each.end]
        for each, level in zip(spans, levels, strict=True)
    ]


def _rewritten(
    context: Context, span: Span, spans: Sequence[Protected], forms: list[str]
) -> Rewriting:
    text, processor, edits = context.text, context.processor, list[Edit]()
    for (start, end), each, form in itertools.zip_longest(_around(span, spans), spans, forms):
        for found in _TO_TIDY.finditer(text, start, end) if not processor.text.raw else ():
            if found[0].isspace():
                edits += [(*found.span(), "" if found[1] else " ")] * (
                    processor.splits or bool(processor.text.markup)
                )
            elif processor.protector:
                edits.append((*found.span(), processor.protector.respelled(found[0])))
        if each:
            before = each.start > span[0] and _IN_WORD.match(text[each.start - 1])
            after = each.end < span[1] and _IN_WORD.match(text[each.end])
            is_adjacent = bool(edits) and edits[-1][1] == each.start == start
            edits.append(
                (each.start, each.end, " " * bool(before or is_adjacent) + form + " " * bool(after))
            )
    return Rewriting(text, span, edits)


def _restored(
    output: str, spans: Sequence[Protected], forms: list[str], levels: list[int]
) -> tuple[Rewriting, list[Span | None]]:
    """Put the spans back. Also return where each then stands, or None for one that went wrong."""
    found: list[Span | None] = [None] * len(spans)
    for place in sorted(
        range(len(spans)), key=lambda i: (levels[i] < _TERM_FORMS, -len(spans[i].text))
    ):
        is_stand_in = levels[place] >= _TERM_FORMS
        matches = _occurrences(
            forms[place] if is_stand_in else spans[place].text, output, is_stand_in
        )
        free = [m for m in matches if not any(o and o[0] < m[1] and m[0] < o[1] for o in found)]
        if len(free) == 1 or (free and not is_stand_in):
            found[place] = free[0]
    edits = [
        (*at, each.text)
        for at, each, level in zip(found, spans, levels, strict=True)
        if at and level >= _TERM_FORMS
    ]
    restored = Rewriting(output, (0, len(output)), sorted(edits))
    places = [at and restored.to_new(at) for at in found]
    copies = [each.text for each in spans if each.kind != "term"]
    if copies and _alternation(copies).search(
        Rewriting(output, (0, len(output)), sorted((a, b, "\0") for a, b, _ in edits)).text
    ):
        places = [None] * len(spans)  # the model wrote one of them itself
    return restored, places


def _occurrences(form: str, output: str, is_stand_in: bool) -> list[Span]:
    if is_stand_in:
        pattern = "(?<![0-9])" * form[0].isdigit() + f"(?i:{form})(?![0-9])"
        return [match.span() for match in re.finditer(pattern, output)]
    spellings = _alternation([form, form[0].upper() + form[1:]])

    def joins(at: int) -> bool:
        return 0 < at < len(output) and all(map(_IN_WORD.match, output[at - 1 : at + 1]))

    return [m.span() for m in spellings.finditer(output) if not any(map(joins, m.span()))]


def _with_alternatives(
    result: Result, text: str, spans: Sequence[Protected], forms: list[str], levels: list[int]
) -> Result:
    """An alternative that loses a span is left out."""
    restorations = (
        (each, *_restored(each.text, spans, forms, levels)) for each in result.alternatives
    )
    others = (dataclasses.replace(each, text=new.text) for each, new, at in restorations if all(at))
    return dataclasses.replace(result, text=text, alternatives=tuple(others)) if spans else result


def _alternation(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(set(texts), key=len, reverse=True))) or "(?!)")


def _without(unwanted: re.Pattern[str], text: str) -> str:
    while (shorter := unwanted.sub("", text)) != text:
        text = shorter
    return text
