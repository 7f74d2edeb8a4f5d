"""What the model reads in place of a sentence's spans and terms, and putting the real ones back."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqport.runtime.documents.pieces import Rewriting
from seqport.runtime.documents.spans.masking import Edit
from seqport.runtime.results import Span
from seqport.text.rules import MASKS, RULES, lower, pattern, upper

# A span moves on to its next form when the model loses it. Only a term begins with the first two.
AS_TYPED, IN_TARGET_FORM, FIRST_STAND_IN = range(3)
FORMS = FIRST_STAND_IN + len(RULES["standIns"]["usual"])


class Protected(NamedTuple):
    """`start` and `end` count from the start of the sentence."""

    start: int
    end: int
    text: str  # what the output must hold for it
    is_term: bool = False


class Restored(NamedTuple):
    output: Rewriting
    places: list[Span | None]  # of each span in the new text; None if it was lost or repeated
    overtaken: list[bool]  # whether a `%s` or a tag that must follow it came first

    @property
    def failed(self) -> list[bool]:
        return [not at or late for at, late in zip(self.places, self.overtaken, strict=True)]


class Draft:
    """One way to give the model a sentence.

    `tidying` holds edits that lie outside the spans. A sentence `in_capitals` is read in sentence
    case, and its translation is put in capitals.
    """

    def __init__(
        self,
        text: str,
        mask: str,
        spans: Sequence[Protected],
        forms: Sequence[int],
        tidying: Sequence[Edit],
        in_capitals: bool,
    ) -> None:
        self._text, self._mask, self._spans, self._forms = text, mask, spans, forms
        self._shown = list(self._choose_forms())
        self._accelerator = mask.find(MASKS["accelerator"])
        self.in_capitals = in_capitals
        edits = [*tidying, *self._hiding()]
        if self._accelerator >= 0:
            edits.append((self._accelerator, self._accelerator + 1, ""))
        cased = _in_sentence_case(mask) if self.in_capitals else mask
        self.given = Rewriting(cased, (0, len(mask)), sorted(edits))

    @property
    def is_plain(self) -> bool:
        """Whether the model's output will be the translation, as it is."""
        return not (self._spans or self.in_capitals or self._accelerator >= 0)

    def recased(self, output: str) -> str:
        return upper(output) if self.in_capitals else output

    def restore(self, written: str) -> Restored:
        """Only stand-ins are replaced, with the spaces that were put beside them."""
        output = self.recased(written)
        found = self._find(output)
        placed = sorted((at, n) for n, at in enumerate(found) if at and self._is_stand_in(n))
        edits, covered = list[Edit](), 0
        for (start, end), n in placed:
            is_glued_before, is_glued_after = self._glue(self._spans[n])
            if is_glued_before:
                start = max(covered, len(output[:start].rstrip(" ")))
            if is_glued_after:
                end = len(output) - len(output[end:].lstrip(" "))
            edits.append((start, end, self._spans[n].text))
            covered = end
        if self._accelerator >= 0:
            edits.append(self._accelerating(output))
        restored = Rewriting(output, (0, len(output)), sorted(edits))
        places = [
            restored.to_new(at) if at and not self._is_invented(span, output) else None
            for span, at in zip(self._spans, found, strict=True)
        ]
        return Restored(restored, places, [self._is_overtaken(n, found) for n in range(len(found))])

    def _is_stand_in(self, n: int) -> bool:
        return self._forms[n] >= FIRST_STAND_IN

    def _choose_forms(self) -> Iterator[str]:
        """A stand-in occurs nowhere else in its sentence."""
        texts = [self._mask, *(s.text for s in self._spans if s.is_term)] if self._spans else []
        taken = {each.upper() for text in texts for each in pattern("standIn").findall(text)}
        for span, form in zip(self._spans, self._forms, strict=True):
            if form < FIRST_STAND_IN:
                yield self._text[span.start : span.end] if form == AS_TYPED else span.text
                continue
            is_number = pattern("holdsNumber").search(span.text)
            kinds = RULES["standIns"]["number" if is_number else "usual"]
            candidates = map(kinds[form - FIRST_STAND_IN].format, itertools.count(1))
            stand_in = next(each for each in candidates if each not in taken)
            taken.add(stand_in)
            yield stand_in

    def _glue(self, span: Protected) -> tuple[bool, bool]:
        """A tag or a symbol that touches a word is parted from it, for the model alone."""
        before = pattern("gluedBefore").match(self._mask, span.start)
        return bool(before), bool(pattern("gluedAfter").match(self._mask, span.end))

    def _hiding(self) -> Iterator[Edit]:
        unspaced_end = -1
        for span, shown in zip(self._spans, self._shown, strict=True):
            is_glued_before, is_glued_after = self._glue(span)
            before = " " if is_glued_before or span.start == unspaced_end else ""
            yield span.start, span.end, before + shown + (" " if is_glued_after else "")
            unspaced_end = -1 if is_glued_after else span.end

    def _find(self, output: str) -> list[Span | None]:
        """A stand-in must be there exactly once. A term takes its first free place."""
        written = list(pattern("standIn").finditer(output)) if self._spans else []
        found: list[Span | None] = []
        for n, shown in enumerate(self._shown):
            places = [each.span() for each in written if each[0].upper() == shown]
            found.append(places[0] if self._is_stand_in(n) and len(places) == 1 else None)
        terms = (n for n in range(len(found)) if not self._is_stand_in(n))
        for n in sorted(terms, key=lambda n: -len(self._spans[n].text)):
            for start, end in _occurrences(self._spans[n].text, output):
                if not any(other and other[0] < end and start < other[1] for other in found):
                    found[n] = start, end
                    break
        return found

    def _is_invented(self, span: Protected, output: str) -> bool:
        """A placeholder that the model wrote by itself would stand twice."""
        is_new = span.text in output and span.text not in self.given.text
        return is_new and not span.is_term and bool(pattern("syntax").search(span.text))

    def _is_overtaken(self, n: int, found: Sequence[Span | None]) -> bool:
        later = zip(self._spans[n + 1 :], found[n + 1 :], strict=True)
        overtaking = (span for span, at in later if at and (own := found[n]) and at < own)
        return any(map(self._keeps_order, overtaking)) and self._keeps_order(self._spans[n])

    def _keeps_order(self, span: Protected) -> bool:
        is_mark = pattern("keepsOrder").search(self._mask, span.start, span.end)
        return not span.is_term and bool(is_mark or pattern("unnumbered").search(span.text))

    def _accelerating(self, output: str) -> Edit:
        """The mark goes before the same letter, or else the first, or else as in 文件(&F)."""
        mark, key = self._text[self._accelerator], self._text[self._accelerator + 1 :][:1]
        letters = [each for each in pattern("acceleratorKey").finditer(output) if each[1]]
        if letters:
            alike = (each for each in letters if lower(each[0]) == lower(key))
            at = next(alike, letters[0]).start()
            return at, at, mark
        [end, *_] = pattern("labelEnd").finditer(output)
        return end.start(), end.start(), f"({mark}{upper(key)})"


def _in_sentence_case(text: str) -> str:
    return pattern("toLowerCase").sub(lambda found: lower(found[0]) if found[1] else found[0], text)


def _occurrences(term: str, output: str) -> Iterator[Span]:
    """Yield the places where a term stands as whole words, with or without a capital."""

    def is_inside_a_word(at: int) -> bool:
        return 0 < at < len(output) and all(map(pattern("inWord").match, output[at - 1 : at + 1]))

    spellings = "|".join(map(re.escape, [term, term[0].upper() + term[1:]]))
    for match in re.finditer(spellings, output):
        if not any(map(is_inside_a_word, match.span())):
            yield match.span()
