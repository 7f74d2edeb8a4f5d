"""All that a search knows of the model: encode a batch, take a step, drop rows, add rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Ids, Ints, select_beams
from seqport.errors import CheckFailed
from seqport.runtime.backends.graphs import Candidates, Graphs, Step

_GREEDY_CANDIDATES = 4  # a search that asks for more is sampling, or bans many tokens
_ALL = slice(None)


class DecoderState(ABC):
    """A batch's encoder memory and KV cache. Each row is a sentence, at a position of its own.

    A sentence's beams share one cache, and each writes the next free slot of it. Reordering beams
    copies no keys or values: it only changes which slots a beam may attend to.
    """

    _rows: slice | Ints = _ALL  # where the live rows lie in the bound step

    def __init__(self, sources: Sequence[Ids], beams: int, vocabulary: int) -> None:
        self.count, self.beams, self.vocabulary = len(sources), beams, vocabulary
        self.is_encoded = False
        self._source_lengths = np.array([len(source) for source in sources])
        self._ancestry = np.zeros((self.count, beams, 0), np.bool_)  # the slots that a beam sees
        self._set_cursors(np.zeros(self.count, np.int64), np.zeros(self.count, np.int64))

    @property
    def source_length(self) -> int:
        """The length of the longest source."""
        lengths: list[int] = self._source_lengths.tolist()
        return max(lengths)

    @property
    def can_merge(self) -> bool:
        return self.is_encoded

    @abstractmethod
    def encode(self) -> int:
        """Run the encoder on some more of the sources, and return how many tokens that was."""

    @abstractmethod
    def memory_of(self, row: int) -> tuple[Bools, dict[str, NDArray[Any]]]:
        """Return one row's source mask and encoder memory, on the host, as a batch of one."""

    def step(
        self, tokens: Ints, parents: Ints | None = None, k: int = 1, wanted: Ints | None = None
    ) -> Candidates:
        """Feed [rows, beams] tokens, each continuing the beam in `parents` (by default its own).

        The result is valid until this batch or another takes a step.
        """
        if not self.cache_length and (shared := self._shared_first_step(tokens, k, wanted)):
            return shared
        k, width = min(k, self.vocabulary), 0 if wanted is None else wanted.shape[2]
        if parents is not None:  # first, so that slots which no child inherits count as free
            self._ancestry = select_beams(self._ancestry, parents)
        step = self._bound_step(min(power_of_two(k), self.vocabulary), power_of_two(width))
        if step.shape.slots != self._ancestry.shape[2]:
            self._ancestry = _resized(self._ancestry, step.shape.slots)
            self._set_cursors(self._positions, self._next_slots)
        self._ancestry.put(self._own_slots, True)
        inputs, rows = step.inputs, self._rows
        inputs["tokens"][rows] = tokens
        inputs["positions"][rows] = self._positions
        inputs["slots"][rows] = self._next_slots
        inputs["target_mask"][rows] = self._ancestry
        if wanted is not None:
            inputs["wanted_ids"][rows, :, :width] = wanted
        self._run(step, self.beams == 1 and wanted is None and k <= _GREEDY_CANDIDATES)
        self._cursors += self._strides
        self.cache_length += self.beams
        top = step.candidates
        if rows is not _ALL or k != step.shape.k or width > 1:
            top = Candidates(
                top.ids[rows, :, :k],
                top.logits[rows, :, :k],
                top.wanted_logits[rows, :, :width],
                top.log_normalizer[rows],
            )
        if not math.isfinite(sum(top.log_normalizer.ravel().tolist())):
            raise CheckFailed(
                "the decoder gave a score that is not a finite number; "
                "if this bundle is fp16, export it as fp32"
            )
        return top

    def keep(self, alive: Bools) -> Ints:
        """Drop the other rows. Return the rows that remain, in their new order.

        Rows from the end fill the gaps, so that few have to move.
        """
        self.count = int(np.count_nonzero(alive))
        order = np.arange(self.count)
        order[~alive[: self.count]] = self.count + alive[self.count :].nonzero()[0]
        self._source_lengths, self._ancestry = self._source_lengths[order], self._ancestry[order]
        self._set_cursors(self._positions[order], self._next_slots[order])
        self._reorder(order)
        return order

    def merge(self, other: Self) -> None:
        """Append the rows of a batch with as many beams."""
        slots = max(self.cache_length, other.cache_length)
        self._merge_tensors(other, max(self.source_length, other.source_length), slots)
        self.count += other.count
        self._ancestry = np.concatenate([_resized(s._ancestry, slots) for s in (self, other)])
        self._source_lengths = np.concatenate([self._source_lengths, other._source_lengths])
        self._set_cursors(
            np.concatenate([self._positions, other._positions]),
            np.concatenate([self._next_slots, other._next_slots]),
        )

    def grow(self) -> None:
        """Move to a longer cache before it is needed. Only a GPU's self-test asks for that."""
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None:
        """Hand any shared buffers back to the backend."""

    def _shared_first_step(self, tokens: Ints, k: int, wanted: Ints | None) -> Candidates | None:
        """Take the first step once for all of a row's beams, if this backend gains by that."""
        return None

    def _run(self, step: Step, is_greedy: bool) -> None:
        """`is_greedy` hints that each row's next token will be its best one."""
        step.run()

    def _set_cursors(self, positions: Ints, next_slots: Ints) -> None:
        """Set each row's position and first free slot. Call it when `_ancestry` changes shape.

        `_own_slots` holds the slot that each beam writes next, as a flat index into `_ancestry`.
        The three are views of one array, so that a step advances them with one addition.
        """
        rows, beams, slots = self._ancestry.shape
        own = np.arange(rows * beams).reshape(rows, beams) * slots + np.arange(beams)
        own += next_slots[:, None]
        self._cursors = cursors = np.concatenate([positions, next_slots, own.ravel()])
        self._positions, self._next_slots = cursors[:rows], cursors[rows : 2 * rows]
        self._own_slots = cursors[2 * rows :]
        self._strides = np.array([1, beams]).repeat([rows, rows + own.size])
        self.cache_length: int = max(next_slots.tolist())  # the slots that the fullest row uses

    @abstractmethod
    def _bound_step(self, k: int, wanted: int) -> Step:
        """Return the decoder bound to this state, with room in the cache for one more step."""

    @abstractmethod
    def _reorder(self, order: Ints) -> None: ...

    @abstractmethod
    def _merge_tensors(self, other: Self, source_length: int, slots: int) -> None:
        """Append `other`'s memory and cache, in tensors of at least the given lengths."""


class Backend(Protocol):
    graphs: Graphs

    def start(self, sources: Sequence[Ids], beams: int, max_steps: int) -> DecoderState:
        """Begin a batch. Any number may be in progress at once."""

    def release(self) -> None:
        """Free the memory that no batch is using."""


def power_of_two(count: int) -> int:
    """Round up to a power of two."""
    return 1 << (count - 1).bit_length() if count > 1 else 1


def _resized(mask: Bools, slots: int) -> Bools:
    result = np.zeros((*mask.shape[:2], slots), np.bool_)
    result[:, :, : mask.shape[2]] = mask[:, :, :slots]
    return result
