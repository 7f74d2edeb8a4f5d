"""Greedy search: the likeliest token at every step."""

import numpy as np

from seqport.arrays import Bools, Floats, Ints
from seqport.runtime.search.hypotheses import HypothesisSearch


class GreedySearch(HypothesisSearch):
    k = 1

    def _advance(self, ids: Ints, scores: Floats, generated: Ints) -> Bools:
        tokens, totals = ids[:, 0, :1], self._rows["totals"]
        totals += scores[:, 0, :1]
        ended: Bools = (self._ends(tokens, generated) | (totals == -np.inf))[:, 0]
        for row in ended.nonzero()[0].tolist():
            self._finish(row, 0, tokens.item(row), totals.item(row), generated.item(row))
        self._append(tokens)
        return ended
