"""Whether a change is more than chance: sacrebleu's paired bootstrap, and tests of a few lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqport.eval.quality.metrics import Metric, Statistics
from seqport.eval.reports.report import Change, Estimate

_RESAMPLES, _SEED = 1000, 12345  # sacrebleu's, so that its p-values can be reproduced
_MOST_ROWS = 4000  # in a larger set, neighbouring lines are resampled together


class Paired(NamedTuple):
    before: Estimate
    after: Estimate
    change: Change


def bootstrap(metric: Metric, before: Statistics, after: Statistics) -> Paired:
    starts = np.arange(0, len(before), -(-len(before) // _MOST_ROWS))
    draws = np.random.default_rng(_SEED).choice(len(starts), (_RESAMPLES, len(starts)))
    weights = np.array([np.bincount(draw, minlength=len(starts)) for draw in draws], float)
    (old, old_samples), (new, new_samples) = (
        (
            metric.score(rows.sum(0)),
            np.array([*map(metric.score, weights @ np.add.reduceat(rows, starts))]),
        )
        for rows in (before, after)
    )
    sizes = np.abs(new_samples - old_samples)
    as_large = int((sizes - sizes.mean() > abs(new - old)).sum())
    p_value = (as_large + 1) / (_RESAMPLES + 1) if new != old else 1.0
    change = Change(*_estimate(new - old, new_samples - old_samples), p_value)
    return Paired(
        Estimate(*_estimate(old, old_samples)), Estimate(*_estimate(new, new_samples)), change
    )


def sign_flip(changes: Sequence[float]) -> float:
    """The one-sided p-value for a drop, if each line's change could as well have the other sign.

    This is the paired permutation test in its normal approximation. The bootstrap's 1,000 draws
    cannot give a p-value small enough for many groups, and understate the noise of a few lines.
    """
    if not (deviation := math.hypot(*changes)):
        return 1.0
    least = 0.5 ** sum(map(bool, changes))  # of the exact test
    return max(least, math.erfc(-math.fsum(changes) / deviation / math.sqrt(2)) / 2)


def mcnemar(only_before: int, only_after: int) -> float:
    """The exact one-sided p-value for a rise, from the pairs that differ in each direction."""
    return binomial_tail(only_after, only_before + only_after, 0.5)


def binomial_tail(least: int, trials: int, chance: float) -> float:
    """The probability of `least` successes or more."""
    if least == 0:
        return 1.0

    def log_probability(k: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        return ways + k * math.log(chance) + (trials - k) * math.log1p(-chance)

    return min(1.0, math.fsum(math.exp(log_probability(k)) for k in range(least, trials + 1)))


def _estimate(value: float, samples: Statistics) -> tuple[float, float, float]:
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return value, low, high
