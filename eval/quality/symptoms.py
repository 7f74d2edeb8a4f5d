"""Signs of trouble in the outputs, which give a warning and do not fail the gate."""

from collections.abc import Iterator, Sequence

from seqport.eval.quality.metrics import Quality
from seqport.eval.quality.testsets import Corpus
from seqport.runtime import Result

_FEWEST_LINES = 100
_LOOP = 4  # an output repeats if most of its runs of this many ids have come before


def find_symptoms(corpus: Corpus, results: Sequence[Result], quality: Quality) -> Iterator[str]:
    if sum(row[1] >= 4 for row in quality.statistics["bleu"]) < min(10, len(results)):
        yield "the set is too small for BLEU, which needs references of four words or more"
    elif len(results) < _FEWEST_LINES:
        yield f"{len(results)} lines are too few to tell a small drop from noise"
    pairs = zip(corpus.sources, results, strict=True)
    for symptom, found in (
        ("blank sources beside a reference", [not source for source in corpus.sources]),
        ("sources with no reference", [not any(r) for r in zip(*corpus.references, strict=True)]),
        ("empty outputs", [bool(source) and not result.text.strip() for source, result in pairs]),
        ("repeating outputs", [_repeats(result.token_ids) for result in results]),
        ("truncated outputs", [result.truncated for result in results]),
    ):
        if any(found):
            first = corpus.numbers[found.index(True)]
            yield f"{symptom}: {sum(found):,}, first on line {first}"


def _repeats(ids: Sequence[int]) -> bool:
    ngrams = [tuple(ids[i : i + _LOOP]) for i in range(len(ids) - _LOOP + 1)]
    return len(ngrams) >= 8 and len(set(ngrams)) < len(ngrams) / 2
