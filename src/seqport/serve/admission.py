"""Admission control: the server accepts only as much work as its queue holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from seqport.runtime import Job, Work
from seqport.serve.settings import Refusal

_LARGEST_SHARE = 0.75  # of the queue, for one request's options; the rest stays open to others


class Admission:
    """Work is counted in sentences at the server's default options.

    A sentence that asks for n times the hypotheses, or n times the cache slots, counts as n.
    """

    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self._weights: dict[Job[Any], float] = {}  # of each of a job's sentences

    @property
    def load(self) -> float:
        return sum(job.unfinished * weight for job, weight in self._weights.items())

    def require_room(self, work: float = 1) -> None:
        if self.load + work > self._max_queue:
            raise Refusal(429, "the server is full; try again shortly")

    @contextmanager
    def admit(self, job: Job[Any], default: Work) -> Iterator[None]:
        """Count a job until the block ends. `default` is an ordinary sentence's most work."""
        asked = max(job.work.hypotheses / default.hypotheses, job.work.slots / default.slots)
        work = max(job.sentences, min(asked, _LARGEST_SHARE * self._max_queue))
        self.require_room(work)
        self._weights[job] = work / max(job.sentences, 1)
        try:
            yield
        finally:
            del self._weights[job]
