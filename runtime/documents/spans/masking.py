"""Finding the spans of a text that must come back as they are.

A text's mask is a copy of the same length, in which each protected character is replaced by a
control character that says its kind. Later rules read the mask, so nothing inside a span can end a
sentence or begin another span.
"""

import bisect
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import regex

from seqport.errors import SeqportError
from seqport.runtime.documents.spans.spelling import Spelling
from seqport.runtime.results import Span
from seqport.text.glossary import Glossary
from seqport.text.rules import MASKS, RULES, Pattern, compiled, pattern
from seqport.text.tokenizers import Tokenizer

Edit = tuple[int, int, str]
_WHITE_SPACE = re.compile(r"\s")


class Found(NamedTuple):
    """One match of a rule. A pair of marks, as around a link, has two spans."""

    rule: str
    spans: list[Span]
    holds_prose: bool


@dataclass
class Masked:
    text: str
    mask: str
    # Positions in these three are those of the text as it was given.
    found: list[Found] = field(default_factory=list)
    requested: list[Span] = field(default_factory=list)  # by the user's own patterns
    dropped: list[int] = field(default_factory=list)  # the invisible characters that were taken out
    terms: list[Edit] = field(default_factory=list)  # each with its translation
    has_copied_word: bool = False

    def cover(self, spans: Iterable[Span], kind: str) -> None:
        edits = ((start, end, MASKS[kind] * (end - start)) for start, end in spans)
        self.mask = edited(self.mask, edits)

    def cover_matches(self, name: str, kind: str) -> None:
        self.cover([match.span() for match in pattern(name).finditer(self.mask)], kind)

    def from_given(self, span: Span) -> Span:
        start, end = (at - bisect.bisect_left(self.dropped, at) for at in span)
        return start, end

    def to_given(self, span: Span) -> Span:
        numbers = range(len(self.dropped))
        start, end = (
            at + bisect.bisect_left(numbers, at, key=lambda n: self.dropped[n] - n) for at in span
        )
        return start, end

    def add_terms(self, glossary: Glossary, paragraphs: Iterable[Span]) -> None:
        text = _WHITE_SPACE.sub(" ", self.text)  # inside a paragraph, it is all alike
        for first, last in paragraphs:
            spans = pattern("reserved").finditer(self.mask, first, last)
            for start, end in pairs(
                [first, *(edge for span in spans for edge in span.span()), last]
            ):
                self.terms += glossary.find(text, start, end)
        for kind, is_lower in ("term", False), ("lowerTerm", True):
            self.cover((t[:2] for t in self.terms if self.text[t[0]].islower() == is_lower), kind)


class Protector:
    """`patterns` are the user's own."""

    def __init__(self, tokenizer: Tokenizer, patterns: Iterable[str], from_strangers: bool) -> None:
        self.spelling = Spelling.of(tokenizer)
        self._added_tokens = tokenizer.added
        self._trusted = 0 if from_strangers else None
        self._patterns = list(map(_compiled, patterns))

    def apply_rules(self, masked: Masked) -> None:
        text = masked.text
        for rule in _rules() if pattern("mayHoldSpan").search(text) else ():
            if found := [rule.found(match, text) for match in rule.pattern.finditer(masked.mask)]:
                masked.found += found
                masked.cover((span for each in found for span in each.spans), rule.mask)
        for own in self._patterns:
            spans = [match.span() for match in own.finditer(text)]
            masked.requested += spans
            masked.cover(spans, "copy")

    def cover_unspellable(self, masked: Masked) -> None:
        if lost := list(self.spelling.lost_words(masked.mask)):
            masked.cover(lost, "symbol")
            runs = [match.span() for match in pattern("symbols").finditer(masked.mask)]
            words = [run for run in runs if pattern("alphanumeric").search(masked.text, *run)]
            masked.cover(words, "copy")
            texts = (masked.text[start:end] for start, end in words)
            masked.has_copied_word = any(map(pattern("ordinaryWord").search, texts))

    def release_own_tokens(self, masked: Masked) -> None:
        """A span that lies within added tokens, such as `<sep>`, is the model's to read."""
        text, tokens = masked.text, Masked(masked.text, masked.text)
        tokens.cover((each[:2] for each in self._added_tokens.find(text, self._trusted)), "copy")
        spans = (match.span() for match in pattern("span").finditer(masked.mask))
        own = [span for span in spans if not pattern("unmasked").search(tokens.mask, *span)]
        masked.mask = edited(masked.mask, ((start, end, text[start:end]) for start, end in own))


def unprotected(text: str) -> Masked:
    masked = Masked(text, text)
    masked.cover_matches("reserved", "copy")
    return masked


def mask_spans(
    text: str,
    protector: Protector | None,
    glossary: Glossary | None,
    objects: Sequence[int],
    paragraphs: Callable[[str], Iterable[Span]],
) -> Masked:
    """The character at each position in `objects` stands for an element of markup.

    A term wins over a word that is protected for its spelling, and loses to any other span. It
    lies within one of the `paragraphs` of the mask.
    """
    masked = unprotected(text)
    masked.cover(((at, at + 1) for at in objects), "symbol")
    if protector:
        protector.apply_rules(masked)
        _drop_invisible(masked)
    if glossary:
        masked.add_terms(glossary, paragraphs(masked.mask))
    if protector:
        protector.cover_unspellable(masked)
        protector.release_own_tokens(masked)
    if pattern("reserved").search(masked.mask):
        masked.has_copied_word |= bool(pattern("touchedWord").search(masked.mask))
        masked.cover_matches("touchedCopy", "copy")
        masked.cover_matches("touchedSymbol", "symbol")
    return masked


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The edits are in order, and do not overlap."""
    parts, at = [], 0
    for start, end, replacement in edits:
        parts += [text[at:start], replacement]
        at = end
    return "".join(parts) + text[at:]


def pairs(edges: Sequence[int]) -> Iterator[Span]:
    return zip(edges[::2], edges[1::2], strict=True)


class _Rule(NamedTuple):
    name: str
    mask: str
    pattern: Pattern
    prose: str | None

    def found(self, match: regex.Match[str], text: str) -> Found:
        """If the pattern has groups, they are the spans, and what lies between them is text."""
        groups = [span for span in map(match.span, range(1, match.re.groups + 1)) if span[0] >= 0]
        whole = text[match.start() : match.end()]
        holds_prose = bool(self.prose and pattern(self.prose).search(whole))
        return Found(self.name, groups or [match.span()], holds_prose)


@cache
def _rules() -> list[_Rule]:
    return [
        _Rule(rule["name"], rule["mask"], compiled(rule["pattern"]), rule.get("prose"))
        for rule in RULES["spans"]
    ]


def _drop_invisible(masked: Masked) -> None:
    """A text without words stays as it is."""
    edits = [(*match.span(), "") for match in pattern("invisible").finditer(masked.mask)]
    if edits and pattern("letter").search(masked.mask):
        masked.text = edited(masked.text, edits)
        masked.mask = edited(masked.mask, edits)
        masked.dropped = [start for start, _, _ in edits]


def _compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except (re.error, RecursionError, OverflowError) as error:
        raise SeqportError(
            f"protect: {source!r:.60} is not a regular expression ({error})"
        ) from None
