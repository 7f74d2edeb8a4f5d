"""Sequences that take their steps together. Only a batch knows which row a sequence is in."""

from typing import Any

import numpy as np

from seqport.runtime.backends.backend import Backend, DecoderState
from seqport.runtime.engine.sequence import Sequence
from seqport.runtime.search.base import Search

Outcomes = dict[Sequence, Any]  # of the sequences that left a batch; None if cancelled


class Batch:
    """One worker at a time may use it."""

    _search: Search

    def __init__(self, sequences: list[Sequence], virtual_time: float, place: int = 0) -> None:
        task = sequences[0].task
        self.key, self.beams = task.batch_key, task.beams
        self.place = place  # the number of the device that holds its tensors
        self.size_limit = min(sequence.batch_limit for sequence in sequences)
        self.virtual_time, self.is_running = virtual_time, False
        self.may_hold_cancelled = False
        self.tokens_processed = 0  # by its last step
        self._state: DecoderState | None = None
        self._joining: Batch | None = None
        self._assign(sequences)

    @property
    def can_merge(self) -> bool:
        return self._state is not None and self._state.can_merge and self._search.can_merge

    @property
    def lengths(self) -> tuple[int, int]:
        """The lengths of the encoder memory and the KV cache, to which every row is padded."""
        assert self._state is not None
        return self._state.source_length, self._state.cache_length

    def join(self, other: "Batch") -> None:
        """Take over another batch's sequences. Their tensors are copied at the next step."""
        self._joining = other
        self.size_limit = min(self.size_limit, other.size_limit)
        self.may_hold_cancelled |= other.may_hold_cancelled
        self._assign(self.sequences + other.sequences)

    def grow_cache(self) -> None:
        if self._state:
            self._state.grow()

    def step(self, backend: Backend) -> Outcomes:
        """Encode some of the sources, or else decode one token for every sequence."""
        self.tokens_processed = 0
        state = self._prepare(backend)
        if self.may_hold_cancelled:
            self.may_hold_cancelled = False
            cancelled = {row: None for row, each in enumerate(self.sequences) if each.is_done}
            if len(cancelled) == state.count or (cancelled and state.is_encoded):
                return self._remove(state, cancelled)
            if cancelled:  # rows cannot move until all are encoded
                self.may_hold_cancelled = True
        if not state.is_encoded:
            self.tokens_processed = state.encode()
            return {}
        self.tokens_processed = state.count * self.beams
        ended = self._search.step(state)
        for row, sequence in self._streams:
            try:
                if not isinstance(ended.get(row), Exception):
                    sequence.stream(self._search.latest_token(row))
            except Exception as error:
                ended[row] = error.with_traceback(None)  # which would keep the backend alive
        return self._remove(state, ended) if ended else {}

    def close(self) -> None:
        if self._joining:
            self._joining.close()
        if self._state:
            self._state.close()
        self._state = self._joining = None

    def _prepare(self, backend: Backend) -> DecoderState:
        """Do the allocating and copying that was put off, since the scheduler holds a lock."""
        if self._state is None:
            tasks = [sequence.task for sequence in self.sequences]
            sources, steps = [task.source for task in tasks], max(task.max_steps for task in tasks)
            self._state = backend.start(sources, self.beams, steps)
            self._search = type(tasks[0]).start(tasks, self._state.vocabulary)
        if other := self._joining:
            assert other._state is not None
            self._state.merge(other._state)
            self._search.merge(other._search)
            other.close()
            self._joining = None
        return self._state

    def _remove(self, state: DecoderState, outcomes: dict[int, Any]) -> Outcomes:
        leaving = {self.sequences[row]: outcome for row, outcome in outcomes.items()}
        if len(leaving) == state.count:
            self.close()
            self._assign([])
        else:
            alive = np.ones(state.count, np.bool_)
            alive[list(outcomes)] = False
            order = state.keep(alive)
            self._search.keep(order)
            self._assign([self.sequences[row] for row in order.tolist()])
        return leaving

    def _assign(self, sequences: list[Sequence]) -> None:
        self.sequences = sequences
        self.request_count = len({sequence.request for sequence in sequences})
        self._streams = [(row, each) for row, each in enumerate(sequences) if each.on_token]
