"""Each line's warnings: a bundle's own, or those that the checks find in finished outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from seqport.eval.quality.corpus import Corpus
from seqport.eval.reports.report import WarningCounts
from seqport.options import SearchOptions
from seqport.runtime import ALL_WARNINGS, Result
from seqport.text.checks import CHECKS, Checker, Output
from seqport.text.codec import Codec
from seqport.text.tokenizers import UNKNOWN

_FOR_ANY_TASK = ("repetition",)  # a summary is meant to be short, to copy, and to omit numbers


class LineWarnings(NamedTuple):
    by_line: list[tuple[str, ...]]
    checks: tuple[str, ...]  # those of `CHECKS` that were applied

    def counted(self, corpus: Corpus) -> WarningCounts:
        lines: dict[str, list[int]] = {code: [] for code in (*self.checks, "empty_output")}
        for number, codes in zip(corpus.numbers, self.by_line, strict=True):
            for code in codes:
                lines.setdefault(code, []).append(number)
        counts = {code: len(numbers) for code, numbers in lines.items()}
        return WarningCounts(sum(map(bool, self.by_line)), counts, lines)


@dataclass(frozen=True)
class Inspector:
    """The checks that suit a task. Without a bundle's `codec`, they have their wide defaults."""

    checks: tuple[str, ...]
    languages: tuple[str | None, str | None] = (None, None)
    codec: Codec | None = None

    @classmethod
    def for_task(cls, translates: bool, languages: tuple[str | None, str | None]) -> Self:
        return cls(CHECKS if translates else _FOR_ANY_TASK, languages)

    @classmethod
    def for_bundle(cls, codec: Codec, languages: tuple[str | None, str | None]) -> Self:
        return cls(cls.for_task(codec.manifest.translates, languages).checks, languages, codec)

    @property
    def translates(self) -> bool:
        return self.checks == CHECKS

    @property
    def is_measured(self) -> bool:
        return self.codec is not None and self.codec.manifest.usual is not None

    def of_checked(self, sources: Sequence[str], results: Sequence[Result]) -> LineWarnings:
        """Take the warnings of results that the runtime has checked."""
        pairs = zip(sources, results, strict=True)
        return LineWarnings([self._kept(s, r.text, r.all_warnings) for s, r in pairs], self.checks)

    def of_unchecked(
        self, sources: Sequence[str], results: Sequence[Result], options: SearchOptions
    ) -> LineWarnings:
        """Check whole lines with their scores, and keep the other warnings that they have."""
        by_line = []
        for source, result in zip(sources, results, strict=True):
            output = Output.of_search(
                result.text, result.token_ids, result.score, result.truncated, options
            )
            found = self._check(source, output)
            by_line.append(self._kept(source, result.text, [*result.all_warnings, *found]))
        return LineWarnings(by_line, self.checks)

    def of_texts(self, sources: Sequence[str], texts: Sequence[str]) -> LineWarnings:
        """Check whole lines by their text alone, which any engine's outputs allow."""
        by_line = []
        for source, text in zip(sources, texts, strict=True):
            found = self._check(source, Output(text))
            if UNKNOWN in text and UNKNOWN not in source:
                found.append("unknown_character")
            by_line.append(self._kept(source, text, found))
        return LineWarnings(by_line, tuple(code for code in self.checks if code != "low_score"))

    def _check(self, source: str, output: Output) -> list[str]:
        if not (self.checks and source and output.text.strip()):
            return []
        if not self.translates:  # the phrases that an article repeats do not excuse a loop
            return Checker().check("", output).warnings
        if self.codec is None:
            return Checker(languages=self.languages).check(source, output).warnings
        tag, text = self.codec.split_tag(source)
        target = self.codec.language_of(tag) if tag else self.languages[1]
        return self.codec.checker((self.languages[0], target)).check(text, output).warnings

    def _kept(self, source: str, text: str, codes: Sequence[str]) -> tuple[str, ...]:
        found = {code for code in codes if code in self.checks or code not in CHECKS}
        if source and not text.strip():
            found.add("empty_output")
        return tuple(code for code in ALL_WARNINGS if code in found)
