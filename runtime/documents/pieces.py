"""A stretch of a source with its translation, and what links the words of the two."""

import bisect
import difflib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from seqport.arrays import Floats, Ids, Ints
from seqport.runtime.results import Result, Span


class Links(NamedTuple):
    """Each row of `weights` says how much a target word comes from each source word."""

    sources: Ints  # [source words, 2], in the whole source
    targets: Ints  # [target words, 2], in the piece's text
    weights: Floats

    def pairs(self) -> Iterator[tuple[Span, Span]]:
        for target, best in zip(self.targets.tolist(), self.weights.argmax(1), strict=True):
            yield tuple(self.sources[best].tolist()), tuple(target)

    def project(self, start: int, end: int) -> Span:
        """Return the run of whole words that best stands for a span of the source."""
        inside = (self.sources[:, 0] < end) & (self.sources[:, 1] > start)
        shares = self.weights[:, inside].sum(1)
        gains = np.concatenate([[0], np.cumsum(shares - min(0.5, 0.6 * shares.max()))])
        last = int((gains[1:] - np.minimum.accumulate(gains[:-1])).argmax())
        first = last - int(gains[: last + 1][::-1].argmin())
        return int(self.targets[first, 0]), int(self.targets[last, 1])


@dataclass
class Piece:
    """Without a `result`, it was not translated, and `text` is the source's own or a term."""

    source: Span
    text: str
    result: Result | None = None  # the model's own
    links: Links | None = None
    copies: list[tuple[Span, Span]] = field(default_factory=list)  # its protected spans' places
    warnings: list[str] = field(default_factory=list)
    changed_numbers: list[str] = field(default_factory=list)
    retries: int = 0  # of the sentence that it begins, after a check failed
    alternatives: list["Piece"] = field(default_factory=list)  # the rest of an n-best list

    def nth_best(self, n: int) -> "Piece":
        """Count from 0. A piece with fewer outputs gives its best."""
        if not 0 < n <= len(self.alternatives):
            return self
        return replace(self.alternatives[n - 1], warnings=self.warnings)


class Translation(NamedTuple):
    """One output for a whole text."""

    text: str
    pieces: list[Piece]
    alignment: list[tuple[Span, Span]]  # if it was asked for

    @classmethod
    def of(cls, pieces: list[Piece], aligns: bool) -> "Translation":
        alignment, at = [], 0
        for piece in pieces if aligns else ():
            whole = [(piece.source, (0, len(piece.text)))] if piece.text.strip() else []
            for source, (first, last) in piece.links.pairs() if piece.links else whole:
                alignment.append((source, (at + first, at + last)))
            at += len(piece.text)
        return cls("".join(piece.text for piece in pieces), pieces, alignment)


class Rewriting:
    """A text with some spans replaced, which can map positions to the original and from it."""

    def __init__(self, text: str, span: Span, edits: Sequence[tuple[int, int, str]]) -> None:
        parts, (at, end), length = list[str](), span, 0
        self.old_spans, self.new_spans = list[Span](), list[Span]()
        for start, stop, replacement in (at, at, ""), *edits:
            parts += text[at:start], replacement
            length += start - at
            self.old_spans.append((start, stop))
            self.new_spans.append((length, length := length + len(replacement)))
            at = stop
        self.text = "".join(parts) + text[at:end]

    def to_old(self, span: Span) -> Span:
        return _mapped(span, self.new_spans, self.old_spans)

    def to_new(self, span: Span) -> Span:
        return _mapped(span, self.old_spans, self.new_spans)


def token_spans(ids: Ids, decode: Callable[[Ids], str], text: str) -> list[Span]:
    """Find each token in the text that it was encoded from, or that it decodes to."""
    ends = [len(decode(ids[: n + 1])) for n in range(len(ids))]
    spans = list(zip([0, *ends], ends, strict=False))
    if (read := decode(ids)) == text:
        return spans
    changes = difflib.SequenceMatcher(None, read, text, autojunk=len(text) > 1000).get_opcodes()
    edits = [(i, j, text[k:m]) for kind, i, j, k, m in changes if kind != "equal"]
    return list(map(Rewriting(read, (0, len(read)), edits).to_new, spans))


def _mapped(span: Span, own: list[Span], other: list[Span]) -> Span:
    """A span that reaches into a replacement takes in all of it."""
    start, end = span
    first = bisect.bisect_right(own, start, key=lambda each: each[0]) - 1
    last = max(bisect.bisect_left(own, end, key=lambda each: each[0]) - 1, 0)
    return (
        other[first][0] if start < own[first][1] else start - own[first][1] + other[first][1],
        other[last][1] + max(end - own[last][1], 0),
    )
