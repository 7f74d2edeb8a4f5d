"""Signs of trouble that give a warning, and fail the gate only if it is strict."""

from collections.abc import Iterator, Sequence

from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import LineWarnings
from seqport.eval.quality.metrics import Quality
from seqport.eval.quality.significance import binomial_tail
from seqport.runtime import Result
from seqport.text.checks import CHECKS

_FEWEST_LINES = 100
# The checks flag a few lines of any engine's output, and of professional translations too.
# These are the shares of lines that are let pass, with the codes that count towards each.
_ALLOWANCES = {
    "repeating outputs": (0.005, {"repetition"}),
    "outputs that fail a check": (0.05, set(CHECKS)),
}
_CHANCE = 0.05


def in_the_set(corpus: Corpus, quality: Quality | None) -> Iterator[str]:
    """A set without references has no `quality`."""
    lines = len(corpus.sources)
    if quality and (quality.statistics["bleu"][:, 1] >= 4).sum() < min(10, lines):
        yield "the set is too small for BLEU, which needs references of four words or more"
    elif lines < _FEWEST_LINES:
        yield f"{lines} lines are too few to tell a small drop from noise"
    yield from _counted(corpus, "blank sources beside a reference", [not s for s in corpus.sources])
    unreferenced = [not any(row) for row in zip(*corpus.references, strict=True)]
    yield from _counted(corpus, "sources with no reference", unreferenced)


def in_the_outputs(corpus: Corpus, results: Sequence[Result], found: LineWarnings) -> Iterator[str]:
    for symptom, lines in (
        ("empty outputs", ["empty_output" in codes for codes in found.by_line]),
        ("truncated sources", [result.source_truncated for result in results]),
        ("truncated outputs", [r.truncated and not r.source_truncated for r in results]),
    ):
        yield from _counted(corpus, symptom, lines)
    for symptom, (share, counted) in _ALLOWANCES.items():
        lines = [not counted.isdisjoint(codes) for codes in found.by_line]
        if binomial_tail(sum(lines), len(lines), share) <= _CHANCE:
            yield from _counted(corpus, f"{symptom}, on over {100 * share:g}% of lines", lines)


def _counted(corpus: Corpus, symptom: str, found: list[bool]) -> Iterator[str]:
    if any(found):
        yield f"{symptom}: {sum(found):,}, first on line {corpus.numbers[found.index(True)]}"
