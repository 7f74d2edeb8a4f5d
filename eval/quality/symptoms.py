"""Signs of trouble that give a warning, and fail the gate only if it is strict."""

from collections.abc import Iterator, Sequence

from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Quality
from seqport.runtime import Result

_FEWEST_LINES = 100
_LOOP = 4  # an output repeats if most of its runs of this many ids have come before


def in_the_set(corpus: Corpus, quality: Quality) -> Iterator[str]:
    lines = len(corpus.sources)
    if (quality.statistics["bleu"][:, 1] >= 4).sum() < min(10, lines):
        yield "the set is too small for BLEU, which needs references of four words or more"
    elif lines < _FEWEST_LINES:
        yield f"{lines} lines are too few to tell a small drop from noise"
    yield from _counted(corpus, "blank sources beside a reference", [not s for s in corpus.sources])
    unreferenced = [not any(row) for row in zip(*corpus.references, strict=True)]
    yield from _counted(corpus, "sources with no reference", unreferenced)


def in_the_outputs(corpus: Corpus, results: Sequence[Result]) -> Iterator[str]:
    pairs = zip(corpus.sources, results, strict=True)
    for symptom, found in (
        ("empty outputs", [bool(source) and not result.text.strip() for source, result in pairs]),
        ("repeating outputs", [_repeats(result.token_ids) for result in results]),
        ("truncated sources", [result.source_truncated for result in results]),
        ("truncated outputs", [r.truncated and not r.source_truncated for r in results]),
    ):
        yield from _counted(corpus, symptom, found)


def _counted(corpus: Corpus, symptom: str, found: list[bool]) -> Iterator[str]:
    if any(found):
        yield f"{symptom}: {sum(found):,}, first on line {corpus.numbers[found.index(True)]}"


def _repeats(ids: Sequence[int]) -> bool:
    ngrams = [tuple(ids[i : i + _LOOP]) for i in range(len(ids) - _LOOP + 1)]
    return len(ngrams) >= 8 and len(set(ngrams)) < len(ngrams) / 2
