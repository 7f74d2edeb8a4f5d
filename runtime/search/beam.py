"""Beam search. docs/bundle.md specifies it."""

from collections.abc import Sequence

import numpy as np

from seqport.arrays import Bools, Floats, Ints, select_beams, take_along_last
from seqport.runtime.search.hypotheses import HypothesisSearch, SearchConfig, Seed


class BeamSearch(HypothesisSearch):
    def __init__(self, config: SearchConfig, seeds: Sequence[Seed], vocabulary: int) -> None:
        super().__init__(config, seeds, vocabulary)
        # Enough candidates go on even if every beam's best ones are end tokens.
        self.k = (1 + len(config.special.end)) * config.options.beams
        # Once a row has as many finished hypotheses as beams, the worst of their scores.
        self._rows["to_beat"] = np.full(len(seeds), -np.inf)

    def _advance(self, ids: Ints, scores: Floats, generated: Ints) -> Bools:
        count, beams, width = ids.shape
        totals = (self._rows["totals"][:, :, None] + scores).reshape(count, -1)
        best = np.argsort(-totals, axis=1, kind="stable")[:, : self.k]
        totals, tokens = take_along_last(best, totals, ids.reshape(count, -1))
        parents, ends = best // width, self._ends(tokens, generated)
        rows, ranks = ends[:, :beams].nonzero()
        if len(rows):
            ending = (values[rows, ranks].tolist() for values in (parents, tokens, totals))
            for row, parent, token, total in zip(rows.tolist(), *ending, strict=True):
                finished = self._finish(row, parent, token, total, generated[row])
                if len(finished) == beams:
                    self._rows["to_beat"][row] = finished[-1].score
        totals[ends] = -np.inf
        going = np.argsort(ends, axis=1, kind="stable")[:, :beams]
        totals, tokens, parents = take_along_last(going, totals, tokens, parents)
        self._rows["totals"], self._rows["parents"] = totals, parents
        history = self._tokens[:, :, : self._width]
        history[:] = select_beams(history, parents)
        self._append(tokens)
        return ~self._may_improve(generated)

    def _may_improve(self, generated: Ints) -> Bools:
        options, to_beat = self.options, self._rows["to_beat"]
        at_any_length = options.early_stopping == "never" and options.length_penalty > 0
        divisors = self._length_divisors[-1 if at_any_length else generated]
        may: Bools = self._rows["totals"][:, 0] / divisors > to_beat
        return may & (to_beat == -np.inf) if options.early_stopping is True else may
