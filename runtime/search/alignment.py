"""Reading cross-attention over a finished output, so that the search itself keeps no record."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

from seqport.arrays import Floats, Ids, Ints
from seqport.runtime.backends.aligner import Aligner
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.search.base import Search, Task


@dataclass(frozen=True)
class Alignment(Task):
    """Its result is [inputs, source]: where the model looked when it chose each next token."""

    source: Ids
    inputs: Ids  # the start id, then all of the output's ids but the last
    aligner: Aligner

    @property
    def beams(self) -> int:
        return 1

    @property
    def max_steps(self) -> int:
        return len(self.inputs)

    @property
    def batch_key(self) -> Hashable:
        return Alignment

    @classmethod
    def start(cls, tasks: Sequence[Self], vocabulary: int) -> Search:
        return _Passes(list(tasks))


@dataclass
class _Passes(Search):
    """A step aligns one sentence, which takes about as long as a batch's step of decoding."""

    tasks: list[Alignment]

    def step(self, state: DecoderState) -> dict[int, Floats]:
        row, task = len(self.tasks) - 1, self.tasks[-1]
        return {row: task.aligner(*state.memory_of(row), task.inputs)[:, : len(task.source)]}

    def keep(self, rows: Ints) -> None:
        self.tasks = [self.tasks[row] for row in rows]
