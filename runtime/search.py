"""Greedy search, beam search and sampling, as Transformers' generate() does them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqport.errors import SeqportError
from seqport.manifest import SpecialIds
from seqport.options import SearchOptions
from seqport.runtime.constraints import Constraints
from seqport.runtime.decoding import Decoding, Floats, Ints

Bools = NDArray[np.bool_]
# Hears of each step's sentences and their best beams' tokens, and says which are still wanted.
Listener = Callable[[Ints, Ints], Bools]


class Hypothesis(NamedTuple):
    ids: list[int]  # no start id; the end id is last, unless the length limit came first
    score: float  # the sum of log-probabilities, over length ** length_penalty


# Hears of a sentence that has ended, and its best hypotheses, while the rest of its batch goes on.
OnEarlyEnd = Callable[[int, list[Hypothesis]], object]


def search(
    decoding: Decoding,
    options: SearchOptions,
    special: SpecialIds,
    lines: Sequence[int],
    listener: Listener | None = None,
    on_early_end: OnEarlyEnd | None = None,
) -> list[list[Hypothesis]]:
    """Each sentence's best hypotheses. Its number in `lines` picks its random stream."""
    constraints = Constraints(options, special.end)
    state = (
        Sampling(decoding, options, special, lines)
        if options.sample
        else (Greedy if options.beams == 1 else Beams)(decoding, options, special)
    )
    for position in range(len(options.opening)):
        decoding.step(state.history[:, :, position], state.parents)
    while True:
        ids, scores = constraints.best(decoding, state.history, state.parents, state.k)
        alive = state.advance(ids, scores)
        if listener:
            alive &= state.report_to(listener)
        living = np.count_nonzero(alive)
        if not living:
            return state.winners()
        if living < len(alive):
            if on_early_end:
                state.hand_over(~alive, on_early_end)
            state.keep(decoding.keep(alive))


class Strategy(ABC):
    """The hypotheses of a batch. A row is a sentence that is still being decoded."""

    k: int  # candidates needed for each beam

    def __init__(self, decoding: Decoding, options: SearchOptions, special: SpecialIds) -> None:
        shape = decoding.count, options.beams
        opening = special.start, *options.opening
        self.options, self.length, self._given = options, len(opening), len(opening)
        self.parents = np.zeros(shape, np.int64) if options.beams > 1 else None
        self._abandoned: set[int] = set()
        self._sentences = np.arange(decoding.count)
        self._tokens = np.zeros((*shape, self._given + options.max_new_tokens), np.int64)
        self.history[:] = opening
        self._totals = np.full(shape, -np.inf, np.float32)
        self._totals[:, 0] = 0  # the beams start alike, so only one may count
        self._is_end = np.zeros(decoding.vocabulary, np.bool_)
        self._is_end[list(special.end)] = True
        self._finished: list[list[Hypothesis]] = [[] for _ in range(decoding.count)]

    @property
    def history(self) -> Ints:
        return self._tokens[:, :, : self.length]

    @property
    def _made(self) -> int:
        """The number of new tokens, with the one being chosen."""
        return self.length - self._given + 1

    @abstractmethod
    def advance(self, ids: Ints, scores: Floats) -> Bools:
        """Choose among [rows, beams, k] candidates. Return which rows go on."""

    def keep(self, rows: Ints) -> None:
        self._sentences, self._totals = self._sentences[rows], self._totals[rows]
        self._tokens = self._tokens[rows]
        if self.parents is not None:
            self.parents = self.parents[rows]

    def report_to(self, listener: Listener) -> Bools:
        wanted = listener(self._sentences, self._tokens[:, 0, self.length - 1])
        self._abandoned.update(self._sentences[~wanted].tolist())
        return wanted

    def hand_over(self, ended: Bools, on_early_end: OnEarlyEnd) -> None:
        for sentence in self._sentences[ended].tolist():
            if self._finished[sentence] and sentence not in self._abandoned:
                on_early_end(sentence, self._finished[sentence][: self.options.n_best])

    def winners(self) -> list[list[Hypothesis]]:
        if not all(found or i in self._abandoned for i, found in enumerate(self._finished)):
            raise SeqportError("the search options ban every token that could come next")
        return [hypotheses[: self.options.n_best] for hypotheses in self._finished]

    def _ends(self, tokens: Ints) -> Bools:
        if self._made == self.options.max_new_tokens:
            return np.ones(tokens.shape, np.bool_)
        return self._is_end[tokens]

    def _finish(self, row: int, beam: int, token: int, total: float) -> list[Hypothesis]:
        """Record a hypothesis. Return the best that its sentence has, best first."""
        best = self._finished[self._sentences[row]]
        if total > -np.inf:
            ids = [*self._tokens[row, beam, 1 : self.length].tolist(), int(token)]
            best.append(Hypothesis(ids, float(total) / self._made**self.options.length_penalty))
            best.sort(key=lambda hypothesis: -hypothesis.score)
            del best[self.options.beams :]
        return best


