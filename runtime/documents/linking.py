"""From attention between tokens to links between the words that the user sees."""

from collections.abc import Sequence

import numpy as np

from seqport.arrays import Bools, Floats, Ints
from seqport.runtime.documents.pieces import Links, Rewriting, token_spans
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.spans.stand_ins import Draft
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Result, Span
from seqport.runtime.search.alignment import Alignment
from seqport.text.codec import Source
from seqport.text.words import WORD


def link(
    processor: Processor,
    source: Source,
    result: Result,
    draft: Draft,
    restored: Rewriting,
    copies: Sequence[tuple[Span, Span]],
) -> Plan[Links | None]:
    """`draft` is what the model read, and `restored` makes the final text from what it wrote.

    `copies` pairs each protected span with its place in that text. They count as single words.
    """
    codec, ids, given = processor.codec, result.token_ids, draft.given
    if not ids:
        return None
    [attention] = yield [Alignment(source.ids, [codec.special.start, *ids[:-1]])]
    read = token_spans(
        source.ids,
        lambda some: codec.source.decode(some, True, True),
        codec.manifest.prefix + given.text,
    )
    skipped = len(codec.manifest.prefix)
    sources, from_tokens = _words(given.text, np.array(read) - skipped)
    output = draft.recased(result.text)
    written = token_spans(ids, lambda some: draft.recased(processor.decode(some)), output)
    targets, to_tokens = _words(output, np.array(written))
    sources = np.array([given.to_old(each) for each in sources.tolist()]).reshape(-1, 2)
    targets = np.array([restored.to_new(each) for each in targets.tolist()]).reshape(-1, 2)
    kept = targets[:, 0] < targets[:, 1]
    if not (len(sources) and kept.any()):
        return None
    targets, weights = targets[kept], to_tokens[kept] @ attention @ from_tokens.T + 1e-9
    # An article looks ahead to its noun, so a link counts as far as both of its words choose it.
    weights = weights / weights.sum(1, keepdims=True) * weights / weights.max(0)
    for origin, place in copies:
        rows, columns = _overlapping(targets, place), _overlapping(sources, origin)
        if columns.any():
            weights[:, columns] *= 1e-6
            weights[rows] = columns / columns.sum()
    return Links(sources, targets, weights)


def _words(text: str, tokens: Ints) -> tuple[Ints, Floats]:
    """Return the words' spans, and [words, tokens] saying which tokens each is made of."""
    words = np.array([match.span() for match in WORD.finditer(text)], np.int64).reshape(-1, 2)
    # A token that is only the space before a word is that word's first.
    ends = tokens[:, 1] + [start < end > 0 and text[start:end].isspace() for start, end in tokens]
    shared = (words[:, :1] < ends) & (words[:, 1:] > tokens[:, 0]) & (tokens[:, 0] < ends)
    return words, shared.astype(np.float32)


def _overlapping(words: Ints, span: Span) -> Bools:
    return (words[:, 0] < span[1]) & (words[:, 1] > span[0])
