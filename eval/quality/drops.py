"""Judging one system's quality against another's, and finding the lines that changed most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from seqport.errors import SeqportError
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Quality, Scorer
from seqport.eval.quality.significance import Paired, bootstrap
from seqport.eval.reports.report import ChangedLine, Check, figure

_CHANCE = 0.05
_LINES_SHOWN = 25


@dataclass(frozen=True)
class Judgement:
    by_metric: dict[str, Paired]
    checks: list[Check]  # one for each metric that gates
    warnings: list[str]

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def summary(self) -> str:
        return ", ".join(check.detail for check in self.checks)


def require_sane(max_drop: float | None, min_bleu: float | None = None) -> None:
    if not (0 <= (max_drop or 0) < math.inf and 0 <= (min_bleu or 0) <= 100):
        raise SeqportError("--max-drop must be 0 or more, and --min-bleu from 0 to 100")


def judge(
    scorer: Scorer,
    old: Quality,
    new: Quality,
    max_drop: float | None,
    against: str,
    chance: float = _CHANCE,
) -> Judgement:
    """A drop fails if it is over `max_drop`, and its p-value is at most `chance`."""
    shared = [name for name in scorer.metrics if name in old.statistics]
    paired = {n: bootstrap(scorer.metrics[n], old.statistics[n], new.statistics[n]) for n in shared}
    checks, warnings = [], []
    for name in (name for name in scorer.gating if name in paired):
        metric, change = scorer.metrics[name], paired[name].change
        allowed = metric.usual_max_drop if max_drop is None else max_drop
        is_large = change.value < -allowed
        if is_large and change.p_value > chance:
            warnings.append(
                f"the set is too small to decide if {metric.label}'s drop from {against} is noise"
            )
        amount = figure(change.value, paired[name].before.value, "+")
        detail = f"{metric.label} {amount} (p = {change.p_value:.2g})"
        checks.append(Check(name, not is_large or change.p_value > chance, detail))
    return Judgement(paired, checks, warnings)


def changed_lines(
    corpus: Corpus,
    scorer: Scorer,
    qualities: tuple[Quality, Quality],
    old_outputs: Sequence[str] | None,
    new_outputs: Sequence[str],
) -> tuple[tuple[ChangedLine, ...], tuple[ChangedLine, ...]]:
    """Return the lines that lost most, and those that gained most."""
    old, new = map(scorer.by_line, qualities)
    order = sorted(range(len(new)), key=lambda i: new[i] - old[i])

    def described(i: int) -> ChangedLine:
        texts = corpus.sources[i], corpus.references[0][i], old_outputs[i] if old_outputs else None
        return ChangedLine(corpus.numbers[i], *texts, new_outputs[i], old[i], new[i])

    lost = (i for i in order[:_LINES_SHOWN] if new[i] < old[i])
    gained = (i for i in order[::-1][:_LINES_SHOWN] if new[i] > old[i])
    return tuple(map(described, lost)), tuple(map(described, gained))


def strict_check(warnings: Sequence[str]) -> Check:
    return Check(
        "strict",
        not warnings,
        "; ".join(warnings) or "the set and its outputs are within the limits",
    )
