"""Finding terms in a text, however its apostrophes, hyphens and accents are typed."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from seqport.text.words import IN_WORD

MOST_CHARACTERS = 200  # in a term

# Each character becomes one other, so that positions stay as they are.
_PLAIN = str.maketrans(dict.fromkeys("’‘ʼ′´`＇", "'") | dict.fromkeys("‐‑‒–−﹣－", "-"))
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"  # a soft hyphen, and spaces without width
_VISIBLE_ONLY = str.maketrans("", "", _INVISIBLE)
_WORD = regex.compile(
    rf"""(?V1x)
      {IN_WORD}+ (?: [{_INVISIBLE}]+ {IN_WORD}+ )*
    | [^\s{_INVISIBLE}] \p{{M}}*    # a mark of punctuation, or a character of an unspaced script
    """
)
_SPACES = rf"[\p{{Zs}}{_INVISIBLE}]*+"
_WITHIN_A_TERM = regex.compile(rf"{_SPACES}(?:\r\n|\r|\n)?{_SPACES}")  # no tab or blank line
_LONGEST_WORD = 4 * MOST_CHARACTERS  # decomposed; normalizing can take quadratic time


class _Word(NamedTuple):
    start: int
    end: int
    typed: str
    lowered: str
    gap: str  # the white space before it


class Terms:
    """A term matches whole words. One without capitals matches in any case."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._targets: dict[str, str] = {}
        self._beginnings: set[str] = set()  # each term's first word, first two and so on
        for source, target in entries:
            typed = lowered = ""
            for word in _words(source):
                typed, lowered = _extended(typed, lowered, word)
                self._beginnings.add(lowered)
            self._targets[typed] = unicodedata.normalize("NFC", " ".join(target.split()))

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(sorted(self._targets.items())).encode()).hexdigest()

    def find(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        words, at = list(_words(text[start:end])), 0
        while at < len(words):
            last, target = self._longest(words, at)
            if target:
                yield start + words[at].start, start + words[last].end, target
            at = last + 1

    def _longest(self, words: list[_Word], first: int) -> tuple[int, str | None]:
        """Return the last word and the translation of the longest term that begins at `first`."""
        last, target = first, None
        typed = lowered = ""
        for index in range(first, len(words)):
            word = words[index]
            if (
                index > first
                and word.gap not in ("", " ")
                and not _WITHIN_A_TERM.fullmatch(word.gap)
            ):
                break
            typed, lowered = _extended(typed, lowered, word)
            if lowered not in self._beginnings:
                break
            if found := self._targets.get(typed) or self._targets.get(lowered):
                last, target = index, found
        return last, target


def _words(text: str) -> Iterator[_Word]:
    is_ascii, at = text.isascii(), 0
    for match in _WORD.finditer(text.translate(_PLAIN)):
        word, (start, end) = match[0], match.span()
        if not is_ascii and len(word) <= _LONGEST_WORD:
            word = unicodedata.normalize("NFC", word.translate(_VISIBLE_ONLY))
        yield _Word(start, end, word, word.lower(), text[at:start])
        at = end


def _extended(typed: str, lowered: str, word: _Word) -> tuple[str, str]:
    """Add a word to both keys. A dash after a space is not the hyphen of "well-known"."""
    if not typed:
        return word.typed, word.lowered
    separator = "  " if word.typed == "-" and word.gap else " "
    return typed + separator + word.typed, lowered + separator + word.lowered
