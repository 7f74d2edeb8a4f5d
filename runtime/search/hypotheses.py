"""What greedy search, beam search and sampling share: the running and finished hypotheses."""

import bisect
import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.errors import SeqportError
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.backends.graphs import Candidates
from seqport.runtime.search.base import Search
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.constraints import Constraints
from seqport.runtime.search.lengths import Lengths
from seqport.runtime.search.row_options import NO_ID, RowOptions

Seed = tuple[int, ...]

_COLUMNS = 16  # of tokens, added at a time; beam search copies them all at every step


class Hypothesis(NamedTuple):
    ids: list[int]  # no start id; the end id is last, unless the length limit came first
    score: float  # the sum of log-probabilities, over length ** length_penalty


class HypothesisSearch(Search):
    """Rows may differ in age and in options, but their configs have the same `batch_key`.

    Their tokens are aligned on the right, and padded with `NO_ID`.
    """

    can_merge = True
    k: int  # the candidates needed for each beam

    def __init__(
        self, configs: Sequence[SearchConfig], seeds: Sequence[Seed], vocabulary: int
    ) -> None:
        count, shared = len(configs), configs[0]
        self._shared, self._vocabulary = shared, vocabulary
        self.beams = beams = shared.options.beams
        self._end_ids = frozenset(shared.special.end)
        self._is_end = np.zeros(vocabulary, np.bool_)
        self._is_end[list(shared.special.end)] = True
        dtype = np.int64 if beams == 1 else np.int32  # the graph's type, or less for beams to copy
        self._tokens: NDArray[Any] = np.zeros((count, beams, _COLUMNS), dtype)
        self._tokens[:, :, 0] = np.array([config.special.start for config in configs])[:, None]
        self._width = 1
        self._lengths = Lengths(np.ones(count, np.int64))
        self._rows: dict[str, NDArray[Any]] = {  # the rest of the state, with rows first
            "configs": np.fromiter(configs, object),  # read only when a hypothesis ends
            "totals": np.full((count, beams), -np.inf, np.float32),
            "parents": np.zeros((count, beams), np.int64),
            "finished": np.fromiter(([] for _ in seeds), object),
        }
        self._rows["totals"][:, 0] = 0  # the beams start equal, so only one may count
        if shared.options.sample or shared.noise:
            self._rows["random"] = np.fromiter(map(np.random.default_rng, seeds), object)
        self._use(RowOptions.of(configs, vocabulary))

    def step(self, state: DecoderState) -> dict[int, list[Hypothesis] | SeqportError]:
        lengths = self._lengths
        if self._has_prefix and self._generated().max() <= 0:  # no row needs scores yet
            self._decode(state, 1, None)
            self._append(self.options.leading_id_at(lengths.by_row)[:, None])
            return {}
        if self._constraints.apply_at(lengths):
            history, decode = self._tokens[:, :, : self._width], partial(self._decode, state)
            ids, scores = self._constraints.best(decode, history, lengths, self.k)
        else:
            ids, logits, _, log_normalizer = self._decode(state, self.k, None)
            scores = logits - log_normalizer
        ended = self._advance(ids, scores)
        return {row: self._result(row) for row in ended} if ended else {}

    def keep(self, rows: Ints) -> None:
        self._tokens, self._lengths = self._tokens[rows], Lengths(self._lengths.by_row[rows])
        self._rows = {name: values[rows] for name, values in self._rows.items()}
        if not self.options.is_uniform:
            self._use(self.options.select(rows))

    def merge(self, other: Self) -> None:
        is_uniform = self.options.is_uniform and other.options.is_uniform
        if not (is_uniform and self._rows["configs"][0] == other._rows["configs"][0]):
            self._use(self.options.merged(len(self._tokens), other.options, len(other._tokens)))
        used = [s._tokens[:, :, s._width - s._lengths.most : s._width] for s in (self, other)]
        width, first = max(part.shape[2] for part in used), len(used[0])
        shape = first + len(used[1]), self.beams, width
        tokens = np.full(shape, NO_ID, self._tokens.dtype)
        for part, rows in zip(used, (slice(first), slice(first, None)), strict=True):
            tokens[rows, :, width - part.shape[2] : width] = part
        self._lengths = Lengths(np.concatenate([self._lengths.by_row, other._lengths.by_row]))
        self._rows = {
            name: np.concatenate([v, other._rows[name]]) for name, v in self._rows.items()
        }
        self._tokens, self._width = tokens, width

    def latest_token(self, row: int) -> int:
        return int(self._tokens[row, 0, self._width - 1])

    @abstractmethod
    def _advance(self, ids: Ints, scores: Floats) -> list[int]:
        """Choose among [rows, beams, k] candidates, append them, and return the rows that ended."""

    def _generated(self) -> Ints:
        """Count each row's new tokens, including the one being chosen.

        The count is 0 or less for a row that is being fed its prefix.
        """
        lengths = self._lengths.by_row
        return lengths - self.options.prefix_length if self._has_prefix else lengths

    def _use(self, options: RowOptions) -> None:
        """Take the options of the rows that the batch now has."""
        self.options = options
        self._constraints = Constraints(self._shared, options, self._vocabulary)
        self._has_prefix = bool(np.count_nonzero(options.prefix_length))
        self._lowest_limit: int = min(options.max_new_tokens.tolist())

    def _decode(self, state: DecoderState, k: int, wanted: Ints | None) -> Candidates:
        tokens = self._tokens[:, :, self._width - 1]
        parents = self._rows["parents"] if self.beams > 1 else None
        if not (deviation := self._shared.noise):
            return state.step(tokens, parents, k, wanted)
        top = state.step(tokens, parents, k + 1, wanted)
        noise = [each.normal(0, deviation, top.logits.shape[1:]) for each in self._rows["random"]]
        logits = top.logits + np.array(noise, np.float32)
        order = np.argsort(-logits, axis=2)[:, :, :k]
        ids, logits = take_along_last(order, top.ids, logits)
        return top._replace(ids=ids, logits=logits)

    def _append(self, tokens: Ints) -> None:
        if self._width == self._tokens.shape[2]:
            more = np.empty((*self._tokens.shape[:2], _COLUMNS), self._tokens.dtype)
            self._tokens = np.concatenate([self._tokens, more], axis=2)
        self._tokens[:, :, self._width] = tokens
        self._width += 1
        self._lengths.add_one()

    def _may_end(self, tokens: Ints) -> bool:
        """A quick test, which spares most steps the call of `_ends`."""
        may_reach_limit = self._lengths.most >= self._lowest_limit
        return may_reach_limit or not self._end_ids.isdisjoint(tokens.ravel().tolist())

    def _ends(self, tokens: Ints, generated: Ints) -> Bools:
        """Return which of [rows, n] tokens would end a hypothesis."""
        ends: Bools = self._is_end.take(tokens)
        ends[generated == self.options.max_new_tokens] = True
        if self._has_prefix:  # which may hold an end id
            ends[generated <= 0] = False
        return ends

    def _finish(
        self, row: int, beam: int, token: int, total: float, generated: int
    ) -> list[Hypothesis]:
        """Record a hypothesis that `token` ends. Return the row's best ones, best first."""
        best: list[Hypothesis] = self._rows["finished"][row]
        if total > -np.inf:
            options = self._rows["configs"][row].options
            score, ids = total / math.pow(generated, options.length_penalty), []
            rank = bisect.bisect(best, -score, key=lambda hypothesis: -hypothesis.score)
            if rank < options.n_best:  # of the others, only the score matters
                start = self._width - (generated - 1) - len(options.opening)
                ids = [*self._tokens[row, beam, start : self._width].tolist(), token]
            best.insert(rank, Hypothesis(ids, score))
            del best[self.beams :]
        return best

    def _result(self, row: int) -> list[Hypothesis] | SeqportError:
        n_best = self._rows["configs"][row].options.n_best
        best: list[Hypothesis] = self._rows["finished"][row][:n_best]
        return best or SeqportError("the search options ban every token that could come next")
