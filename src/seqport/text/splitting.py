"""Where the sentences of a masked text lie. What is left between them is its layout."""

from collections.abc import Iterable, Iterator

from seqport.text.rules import RULES, abbreviations, lower, pattern

Span = tuple[int, int]


def paragraphs(mask: str, is_html: bool = False) -> Iterator[Span]:
    """Yield lines without their list markers, and join those that were hard-wrapped."""
    for match in pattern("htmlParagraph" if is_html else "paragraph").finditer(mask):
        yield match.span(match.lastindex or 0)


def sentences(mask: str, paragraph: Span, language: str) -> Iterator[Span]:
    offset, text, start = paragraph[0], mask[slice(*paragraph)], 0
    for stop in pattern("stop").finditer(text):
        word, divider = stop.groups()
        is_abbreviation = word and (
            lower(word[:-1]) in abbreviations(language)
            or pattern("initials").match(text, stop.start())
        )
        if is_abbreviation and not pattern("opener").match(text, stop.end()):
            continue
        if not pattern("goesOn").match(text, stop.start()):
            yield offset + start, offset + (stop.start() if divider else stop.end())
            start = stop.end()
    yield offset + start, paragraph[1]


def count_sentences(text: str, language: str | None) -> int:
    return sum(
        bool(trimmed(text, part)) for part in sentences(text, (0, len(text)), language or "en")
    )


def halves(mask: str, span: Span, divisions: Iterable[str] = RULES["divisions"]) -> list[Span]:
    """Cut at the middle one of a sentence's commas, or else of its spaces or characters."""
    for name in divisions:
        if cuts := [match.end() for match in pattern(name).finditer(mask[slice(*span)])]:
            cut = span[0] + cuts[len(cuts) // 2]
            return [(span[0], cut), (cut, span[1])]
    return []


def trimmed(mask: str, span: Span) -> Span | None:
    """Leave out the spaces and ornaments at its edges. Without a letter, it is no sentence."""
    text = mask[slice(*span)]
    match = pattern("letter").search(text) and pattern("trimmed").search(text)
    return (span[0] + match.start(), span[0] + match.end()) if match else None
