"""Splitting a paragraph into sentences that fit the model."""

import re
from collections.abc import Iterator

from seqport.text.codec import Codec, Source

_QUOTES = re.compile('["“”„«»「」『』]')


def split_sentences(paragraph: str, language: str) -> Iterator[str]:
    """Split inside quotations too: sentencex keeps them whole, and a model would drop most."""
    import sentencex

    for whole in sentencex.segment(language, paragraph):
        bare, start, end = _QUOTES.sub(" ", whole), 0, 0
        inner = sentencex.segment(language, bare)[:-1] if bare != whole else []
        for part in filter(None, map(str.strip, inner)):
            end = bare.find(part, end) + len(part)
            if end > start and not _QUOTES.match(whole, end):
                yield whole[start:end].strip()
                start = end
        if whole[start:].strip():
            yield whole[start:].strip()


def encode_within_limit(codec: Codec, tag: str, text: str, line: int) -> Iterator[Source]:
    """Halve a sentence until it fits: after a comma near its middle, or else at a space."""
    source = codec.encode(tag + text, line, truncate=len(text) > 1)
    if not source.truncated:
        yield source
        return
    middle, reach = len(text) // 2, len(text) // 4
    for boundary in r"[,;:]\s|[，；：、]", r"\s", r"":
        cuts = [
            m.end() for m in re.compile(boundary).finditer(text, middle - reach, middle + reach)
        ]
        if cuts:
            cut = min(cuts, key=lambda place: abs(place - middle))
            break
    for half in text[:cut].strip(), text[cut:].strip():
        yield from encode_within_limit(codec, tag, half, line)
