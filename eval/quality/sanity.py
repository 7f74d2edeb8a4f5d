"""Mistakes in a test set that would give a gate which can never fail."""

from collections.abc import Sequence

from sacrebleu.metrics.bleu import BLEU

from seqport.errors import SeqportError
from seqport.eval.quality.columns import looks_like_ids
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Quality, Scorer
from seqport.text.detection import likelihoods
from seqport.text.languages import identify

Languages = tuple[str | None, str | None]

FEWEST_LINES = 10  # on fewer, a sound model can score zero
_NEAR_ZERO = {"bleu": 1, "chrf": 5}
_SUSPECT_BLEU = 15  # swapped columns of two related languages can score nearly this
_SAMPLE = 300  # lines


def require_text(corpus: Corpus, tokenize: str) -> None:
    """Refuse a column of ids, and a further reference set that is no translation at all."""
    if looks_like_ids(corpus.sources) != looks_like_ids(corpus.references[0]):
        side = "sources" if looks_like_ids(corpus.sources) else "references"
        raise SeqportError(f"the {side} look like ids; were the wrong columns or files given?")
    first, *others = corpus.references
    for number, other in enumerate(others, 2):
        pairs = [(a, b) for a, b in zip(first, other, strict=True) if a and b][:_SAMPLE]
        texts, same = [b for _, b in pairs], [a for a, _ in pairs]
        if looks_like_ids(texts) or _is_unrelated(texts, same, tokenize):
            raise SeqportError(
                f"reference set {number} has nothing in common with the first; if it holds ids, "
                "credits or notes, leave it out (--reference-column names a table's references)"
            )


def is_near_zero(quality: Quality) -> bool:
    has_phrases = (quality.statistics["bleu"][:, 1] >= 4).sum() >= FEWEST_LINES
    low = [name for name, least in _NEAR_ZERO.items() if quality.scores[name] < least]
    return "chrf" in low or bool(has_phrases and low)


def find_mistake(
    corpus: Corpus, scorer: Scorer, outputs: Sequence[str], quality: Quality, languages: Languages
) -> str | None:
    """Name the likely cause if the scores are too low to show a regression."""
    is_low = quality.scores["bleu"] < _SUSPECT_BLEU
    if is_low and _is_swapped(corpus, languages):
        names = (identify(str(code))[1] for code in languages)
        return "the columns look swapped: the references are {}, and the sources {}".format(*names)
    if len(outputs) < FEWEST_LINES:
        return None
    if is_low and _best_when_shifted(scorer, outputs) > max(5, 2 * quality.scores["bleu"]):
        return "the score is low, because the outputs and references are out of step by one line"
    if not is_near_zero(quality):
        return None
    return (
        "the score is near zero, so no drop could show: the columns may be swapped or out of "
        "order, the references in another language, or the model unfit for this text"
    )


def _best_when_shifted(scorer: Scorer, outputs: Sequence[str]) -> float:
    bleu, shifted = scorer.metrics["bleu"], ([*outputs[1:], ""], ["", *outputs[:-1]])
    return max(bleu.score(bleu.measure(each).sum(0)) for each in shifted)


def _is_unrelated(texts: list[str], others: list[str], tokenize: str) -> bool:
    if len(texts) < FEWEST_LINES:
        return False
    score = BLEU(tokenize=tokenize, force=True).corpus_score(texts, [others])
    return bool(score.totals[3] >= FEWEST_LINES and score.score < _NEAR_ZERO["bleu"])


def _is_swapped(corpus: Corpus, languages: Languages) -> bool:
    source, target = (identify(code)[0] if code else None for code in languages)
    if not (source and target) or source == target:
        return False
    sides = corpus.sources, corpus.references[0]
    of_sources, of_references = (likelihoods(" ".join(side[:_SAMPLE])) for side in sides)
    return of_sources.get(target, 0) > 0.5 and of_references.get(source, 0) > 0.5
