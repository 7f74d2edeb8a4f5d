"""A run of text with its spans masked, and what its sentences share."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from seqport.runtime.documents.pieces import Piece, Rewriting
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.spans.masking import Edit, Masked
from seqport.runtime.documents.spans.stand_ins import Protected
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.results import Span
from seqport.text.checks import Checker
from seqport.text.rules import pattern


@dataclass
class Reading:
    """What every passage of one segment is read with."""

    processor: Processor
    line: int
    opening: str  # a language tag, or tokens such as `<formal>`, to go before each sentence
    on_sentence: Callable[[], object]  # it may raise, to set a limit
    is_html: bool = False  # then a line break is only white space
    has_begun: bool = False  # whether a sentence has taken the target prefix
    passages: Iterator[int] = field(default_factory=itertools.count)

    @cached_property
    def languages(self) -> tuple[str | None, str | None]:
        codec, (source, target) = self.processor.codec, self.processor.languages
        tag = codec.split_tag(self.opening)[0]
        return source, codec.language_of(tag) if tag else target

    @cached_property
    def checker(self) -> Checker | None:
        return self.processor.codec.checker(self.languages) if self.processor.checks else None

    @property
    def space(self) -> str:
        """What the target language puts between two sentences."""
        return "" if pattern("unspacedLanguage").search((self.languages[1] or "").lower()) else " "


class Passage:
    """`translations` replace some masked spans in the output, as the glossary's terms do."""

    def __init__(
        self,
        reading: Reading,
        masked: Masked,
        translations: Sequence[Edit],
        needs_links: Callable[[Span], bool],
        stream: Stream | None,
    ) -> None:
        self.reading, self.needs_links, self.stream = reading, needs_links, stream
        self.text, self.mask = masked.text, masked.mask
        self.number = next(reading.passages)
        self._terms = masked.terms
        self._output = Rewriting(
            self.text, (0, len(self.text)), sorted([*translations, *self._terms])
        )

    def spans_in(self, sentence: Span, mask: str) -> list[Protected]:
        """`mask` is the sentence's own."""
        start = sentence[0]
        spans = [
            Protected(*match.span(), self._written(start + match.start(), start + match.end()))
            for match in pattern("span").finditer(mask)
        ]
        terms = (
            Protected(a - start, b - start, term, True) for a, b, term in self._terms_in(sentence)
        )
        return sorted([*spans, *terms])

    def gap(self, span: Span, is_inner: bool) -> list[Piece]:
        """Copy what lies before a sentence or after it. An inner gap has one on each side."""
        if is_inner and pattern("innerGap").search(self.mask[slice(*span)]):
            return [Piece(span, self.reading.space)]
        edges = [span[0], *(edge for term in self._terms_in(span) for edge in term[:2]), span[1]]
        return [Piece((a, b), self._written(a, b)) for a, b in itertools.pairwise(edges) if a < b]

    def _terms_in(self, span: Span) -> list[Edit]:
        first, last = (bisect.bisect_left(self._terms, (edge,)) for edge in span)
        return self._terms[first:last]

    def _written(self, start: int, end: int) -> str:
        return self._output.text[slice(*self._output.to_new((start, end)))]
