"""Sampling with a temperature, top-k and top-p."""

from collections.abc import Sequence

import numpy as np

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.runtime.search.greedy import GreedySearch
from seqport.runtime.search.hypotheses import SearchConfig, Seed


class Sampling(GreedySearch):
    def __init__(self, config: SearchConfig, seeds: Sequence[Seed], vocabulary: int) -> None:
        super().__init__(config, seeds, vocabulary)
        self.k = config.options.top_k or vocabulary

    def _advance(self, ids: Ints, scores: Floats, generated: Ints) -> Bools:
        gaps = scores[:, 0] - scores[:, 0, :1].clip(min=-1e30)  # every token may be banned
        with np.errstate(over="ignore"):  # a tiny temperature gives -inf, and so a weight of 0
            weights = np.exp(gaps.astype(float) / self.options.temperature)
        totals = weights.cumsum(axis=1)
        in_nucleus = totals - weights < self.options.top_p * totals[:, -1:]
        draws = np.array([random.random() for random in self._rows["random"]])
        points = draws * (totals * in_nucleus).max(axis=1)
        chosen = (totals < points[:, None]).sum(axis=1)[:, None, None]
        ids, scores = take_along_last(chosen, ids, scores)
        return super()._advance(ids, scores, generated)
