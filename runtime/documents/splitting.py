"""Where a text's sentences lie. What is left between them is its layout."""

import itertools
import re
from collections.abc import Iterator

import regex

from seqport.runtime.results import Span
from seqport.text.words import UNSPACED

_LINE = re.compile(r"\S(?:[^\t\n\r\v\f\x85\u2028\u2029]*\S)?")  # a tab divides columns
_ONE_BREAK = re.compile(r" *(?:\r\n|\r|\n) *")
_MARKER = re.compile(r"(?:(?:[-*+•‣◦·–>]|#{1,6}|\d{1,3}[.)]|\(?[a-z]\)|\[[ x]\]) +){1,4}(?=\S)")
_ENDS_A_SENTENCE = re.compile(r"[.!?…。！？][\"'”’»)\]」』]*$")
_ENDS_UNSPACED = regex.compile(rf"[{UNSPACED}，、]")
_QUOTES = re.compile('["“”„«»「」『』]')
_CLOSING = re.compile(r'[”」』]+|["“»«*_]+(?= |$)| »')
# A footnote's mark or a bullet lies between sentences, and belongs to neither.
_DIVIDER = regex.compile(r"(?<=[.!?])(?:\[\d{1,3}\])++(?!\s*+\p{Ll})|(?<= )•(?= )")
# sentencex reads on past a bracketed sentence, and past "!!!".
_OVERLOOKED = regex.compile(r"(?:(?<=\p{Ll}{3})[.!?][)\]]|[!?]{2})(?= +\p{Lu})")
_STOP = re.compile(r"[^\w\s,'’\"“”()-][\s\S]")  # without this, a text is one sentence
_WRAPPED = 45  # columns; a shorter line was seldom broken for its length
_WINDOW = 1000  # characters; sentencex takes quadratic time over unclosed brackets


def paragraphs(text: str) -> Iterator[Span]:
    """Yield lines without their list markers, and join those that were hard-wrapped."""
    chain: list[Span] = []
    for line in _LINE.finditer(text):
        marker = _MARKER.match(text, *line.span())
        if chain and (marker or not _may_continue(text, chain[-1], line.start())):
            yield from _joined(text, chain)
            chain = []
        chain.append((marker.end() if marker else line.start(), line.end()))
    yield from _joined(text, chain)


def sentences(text: str, span: Span, language: str) -> Iterator[Span]:
    dividers = (edge for found in _DIVIDER.finditer(text, *span) for edge in found.span())
    edges = [span[0], *dividers, span[1]]
    for stretch in zip(edges[::2], edges[1::2], strict=True):
        yield from _sentences_between_dividers(text, stretch, language)


def _sentences_between_dividers(text: str, span: Span, language: str) -> Iterator[Span]:
    start, (at, end) = span[0], span
    while at < end:
        window = re.sub(r"\s", " ", text[at : min(at + _WINDOW, end)])
        ends = list(_sentence_ends(window, language))[:-1] if _STOP.search(window) else []
        for each in sorted({*ends, *(found.end() for found in _OVERLOOKED.finditer(window))}):
            yield from stripped(text, start, at + each)
            start = at + each
        # What follows the last boundary is read again, with the text after it.
        at = end if at + _WINDOW >= end else max(start, at + _WINDOW // 2)
    yield from stripped(text, start, end)


def halves(text: str, span: Span) -> list[Span]:
    """Cut after a comma near the middle, or else at a space."""
    (start, end), reach = span, (span[1] - span[0]) // 4
    middle = cut = (start + end) // 2
    for boundary in r"[,;:]\s|[，；：、]", r"\s":
        found = re.compile(boundary).finditer(text, middle - reach, middle + reach)
        if cuts := [match.end() for match in found]:
            cut = min(cuts, key=lambda place: abs(place - middle))
            break
    return [*stripped(text, start, cut), *stripped(text, cut, end)]


def stripped(text: str, start: int, end: int) -> list[Span]:
    """Return the span without the white space around it, or nothing if it is blank."""
    part = text[start:end]
    start, end = start + len(part) - len(part.lstrip()), start + len(part.rstrip())
    return [(start, end)] if start < end else []


def _may_continue(text: str, line: Span, following: int) -> bool:
    start, end = line
    if not _ONE_BREAK.fullmatch(text, end, following) or "|" in (text[start], text[following]):
        return False
    last, is_lower = text[max(start, end - 8) : end], text[following].islower()
    if _ENDS_A_SENTENCE.search(last) or last[-1] in ":：":
        return is_lower and _is_long(text, line) and last[-1] == "."  # as after "e.g."
    is_heading = text[max(0, start - 2) : start] == "# "
    is_phrase = " " in text[start:end] and is_lower
    return not is_heading and (is_phrase or _is_long(text, line))


def _is_long(text: str, line: Span) -> bool:
    return (line[1] - line[0]) * (2 if _ENDS_UNSPACED.match(text[line[1] - 1]) else 1) >= _WRAPPED


def _joined(text: str, chain: list[Span]) -> list[Span]:
    """Lines that never come to a full stop are a list, unless they are long and run on."""
    if len(chain) < 2:
        return chain
    start, end = chain[0][0], chain[-1][1]
    runs_on = all(_is_long(text, a) and text[b[0]].islower() for a, b in itertools.pairwise(chain))
    is_whole = _ENDS_A_SENTENCE.search(text[max(start, end - 8) : end]) or text[end - 1] in ":："
    return [(start, end)] if is_whole or runs_on else chain


def _sentence_ends(window: str, language: str) -> Iterator[int]:
    """Quotes are hidden from sentencex, which keeps a quotation whole. A model would drop most."""
    import sentencex

    bare, end = _QUOTES.sub(" ", window), 0
    for part in filter(None, map(str.strip, sentencex.segment(language, bare))):
        if (start := bare.find(part, end)) >= 0:
            closing = _CLOSING.match(window, end := start + len(part))
            if not closing:
                yield end
            elif not window[closing.end() :].lstrip()[:1].islower():  # as in "Why?" he asked.
                yield closing.end()
