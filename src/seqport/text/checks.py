"""Signs that a translation is wrong, which need no reference and no second model."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

from seqport.arrays import Ids
from seqport.bundle.manifest import Usual
from seqport.options import SearchOptions
from seqport.text.numbers import changed_numbers
from seqport.text.rules import RULES, lower, pattern
from seqport.text.splitting import count_sentences

_LIMITS = RULES["checks"]
CHECKS = "low_score", "repetition", "length_mismatch", "number_changed", "not_translated"
UNMEASURED = Usual(**_LIMITS["unmeasured"])


class Output(NamedTuple):
    """`score` is the mean log-probability of its `tokens`, if they are known."""

    text: str
    score: float | None = None
    tokens: int = 1
    is_cut: bool = False  # by a limit on the source or the output

    @classmethod
    def of_search(
        cls, text: str, ids: Ids, score: float, is_cut: bool, options: SearchOptions
    ) -> Self:
        """Undo the length penalty in a search's score. A target prefix is not scored."""
        tokens = max(len(ids) - len(options.opening), 0) + 1
        return cls(text, score * tokens ** (options.length_penalty - 1), tokens, is_cut)


class Faults(NamedTuple):
    warnings: list[str]
    numbers: list[str]  # those of the source that were changed or lost


class Checker:
    """`is_common` tells whether the vocabulary has a word whole, which few names are."""

    def __init__(
        self,
        usual: Usual = UNMEASURED,
        languages: tuple[str | None, str | None] = (None, None),
        is_common: Callable[[str], bool] = lambda word: False,
    ) -> None:
        self._usual, self._languages, self._is_common = usual, languages, is_common

    def check(self, source: str, output: Output) -> Faults:
        source_words, words = (pattern("letters").findall(text) for text in (source, output.text))
        numbers = [] if output.is_cut else changed_numbers(source, output.text)
        signs = {
            "low_score": self._is_unsure(output),
            "repetition": _loops(source_words, words),
            "length_mismatch": self._has_wrong_length(source, output),
            "number_changed": bool(numbers),
            "not_translated": self._is_copy(source_words, words, output.score),
        }
        return Faults([code for code, applies in signs.items() if applies], numbers)

    def _is_unsure(self, output: Output) -> bool:
        """A short output gets more room, since one doubtful token weighs more in it."""
        limits = _LIMITS["score"]
        margin = limits["margin"] + limits["shortMargin"] / math.sqrt(output.tokens)
        return (
            output.score is not None
            and output.score < limits["factor"] * self._usual.score - margin
        )

    def _has_wrong_length(self, source: str, output: Output) -> bool:
        """As in Gale and Church's alignment, the variance of a length grows with it."""
        expected, found = self._usual.length_ratio * length_of(source), length_of(output.text)
        limits = _LIMITS["longer" if found > expected else "shorter"]
        room = limits["share"] * expected + limits["deviations"] * math.sqrt(expected)
        room += limits["characters"]
        if output.is_cut and found < expected:
            return False
        if abs(found - expected) > room * self._usual.length_spread:
            return True
        if found >= _LIMITS["fewerSentences"] * expected:
            return False
        before, after = map(count_sentences, (source, output.text), self._languages)
        return after < before

    def _is_copy(self, source_words: list[str], words: list[str], score: float | None) -> bool:
        """Names are meant to be copied, so only ordinary words count.

        A title is taken for a name if it has a rare word, or if the model was very sure.
        """
        ordinary = list(filter(pattern("inLowerCase").match, source_words))
        is_title = not ordinary
        opening = source_words if is_title else source_words[:1]
        ordinary = list(map(lower, [*ordinary, *filter(pattern("capitalized").match, opening)]))
        written, limits = set(map(lower, words)), _LIMITS["copied"]
        copied = [word for word in ordinary if word in written]
        share = len("".join(copied)) / max(len("".join(ordinary)), 1)
        if len(copied) < limits["words"] or share < limits["share"]:
            return False
        is_sure = score is not None and score > limits["nameScore"] * self._usual.score
        return not is_title or (not is_sure and all(map(self._is_common, ordinary)))


def length_of(text: str) -> int:
    """Count characters, and a Chinese, Japanese or Korean one as several."""
    return len(text) + _LIMITS["wideLetter"] * len(pattern("wideLetter").findall(text))


def _loops(source_words: list[str], words: list[str]) -> bool:
    limits = _LIMITS["repeats"]
    repeats = _count_repeats(words)
    if repeats < max(limits["least"], limits["share"] * len(words)):
        return False
    return repeats >= limits["least"] + limits["timesSource"] * _count_repeats(
        list(map(lower, source_words))
    )


def _count_repeats(words: list[str]) -> int:
    """Count the runs of a few words that have come before."""
    size = _LIMITS["repeats"]["words"]
    runs = [tuple(words[n : n + size]) for n in range(len(words) - size + 1)]
    return len(runs) - len(set(runs))
