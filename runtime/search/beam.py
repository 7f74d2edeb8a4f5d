"""Beam search. docs/bundle.md specifies it."""

from collections.abc import Sequence

import numpy as np

from seqport.arrays import Bools, Floats, Ints, select_beams, take_along_last
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.hypotheses import HypothesisSearch, Seed


class BeamSearch(HypothesisSearch):
    def __init__(
        self, configs: Sequence[SearchConfig], seeds: Sequence[Seed], vocabulary: int
    ) -> None:
        super().__init__(configs, seeds, vocabulary)
        # Enough candidates go on even if every beam's best ones are end tokens.
        self.k = (1 + len(configs[0].special.end)) * self.beams
        # Once a row has as many finished hypotheses as beams, the worst of their scores. With
        # early stopping it is then infinite, so that the row ends.
        self._rows["to_beat"] = np.full(len(seeds), -np.inf)

    def _advance(self, ids: Ints, scores: Floats) -> list[int]:
        count, beams, width = ids.shape
        totals = (self._rows["totals"][:, :, None] + scores).reshape(count, -1)
        best = _best_first(totals, self.k)
        totals, tokens = take_along_last(best, totals, ids.reshape(count, -1))
        parents, generated = best // width, self._generated()
        if self._may_end(tokens):
            ends = self._ends(tokens, generated)
            self._finish_ended(ends[:, :beams], parents, tokens, totals, generated)
            totals[ends] = -np.inf
            going = ends.argsort(axis=1, kind="stable")[:, :beams]
            totals, tokens, parents = take_along_last(going, totals, tokens, parents)
        totals, tokens, parents = totals[:, :beams], tokens[:, :beams], parents[:, :beams]
        self._rows["totals"], self._rows["parents"] = totals, parents
        self._tokens = select_beams(self._tokens, parents)
        self._append(tokens)
        ended: list[int] = (~self._may_improve(generated)).nonzero()[0].tolist()
        return ended

    def _finish_ended(
        self, ends: Bools, parents: Ints, tokens: Ints, totals: Floats, generated: Ints
    ) -> None:
        at_limit = (generated == self.options.max_new_tokens)[:, None]
        surplus = at_limit & (np.arange(self.beams) >= self.options.n_best[:, None])  # not returned
        rows, ranks = (ends & ~surplus).nonzero()
        ending = (values[rows, ranks].tolist() for values in (parents, tokens, totals))
        for row, *hypothesis in zip(rows.tolist(), *ending, generated[rows].tolist(), strict=True):
            finished = self._finish(row, *hypothesis)
            if len(finished) == self.beams:
                stops = self._rows["configs"][row].options.early_stopping is True
                self._rows["to_beat"][row] = np.inf if stops else finished[-1].score

    def _may_improve(self, generated: Ints) -> Bools:
        lengths = np.maximum(generated, self.options.hoped_new_tokens)
        # Unlike `power`, this has no vector or scalar shortcuts, which would round differently.
        divisors = np.float_power(lengths, self.options.length_penalty)
        may: Bools = self._rows["totals"][:, 0] / divisors > self._rows["to_beat"]
        return may


def _best_first(totals: Floats, k: int) -> Ints:
    """A stable descending argsort. Sorting integers that end in their index uses SIMD."""
    if len(totals) < 8:
        return (-totals).argsort(axis=1, kind="stable")[:, :k]
    bits = (np.float32(0) - totals).view(np.int32)
    keys = np.left_shift(bits ^ (bits >> 31 & 0x7FFFFFFF), 32, dtype=np.int64)
    keys |= np.arange(bits.shape[1])
    keys.sort(axis=1)
    return keys[:, :k] & 0xFFFFFFFF