class Greedy(Strategy):
    k = 1

    def advance(self, ids: Ints, scores: Floats) -> Bools:
        tokens = ids[:, 0, 0]
        self._totals += scores[:, :, 0]
        ends = self._ends(tokens)
        for row in ends.nonzero()[0].tolist():
            self._finish(row, 0, tokens[row], self._totals[row, 0])
        self._tokens[:, 0, self.length] = tokens
        self.length += 1
        return ~ends


class Sampling(Greedy):
    """A sentence has its own random stream, so its neighbours do not change it."""

    def __init__(
        self, decoding: Decoding, options: SearchOptions, special: SpecialIds, lines: Sequence[int]
    ) -> None:
        super().__init__(decoding, options, special)
        self.k = options.top_k or decoding.vocabulary
        seeds = (None if options.seed is None else [options.seed, line] for line in lines)
        self._streams = [np.random.default_rng(seed) for seed in seeds]

    def advance(self, ids: Ints, scores: Floats) -> Bools:
        gaps = scores[:, 0] - scores[:, 0, :1].clip(min=-1e30)  # every token may be banned
        weights = np.exp(gaps.astype(float) / self.options.temperature)
        totals = weights.cumsum(axis=1)
        in_nucleus = totals - weights < self.options.top_p * totals[:, -1:]
        draws = np.array([self._streams[sentence].random() for sentence in self._sentences])
        points = draws * (totals * in_nucleus).max(axis=1)
        chosen = (totals < points[:, None]).sum(axis=1)[:, None, None]
        return super().advance(
            np.take_along_axis(ids, chosen, 2), np.take_along_axis(scores, chosen, 2)
        )


class Beams(Strategy):
    def __init__(self, decoding: Decoding, options: SearchOptions, special: SpecialIds) -> None:
        super().__init__(decoding, options, special)
        self.k = (1 + len(special.end)) * options.beams  # enough go on even if every beam ends
        self._to_beat = np.full(decoding.count, -np.inf)  # by sentence: the worst of a full list

    def advance(self, ids: Ints, scores: Floats) -> Bools:
        count, beams, width = ids.shape
        rows = np.arange(count)[:, None]
        totals = (self._totals[:, :, None] + scores).reshape(count, -1)
        best = np.argsort(-totals, axis=1, kind="stable")[:, : self.k]
        totals, tokens, parents = (
            totals[rows, best],
            ids.reshape(count, -1)[rows, best],
            best // width,
        )
        ends = self._ends(tokens)
        for row, rank in zip(*ends[:, :beams].nonzero(), strict=True):
            finished = self._finish(row, parents[row, rank], tokens[row, rank], totals[row, rank])
            if len(finished) == beams:
                self._to_beat[self._sentences[row]] = finished[-1].score
        going = np.argsort(ends, axis=1, kind="stable")[:, :beams]
        self._totals = np.where(ends, np.float32(-np.inf), totals)[rows, going]
        self.parents = parents[rows, going]
        self.history[:] = self.history[rows, self.parents]
        self._tokens[:, :, self.length] = tokens[rows, going]
        alive = self._may_improve()
        self.length += 1
        return alive

    def _may_improve(self) -> Bools:
        options, to_beat = self.options, self._to_beat[self._sentences]
        patient = options.early_stopping == "never" and options.length_penalty > 0
        length = options.max_new_tokens if patient else self._made
        hope: Bools = self._totals[:, 0].astype(float) / length**options.length_penalty > to_beat
        return hope & (to_beat == -np.inf) if options.early_stopping is True else hope
