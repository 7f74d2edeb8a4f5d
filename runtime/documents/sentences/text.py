"""From a run of text to its pieces: mask the spans, split, and translate each sentence."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from seqport.runtime.documents.pieces import Piece
from seqport.runtime.documents.sentences.passage import Passage, Reading
from seqport.runtime.documents.sentences.retries import translate_with_retries
from seqport.runtime.documents.sentences.sentence import Attempt, translate_parts
from seqport.runtime.documents.spans import icu
from seqport.runtime.documents.spans.masking import Edit, Masked, edited, mask_spans
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan, together
from seqport.runtime.results import Span
from seqport.text import splitting


def translate_text(
    reading: Reading,
    text: str,
    needs_links: Callable[[Span], bool] = lambda _: False,
    objects: Sequence[int] = (),
    stream: Stream | None = None,
) -> Plan[list[Piece]]:
    """The pieces cover `text`. The character at each position in `objects` is copied as a word."""
    processor = reading.processor
    find_paragraphs = partial(splitting.paragraphs, is_html=reading.is_html)
    masked = mask_spans(text, processor.protector, processor.glossary, objects, find_paragraphs)
    warnings = ["copied_word"] if masked.has_copied_word else []
    arguments, has_prose = icu.arguments(masked)
    if has_prose:
        warnings.append("not_translated")
    spans = find_paragraphs(masked.mask) if processor.splits else [(0, len(masked.mask))]
    paragraphs = [span for span in spans if splitting.trimmed(masked.mask, span)]
    is_first = bool(paragraphs) and not reading.has_begun
    reading.has_begun |= is_first
    parts = [
        sentence for paragraph in paragraphs for sentence in _sentences(reading, masked, paragraph)
    ]
    if is_first and processor.options.target_prefix:  # which may run past the first sentence
        rest = [part for part in parts if part[0] >= paragraphs[0][1]]
        if len(parts) - len(rest) > 1:
            warnings.append("not_split")
        parts = [paragraphs[0], *rest]
    branches = yield from together(_translate_argument(reading, each) for each in arguments)
    unseen = [
        Piece((0, 0), "", p.result, warnings=p.warnings, retries=p.retries)
        for _, ps in branches
        for p in ps
    ]
    if stream:
        stream.settle(unseen)
    translations = [edit for edit, _ in branches]
    passage = Passage(
        reading, masked, translations, lambda s: needs_links(masked.to_given(s)), stream
    )
    pieces = yield from translate_parts(
        passage, (0, len(masked.text)), parts, Attempt(is_first), translate_with_retries
    )
    if masked.dropped:
        for piece in (each for best in pieces for each in (best, *best.alternatives)):
            _move(piece, masked.to_given)
    for piece in pieces[:1]:
        piece.warnings += warnings
    return [*unseen, *pieces]


def _sentences(reading: Reading, masked: Masked, paragraph: Span) -> Iterator[Span]:
    if reading.processor.splits:
        return splitting.sentences(masked.mask, paragraph, reading.processor.languages[0] or "en")
    return iter([paragraph])


def _translate_argument(reading: Reading, argument: icu.Argument) -> Plan[tuple[Edit, list[Piece]]]:
    """Each branch is a text of its own. One whose translation would break the syntax is copied."""
    reading = dataclasses.replace(reading, has_begun=True)
    texts = [argument.text[start:end] for start, end in argument.branches]
    translated = yield from together(
        translate_text(reading, text, objects=icu.counts(text)) for text in texts
    )
    edits = []
    for span, text, pieces in zip(argument.branches, texts, translated, strict=True):
        output = icu.escaped(text, "".join(piece.text for piece in pieces))
        if output is not None:
            edits.append((*span, output))
        else:
            pieces[0].warnings.append("not_translated")
    every = [piece for pieces in translated for piece in pieces]
    return (*argument.span, edited(argument.text, edits)), every


def _move(piece: Piece, in_source: Callable[[Span], Span]) -> None:
    """Count the invisible characters that were dropped from the source."""
    piece.source = in_source(piece.source)
    piece.copies = [(in_source(origin), place) for origin, place in piece.copies]
    if piece.links:
        words = np.array(list(map(in_source, piece.links.sources.tolist())))
        piece.links = piece.links._replace(sources=words)
