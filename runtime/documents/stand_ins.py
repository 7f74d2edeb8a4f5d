"""What the model reads in place of a protected span or a term, and putting the real one back."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from seqport.runtime.documents.pieces import Rewriting
from seqport.runtime.documents.protection import Protected
from seqport.runtime.results import Span
from seqport.text.words import IN_WORD

# A span moves on to its next form when the model loses it. Only a term begins with the first two.
AS_TYPED, IN_TARGET_FORM, FIRST_STAND_IN = range(3)
_STAND_INS = "X{}", "{}47", "ZQ{}"
FORMS = FIRST_STAND_IN + len(_STAND_INS)
_IN_WORD = regex.compile(f"(?V1){IN_WORD}")


class Shown(NamedTuple):
    span: Protected
    form: int
    text: str  # as the model reads it

    @property
    def is_stand_in(self) -> bool:
        return self.form >= FIRST_STAND_IN


class Restored(NamedTuple):
    output: Rewriting
    places: list[Span | None]  # of each span in the new text; None if it was lost or repeated


def show(text: str, sentence: Span, spans: Sequence[Protected], forms: list[int]) -> list[Shown]:
    """A stand-in occurs nowhere else in its sentence."""
    taken = " ".join([text[slice(*sentence)], *(span.text for span in spans)]).upper()
    candidates = (map(pattern.format, itertools.count(1)) for pattern in _STAND_INS)
    fresh = [(each for each in kind if each not in taken) for kind in candidates]

    def text_of(span: Protected, form: int) -> str:
        if form >= FIRST_STAND_IN:
            return next(fresh[form - FIRST_STAND_IN])
        return text[span.start : span.end] if form == AS_TYPED else span.text

    return [Shown(span, form, text_of(span, form)) for span, form in zip(spans, forms, strict=True)]


def edits(text: str, sentence: Span, shown: Sequence[Shown]) -> Iterator[tuple[int, int, str]]:
    """Yield the changes to the source, with a space where a form would touch a word or another."""
    last_end = -1
    for (start, end, *_), _, form in shown:
        before = start == last_end or (start > sentence[0] and _IN_WORD.match(text[start - 1]))
        after = end < sentence[1] and _IN_WORD.match(text[end])
        yield start, (last_end := end), " " * bool(before) + form + " " * bool(after)


def restore(output: str, shown: Sequence[Shown]) -> Restored:
    found: list[Span | None] = [None] * len(shown)
    order = sorted(enumerate(shown), key=lambda p: (not p[1].is_stand_in, -len(p[1].span.text)))
    for index, each in order:
        free = [
            (start, end)
            for start, end in _occurrences(each, output)
            if not any(other and other[0] < end and start < other[1] for other in found)
        ]
        if len(free) == 1 or (free and not each.is_stand_in):
            found[index] = free[0]
    pairs = zip(found, shown, strict=True)
    changes = sorted((*at, each.span.text) for at, each in pairs if at and each.is_stand_in)
    restored = Rewriting(output, (0, len(output)), changes)
    own_words = Rewriting(output, (0, len(output)), [(a, b, "\0") for a, b, _ in changes]).text
    if any(each.span.text in own_words for each in shown if each.span.kind != "term"):
        return Restored(restored, [None] * len(shown))  # it would then stand twice
    return Restored(restored, [at and restored.to_new(at) for at in found])


def without(spans: Iterable[Protected], output: str) -> str:
    """Take out any protected span that the model wrote by itself."""
    texts = {span.text for span in spans if span.kind != "term"}
    while written := [text for text in texts if text in output]:
        output = output.replace(max(written, key=len), "")
    return output


def _occurrences(shown: Shown, output: str) -> list[Span]:
    if shown.is_stand_in:
        pattern = "(?<![0-9])" * shown.text[0].isdigit() + f"(?i:{shown.text})(?![0-9])"
        return [match.span() for match in re.finditer(pattern, output)]

    def is_inside_a_word(at: int) -> bool:
        return 0 < at < len(output) and all(map(_IN_WORD.match, output[at - 1 : at + 1]))

    term = shown.span.text
    matches = re.finditer("|".join(map(re.escape, [term, term[0].upper() + term[1:]])), output)
    return [match.span() for match in matches if not any(map(is_inside_a_word, match.span()))]
