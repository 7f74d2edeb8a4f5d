"""Reading cross-attention over a finished output, so that the search itself keeps no record."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from seqport.arrays import Ids, Ints
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.search.base import Search, Task


@dataclass(frozen=True)
class Alignment(Task):
    """Its result is [inputs, source]: where the model looked when it chose each next token.

    The engine's part is only to fetch the source's mask and encoder memory, for the aligner.
    """

    source: Ids
    inputs: Ids  # the start id, then all of the output's ids but the last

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
        return _MemoryFetch()


class _MemoryFetch(Search):
    """Every row ends at the first step, without running the decoder."""

    def step(self, state: DecoderState) -> dict[int, Any]:
        return {row: state.memory_of(row) for row in range(state.count)}

    def keep(self, rows: Ints) -> None:
        """It has no state of its own."""
