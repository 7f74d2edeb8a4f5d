"""Dividing a translation among the cues, and the lines, that its source had."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import regex

_SENTENCE_END = re.compile(r"""(?:[.!?…।؟]["'”’»]*|[\])])(?=\s|\Z)|[。！？][”’」』]*""")
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St|vs|[A-Z])\.\Z")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}，。！？、]"
_TAG_OR_GAP = regex.compile(
    rf"""
      (?P<tag> </?[A-Za-z0-9][^<>]*> | \{{\\[^{{}}]*\}} )
    | \s++ (?! [!?:;»] )                               # French puts a space before these
    | (?<= {_UNSPACED} ) (?= \p{{L}} )
    """,
    regex.VERBOSE,
)
_PULL_OF_PUNCTUATION = 4  # characters: a gap after a comma wins over one that is this much nearer


def sentence_ends(text: str) -> list[int]:
    ends = (found.end() for found in _SENTENCE_END.finditer(text))
    return [end for end in ends if not _ABBREVIATION.search(text[max(end - 6, 0) : end])]


def lay_out(translation: str, texts: Sequence[str], between: Sequence[str]) -> str:
    """`texts` are the sources of some cues, and `between` is what the file has between them."""
    flat = [text.replace("\n", " ") for text in texts]
    parts = list(texts)
    if translation.split() != " ".join(flat).split():
        shares = _divided(
            " ".join(translation.replace("-->", "->").split()), flat, keeps_pairs=True
        )
        # A cue must have text, so one that is left without any goes on showing the last.
        for index in range(1, len(shares)):
            shares[index] = shares[index] or shares[index - 1]
        parts = [wrapped(share, text) for share, text in zip(shares, texts, strict=True)]
    return "".join(itertools.chain(*zip(parts, [*between, ""], strict=True)))


def wrapped(text: str, source: str) -> str:
    """Break `text` into the lines that `source` has. An empty one gives the source."""
    lines = _divided(text, [line for line in source.split("\n") if line.strip()], keeps_pairs=False)
    return "\n".join(filter(None, lines)) or source


def _divided(text: str, sources: Sequence[str], keeps_pairs: bool) -> list[str]:
    """Cut `text` at the gaps that lie nearest to where its source was cut."""
    gaps = list(_gaps(text, keeps_pairs))
    parts, at, first = [], 0, 0
    for index, wanted in enumerate(_places(text, sources)):
        cuts_left = len(sources) - 2 - index
        choices = range(first, min(max(len(gaps) - cuts_left, first + 1), len(gaps)))
        if not choices:
            break
        best = _nearest(text, gaps, choices, wanted)
        parts.append(text[at : gaps[best][0]])
        at, first = gaps[best][1], best + 1
    parts.append(text[at:])
    return parts + [""] * (len(sources) - len(parts))


def _nearest(text: str, gaps: list[tuple[int, int]], choices: range, wanted: float) -> int:
    def distance(index: int) -> float:
        start = gaps[index][0]
        pull = _PULL_OF_PUNCTUATION if text[start - 1] in ",.;:!?，。！？、" else 0
        return abs(start - wanted) - pull

    after = bisect.bisect(gaps, (wanted,), choices.start, choices.stop)
    return min(range(max(after - 3, choices.start), min(after + 3, choices.stop)), key=distance)


def _places(text: str, sources: Sequence[str]) -> list[float]:
    """Map the cuts of the source in proportion, sentence by sentence if both have as many."""
    source = " ".join(sources)
    cuts = [end - 1 for end in itertools.accumulate(len(each) + 1 for each in sources[:-1])]
    old, new = ([end for end in sentence_ends(t) if end < len(t)] for t in (source, text))
    if len(old) != len(new):
        old = new = []
    return list(np.interp(cuts, [0, *old, len(source)], [0, *new, len(text)]))


def _gaps(text: str, keeps_pairs: bool) -> Iterator[tuple[int, int]]:
    """With `keeps_pairs`, there is none between a tag and its end tag."""
    closed, depth = set(re.findall(r"</([A-Za-z]+)", text)), 0
    for found in _TAG_OR_GAP.finditer(text):
        if not found["tag"]:
            if depth <= 0:
                yield found.span()
        elif keeps_pairs and (name := re.match(r"<(/?)([A-Za-z]+)", found["tag"])):
            depth += (-1 if name[1] else 1) if name[2] in closed else 0
