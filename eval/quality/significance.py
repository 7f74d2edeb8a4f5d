"""Whether a change in a score is more than chance: the paired bootstrap, as sacrebleu does it."""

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


def _estimate(value: float, samples: Statistics) -> tuple[float, float, float]:
    low, high = np.percentile(samples, [2.5, 97.5]).tolist()
    return value, low, high
