"""Greedy search: the likeliest token at every step."""

import numpy as np

from seqport.arrays import Floats, Ints
from seqport.runtime.search.hypotheses import HypothesisSearch


class GreedySearch(HypothesisSearch):
    k = 1

    def _advance(self, ids: Ints, scores: Floats) -> list[int]:
        tokens, totals, ended = ids[:, 0], self._rows["totals"], []
        totals += scores[:, 0]
        if self._may_end(tokens) or -np.inf in totals.ravel().tolist():
            generated = self._generated()
            ended = (self._ends(tokens, generated) | (totals == -np.inf)).nonzero()[0].tolist()
            for row in ended:
                self._finish(row, 0, tokens.item(row), totals.item(row), generated.item(row))
        self._append(tokens)
        return ended
