"""Taking one task through all that can happen to a batch on a GPU, whatever the task's length."""

from typing import Any

from seqport.runtime.backends.backend import Backend
from seqport.runtime.engine.batch import Batch, Outcomes
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.search.base import Task


def rehearse(backend: Backend, task: Task, neighbour: Task) -> list[Any]:
    """Return the task's two outcomes: from a cache that grew, and from one merged into that.

    Call it on a thread that may use the backend.
    """
    request = Request(lambda _: None)
    other, early, late = (Sequence(each, request) for each in (neighbour, task, task))
    first, second = Batch([other, early], 0), Batch([late], 0)
    outcomes: Outcomes = {}

    def advance(batch: Batch, steps: int) -> None:
        for _ in range(steps):
            if batch.sequences:
                outcomes.update(batch.step(backend))

    try:
        advance(first, 2)  # the encoder, and one token
        first.grow_cache()
        advance(first, 1)
        advance(second, 2)
        batches = [first, second]
        if first.can_merge and second.can_merge:
            first.join(batches.pop())
        for batch in batches:
            advance(batch, task.max_steps)
    finally:
        first.close()
        second.close()
    return [outcomes[early], outcomes[late]]
