"""Admission control: the server accepts only as much work as its queue holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from seqport.runtime import Backlog, Job, Work
from seqport.serve.settings import Refusal

_LARGEST_SHARE = 0.75  # of the queue, for one request's options; the rest stays open to others


class _Rate(NamedTuple):
    """How one job's work is counted."""

    default: Work  # the most that an ordinary sentence asks for
    discount: float = 1.0  # below 1 if the job's options ask for more than the largest share

    def weigh(self, backlog: Backlog) -> float:
        work, default = backlog.work, self.default
        asked = max(work.hypotheses / default.hypotheses, work.slots / default.slots)
        return max(backlog.sentences, asked * self.discount)


class Admission:
    """Work is counted in sentences at the server's default options.

    A sentence that asks for n times the hypotheses, or n times the cache slots, counts as n. A job
    is admitted on its first round. Its later rounds, such as retries with beams, are counted as
    they come and are never refused, so they can take the load past the queue's size.
    """

    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self._rates: dict[Job[Any], _Rate] = {}

    @property
    def load(self) -> float:
        return sum(rate.weigh(job.backlog) for job, rate in self._rates.items())

    def require_room(self, work: float = 1) -> None:
        if self.load + work > self._max_queue:
            raise Refusal(429, "the server is full; try again shortly")

    @contextmanager
    def admit(self, job: Job[Any], default: Work) -> Iterator[None]:
        """Count a job until the block ends. `default` is an ordinary sentence's most work."""
        asked = _Rate(default).weigh(job.backlog)
        work = max(job.backlog.sentences, min(asked, _LARGEST_SHARE * self._max_queue))
        self.require_room(work)
        self._rates[job] = _Rate(default, work / asked if asked else 1.0)
        try:
            yield
        finally:
            del self._rates[job]
