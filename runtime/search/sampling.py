"""Sampling with a temperature, top-k and top-p."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Floats, Ints, take_along_last
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.greedy import GreedySearch
from seqport.runtime.search.hypotheses import Seed
from seqport.runtime.search.row_options import RowOptions

_DRAWS = 32  # taken from a row's random stream at a time


class Sampling(GreedySearch):
    def __init__(
        self, configs: Sequence[SearchConfig], seeds: Sequence[Seed], vocabulary: int
    ) -> None:
        super().__init__(configs, seeds, vocabulary)
        self._rows["draws"] = np.zeros((len(seeds), _DRAWS))

    def _use(self, options: RowOptions) -> None:
        super()._use(options)
        self.k = int(options.top_k.max())

    def _advance(self, ids: Ints, scores: Floats) -> list[int]:
        options = self.options
        gaps = scores[:, 0] - scores[:, 0, :1].clip(min=-1e30)  # every token may be banned
        with np.errstate(over="ignore"):  # a tiny temperature gives -inf, and so a weight of 0
            weights = np.exp(gaps / options.temperature[:, None])
        if not options.is_uniform:
            weights *= np.arange(weights.shape[1]) < options.top_k[:, None]
        totals = weights.cumsum(axis=1)
        in_nucleus = totals - weights < options.top_p[:, None] * totals[:, -1:]
        points = self._draw(self._generated()) * (totals * in_nucleus).max(axis=1)
        chosen = (totals < points[:, None]).sum(axis=1)[:, None, None]
        ids, scores = take_along_last(chosen, ids, scores)
        return super()._advance(ids, scores)

    def _draw(self, generated: Ints) -> NDArray[np.float64]:
        """Return a uniform number for each row: the nth of its stream, for its nth new token."""
        draws: NDArray[np.float64] = self._rows["draws"]
        places = (generated - 1) % _DRAWS
        for row in (places == 0).nonzero()[0].tolist():
            if generated[row] > 0:
                draws[row] = self._rows["random"][row].random(_DRAWS)
        return take_along_last(places[:, None], draws)[0][:, 0]
