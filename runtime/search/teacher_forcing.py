"""Teacher forcing: feed the decoder a given target, and record its scores at each step."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from seqport.arrays import Floats, Ids, Ints
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.search.base import Search, Task


class StepScores(NamedTuple):
    best_ids: Ints  # [steps]
    best: Floats  # their log-probabilities
    wanted: Floats  # [steps, width]


@dataclass(frozen=True)
class ForcedTarget(Task):
    """Its result is a `StepScores`."""

    source: Ids
    inputs: Ids  # the start id, then all of the target's ids but the last
    wanted: Ints  # [steps, width]: the ids to score at each step
    beams: int = 1

    @property
    def max_steps(self) -> int:
        return len(self.inputs)

    @property
    def batch_key(self) -> Hashable:
        return ForcedTarget, self.beams, self.wanted.shape[1]

    @classmethod
    def start(cls, tasks: Sequence[Self], vocabulary: int) -> Search:
        return TeacherForcing(tasks)


class TeacherForcing(Search):
    """With several beams, the target moves to another beam at every step, and the other beams get
    other tokens. The scores are then right only if the cache tracks each beam's ancestors."""

    def __init__(self, targets: Sequence[ForcedTarget]) -> None:
        self._lengths = np.array([target.max_steps for target in targets])
        shape = len(targets), self._lengths.max()
        self._inputs = np.zeros(shape, np.int64)
        self._wanted = np.zeros((*shape, targets[0].wanted.shape[1]), np.int64)
        for row, target in enumerate(targets):
            self._inputs[row, : target.max_steps] = target.inputs
            self._wanted[row, : target.max_steps] = target.wanted
        self._scores = StepScores(
            np.zeros(shape, np.int64), np.zeros(shape, "f"), np.zeros(self._wanted.shape, "f")
        )
        self._live, self._position = np.arange(len(targets)), 0  # `_live` maps rows to targets

    def step(self, state: DecoderState) -> dict[int, StepScores]:
        beams, live, position, scores = state.beams, self._live, self._position, self._scores
        offsets = (np.arange(beams) - position) % beams  # 0 at the beam that holds the target
        tokens = (self._inputs[live, position, None] + offsets) % state.vocabulary
        parents = np.broadcast_to((np.arange(beams) - 1) % beams, tokens.shape)
        top = state.step(tokens, parents, 1, self._wanted[live, position, None])
        beam = position % beams
        scores.best_ids[live, position] = top.ids[:, beam, 0]
        scores.best[live, position] = (top.logits - top.log_normalizer)[:, beam, 0]
        scores.wanted[live, position] = (top.wanted_logits - top.log_normalizer)[:, beam]
        self._position += 1
        return {
            row: StepScores._make(part[live[row], : self._position] for part in scores)
            for row in np.flatnonzero(self._lengths[live] == self._position).tolist()
        }

    def keep(self, rows: Ints) -> None:
        self._live = self._live[rows]
