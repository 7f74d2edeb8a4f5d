"""Whether a difference in BLEU or chrF is more than chance: sacrebleu's paired bootstrap."""

import copy
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics.base import Metric
from sacrebleu.significance import PairedTest

Statistics = Sequence[Sequence[int]]  # a row for each line

RESAMPLES = 1000
_MOST_ROWS = 4000  # sacrebleu holds every resample at once


def p_value(metric: Metric, before: Statistics, after: Statistics) -> float:
    """Seeded as sacrebleu is. In a large set, neighbouring lines are resampled together."""
    if np.array_equal(before, after):
        return 1.0
    starts = np.arange(0, len(before), -(-len(before) // _MOST_ROWS))
    systems = [("", np.add.reduceat(np.array(rows), starts).tolist()) for rows in (before, after)]
    # A baseline keeps no text, so the statistics stand in for it.
    metric = copy.copy(metric)
    metric._extract_corpus_statistics = lambda rows, _: rows  # type: ignore[method-assign,assignment]
    _, results = PairedTest(systems, {"": metric}, None, "bs", RESAMPLES)()
    [(_, compared)] = (each for name, each in results.items() if name != "System")
    return float(compared.p_value)  # type: ignore[union-attr,arg-type]
