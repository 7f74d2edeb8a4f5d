"""All that a search knows of the model: start a batch, take a step, drop finished rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from seqport.errors import CheckFailed
from seqport.padding import Ids
from seqport.runtime.graphs import Graphs, Step

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]


class Candidates(NamedTuple):
    """A logit less its row's `log_normalizer` is a log-probability."""

    ids: Ints  # [rows, beams, k], best first
    logits: Floats
    wanted_logits: Floats  # [rows, beams, wanted]
    log_normalizer: Floats  # [rows, beams, 1]


class Decoding(ABC):
    """One batch in progress.

    At each step a sentence's beams write the next free slots of its cache. Choosing parents moves
    nothing: it only changes which slots a beam may see.
    """

    _rows: slice | Ints  # where the live rows lie in the bound step

    def __init__(self, count: int, beams: int, vocabulary: int) -> None:
        self.count, self.beams, self.vocabulary = count, beams, vocabulary
        self._position = 0
        self._ancestry = np.zeros((count, beams, 0), np.bool_)
        self._next_slots = np.tile(np.arange(beams), (count, 1))

    def step(
        self, tokens: Ints, parents: Ints | None = None, k: int = 1, wanted: Ints | None = None
    ) -> Candidates:
        """Feed [rows, beams] tokens, each continuing the beam in `parents` (by default its own).

        The result is valid until the next call.
        """
        k, width = min(k, self.vocabulary), 0 if wanted is None else wanted.shape[2]
        if parents is not None:  # first, so that slots which no child inherits count as free
            self._ancestry = self._ancestry[np.arange(self.count)[:, None], parents]
        step = self._step_for(min(power_of_two(k), self.vocabulary), power_of_two(width))
        inputs, rows = step.inputs, self._rows
        inputs["tokens"][rows] = tokens
        inputs["positions"].fill(self._position)
        inputs["slots"][rows] = self._next_slots[:, 0]
        inputs["target_mask"][rows] = self._claim_slots(step.shape.slots)
        if wanted is not None:
            inputs["wanted_ids"][rows, :, :width] = wanted
        step.run()
        self._position += 1
        self._next_slots += self.beams
        outputs = step.outputs
        normalizer = outputs["log_normalizer"][rows]
        if not math.isfinite(normalizer.sum()):
            raise CheckFailed(
                "the decoder gave a score that is not a finite number; "
                "if this bundle is fp16, export it as fp32"
            )
        return Candidates(
            outputs["top_ids"][rows, :, :k],
            outputs["top_logits"][rows, :, :k],
            outputs["wanted_logits"][rows, :, :width],
            normalizer,
        )

    def keep(self, alive: NDArray[np.bool_]) -> Ints:
        """Drop the other rows. Return the rows that remain, in their new order."""
        self.count = int(alive.sum())
        order = np.arange(self.count)
        order[~alive[: self.count]] = self.count + np.flatnonzero(alive[self.count :])
        self._ancestry, self._next_slots = self._ancestry[order], self._next_slots[order]
        self._reorder(order)
        return order

    def _claim_slots(self, slots: int) -> NDArray[np.bool_]:
        """Give each beam a slot of its own, beside those that it inherits."""
        rows = np.arange(self.count)[:, None]
        if extra := slots - self._ancestry.shape[2]:
            self._ancestry = np.pad(self._ancestry, ((0, 0), (0, 0), (0, extra)))
        self._ancestry[rows, np.arange(self.beams), self._next_slots] = True
        return self._ancestry

    def _close_gaps(self) -> tuple[Ints, Ints, Ints]:
        """Free the slots that no beam sees any more, as most are once beams share ancestors.

        The others keep their order. Return the row, old place and new place of each that moves.
        """
        seen = self._ancestry.any(axis=1)
        places = seen.cumsum(axis=1) - 1
        rows, old = np.nonzero(seen & (places != np.arange(seen.shape[1])))
        new, visibility = places[rows, old], self._ancestry[rows, :, old]
        self._ancestry[rows, :, old] = False
        self._ancestry[rows, :, new] = visibility
        self._next_slots = places[:, -1:] + 1 + np.arange(self.beams)
        return rows, old, new

    @abstractmethod
    def _step_for(self, k: int, wanted: int) -> Step:
        """A bound step with room for the current position."""

    @abstractmethod
    def _reorder(self, order: Ints) -> None:
        """Rows from the end fill the gaps; every other row keeps its place."""


class Engine(Protocol):
    graphs: Graphs

    def start(self, sources: Sequence[Ids], beams: int) -> Decoding:
        """Run the encoder."""

    def release(self) -> None:
        """Give back the memory that is held between batches."""


def power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()
