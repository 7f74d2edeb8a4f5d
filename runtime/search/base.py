"""What the engine needs of a search. A search takes one step, and does not own the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self

from seqport.arrays import Ids, Ints
from seqport.runtime.backends.backend import DecoderState


class Search(ABC):
    """The search's state for a batch, in arrays whose rows are those of the `DecoderState`."""

    can_merge: ClassVar[bool] = False

    @abstractmethod
    def step(self, state: DecoderState) -> dict[int, Any]:
        """Decode one token for every row. Return the result, or error, of each row that ended."""

    @abstractmethod
    def keep(self, rows: Ints) -> None:
        """Keep only these rows, in this order."""

    def merge(self, other: Self) -> None:
        """Append the rows of a search with the same `batch_key`, if its kind `can_merge`."""
        raise NotImplementedError

    def latest_token(self, row: int) -> int:
        """Return the token that the last step added to a row's best beam."""
        raise NotImplementedError


class Task(ABC):
    """What to compute for one source."""

    __slots__ = ()

    source: Ids
    on_token: Callable[[int], object] | None = None  # called on a worker thread

    @property
    @abstractmethod
    def beams(self) -> int: ...

    @property
    @abstractmethod
    def max_steps(self) -> int: ...

    @property
    @abstractmethod
    def batch_key(self) -> Hashable:
        """Tasks with equal keys can share a batch."""

    @classmethod
    @abstractmethod
    def start(cls, tasks: Sequence[Self], vocabulary: int) -> Search: ...
