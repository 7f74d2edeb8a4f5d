"""What greedy search, beam search and sampling share: the running and finished hypotheses."""

import bisect
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.bundle.manifest import SpecialIds
from seqport.errors import SeqportError
from seqport.options import SearchOptions
from seqport.runtime.backends.backend import Candidates, DecoderState
from seqport.runtime.search.base import Search
from seqport.runtime.search.constraints import NO_ID, Constraints

Seed = tuple[int, ...]

_COLUMNS = 16  # of tokens, added at a time; beam search copies them all at every step


@dataclass(frozen=True)
class SearchConfig:
    options: SearchOptions
    special: SpecialIds
    noise: float = 0.0  # the standard deviation of noise added to the logits, to expose near-ties

    @cached_property
    def max_steps(self) -> int:
        return len(self.options.opening) + self.options.max_new_tokens


class Hypothesis(NamedTuple):
    ids: list[int]  # no start id; the end id is last, unless the length limit came first
    score: float  # the sum of log-probabilities, over length ** length_penalty


class HypothesisSearch(Search):
    """Rows may differ in age. Their tokens are aligned on the right, and padded with `NO_ID`."""

    k: int  # the candidates needed for each beam

    def __init__(self, config: SearchConfig, seeds: Sequence[Seed], vocabulary: int) -> None:
        options, count = config.options, len(seeds)
        self.options, self._noise = options, config.noise
        self._constraints = Constraints(options, config.special.end, vocabulary)
        self._opening = options.opening
        self._is_end = np.zeros(vocabulary, np.bool_)
        self._is_end[list(config.special.end)] = True
        self._length_divisors = np.arange(options.max_new_tokens + 1.0).clip(1)
        self._length_divisors **= options.length_penalty
        self._tokens: NDArray[Any] = np.zeros((count, options.beams, _COLUMNS), np.int32)
        self._tokens[:, :, 0], self._width = config.special.start, 1
        self._rows: dict[str, NDArray[Any]] = {  # the rest of the state, with rows first
            "starts": np.zeros(count, np.int64),  # the column of each row's start id
            "totals": np.full((count, options.beams), -np.inf, np.float32),
            "parents": np.zeros((count, options.beams), np.int64),
            "finished": np.fromiter(([] for _ in seeds), object),
        }
        self._rows["totals"][:, 0] = 0  # the beams start equal, so only one may count
        if options.sample or config.noise:
            self._rows["random"] = np.fromiter(map(np.random.default_rng, seeds), object)

    @property
    def can_merge(self) -> bool:
        return self._width > len(self._opening)

    def step(self, state: DecoderState) -> dict[int, list[Hypothesis] | SeqportError]:
        if self._width <= len(self._opening):  # a prefix is fed, and not scored
            self._decode(state, 1, None)
            self._append(self._opening[self._width - 1])
            return {}
        lengths = self._width - self._rows["starts"]
        ids, scores = self._constraints.best(
            lambda k, wanted: self._decode(state, k, wanted),
            self._tokens[:, :, : self._width],
            lengths,
            self.k,
        )
        ended = self._advance(ids, scores, lengths - len(self._opening))
        return {row: self._result(row) for row in ended.nonzero()[0].tolist()}

    def keep(self, rows: Ints) -> None:
        self._tokens = self._tokens[rows]
        self._rows = {name: values[rows] for name, values in self._rows.items()}

    def merge(self, other: Self) -> None:
        used = [s._tokens[:, :, s._rows["starts"].min() : s._width] for s in (self, other)]
        width, first = max(part.shape[2] for part in used), len(used[0])
        shape = first + len(used[1]), self.options.beams, width
        tokens = np.full(shape, NO_ID, self._tokens.dtype)
        for part, rows in zip(used, (slice(first), slice(first, None)), strict=True):
            tokens[rows, :, width - part.shape[2] : width] = part
        for search in self, other:
            search._rows["starts"] += width - search._width
        self._rows = {
            name: np.concatenate([v, other._rows[name]]) for name, v in self._rows.items()
        }
        self._tokens, self._width = tokens, width

    def latest_token(self, row: int) -> int:
        return int(self._tokens[row, 0, self._width - 1])

    @abstractmethod
    def _advance(self, ids: Ints, scores: Floats, generated: Ints) -> Bools:
        """Choose among [rows, beams, k] candidates, append them, and return which rows ended.

        `generated` counts each row's new tokens, including the one being chosen.
        """

    def _decode(self, state: DecoderState, k: int, wanted: Ints | None) -> Candidates:
        tokens = self._tokens[:, :, self._width - 1]
        parents = self._rows["parents"] if self.options.beams > 1 else None
        if not self._noise:
            return state.step(tokens, parents, k, wanted)
        top = state.step(tokens, parents, k + 1, wanted)
        noise = [each.normal(0, self._noise, top.logits.shape[1:]) for each in self._rows["random"]]
        logits = top.logits + np.array(noise, np.float32)
        order = np.argsort(-logits, axis=2)[:, :, :k]
        ids, logits = take_along_last(order, top.ids, logits)
        return top._replace(ids=ids, logits=logits)

    def _append(self, tokens: Ints | int) -> None:
        if self._width == self._tokens.shape[2]:
            more = np.empty((*self._tokens.shape[:2], _COLUMNS), self._tokens.dtype)
            self._tokens = np.concatenate([self._tokens, more], axis=2)
        self._tokens[:, :, self._width] = tokens
        self._width += 1

    def _ends(self, tokens: Ints, generated: Ints) -> Bools:
        """Return which of [rows, n] tokens would end a hypothesis."""
        ends: Bools = self._is_end.take(tokens)
        ends[generated == self.options.max_new_tokens] = True
        return ends

    def _finish(
        self, row: int, beam: int, token: int, total: float, generated: int
    ) -> list[Hypothesis]:
        """Record a hypothesis that `token` ends. Return the row's best ones, best first."""
        best: list[Hypothesis] = self._rows["finished"][row]
        if total > -np.inf:
            score, ids = total / self._length_divisors.item(generated), []
            rank = bisect.bisect(best, -score, key=lambda hypothesis: -hypothesis.score)
            if rank < self.options.n_best:  # of the others, only the score matters
                start = self._rows["starts"][row] + 1
                ids = [*self._tokens[row, beam, start : self._width].tolist(), token]
            best.insert(rank, Hypothesis(ids, score))
            del best[self.options.beams :]
        return best

    def _result(self, row: int) -> list[Hypothesis] | SeqportError:
        best: list[Hypothesis] = self._rows["finished"][row][: self.options.n_best]
        return best or SeqportError("the search options ban every token that could come next")
