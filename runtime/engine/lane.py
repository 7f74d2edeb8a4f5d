"""A queue of waiting sequences, with a budget for those that it has admitted."""

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator

from seqport.runtime.engine.budget import Budget, Work
from seqport.runtime.engine.sequence import Request, Sequence

_RECOVERY = 1.05  # with each new batch; a shortage of memory may pass


class Lane:
    """Requests take turns. One that does not fit holds up the rest, so that it cannot starve.

    The short lane puts many requests in a batch. The long lane starts batches of one request,
    each within half of the room that is left, so that a later request still finds some.
    """

    def __init__(self, budget: Budget, is_short: bool) -> None:
        self._budget, self._is_short = budget, is_short
        self._queues: dict[Request, OrderedDict[Sequence, None]] = {}  # in the order of turns
        self._ceiling = math.inf  # on running hypotheses, since memory ran out
        self.waiting, self.running = 0, Work()
        self.last_admission = -math.inf  # the scheduler's count of steps at the time

    def add(self, sequences: Iterable[Sequence], at_front: bool = False) -> None:
        for sequence in sequences:
            queue = self._queues.setdefault(sequence.request, OrderedDict())
            queue[sequence] = None
            queue.move_to_end(sequence, last=not at_front)
            self.waiting += 1

    def remove(self, sequence: Sequence) -> bool:
        """Remove a sequence if it is waiting, and return whether it was."""
        queue = self._queues.get(sequence.request)
        if queue is None or sequence not in queue:
            return False
        del queue[sequence]
        if not queue:
            del self._queues[sequence.request]
        self.waiting -= 1
        return True

    def release(self, sequence: Sequence) -> None:
        self.running -= sequence.work
        sequence.request.running -= 1

    def shrink(self) -> None:
        """Memory ran out: from now on, admit half as much as is running."""
        self._ceiling = max(1, self.running.hypotheses / 2)

    def admit(self, idle_workers: int, free_rows: Callable[[Sequence], int]) -> list[Sequence]:
        """Take the sequences of a new batch, if there is room.

        A request that already has a batch gets another only if a worker would otherwise idle, or to
        refill the `free_rows` of one that it can join.
        """
        request = next((each for each in self._queues if not each.running), None)
        is_refill = request is None and not idle_workers
        if (request := request or next(iter(self._queues), None)) is None:
            return []
        rows = free_rows(next(iter(self._queues[request]))) if is_refill else math.inf
        batch = self._fill(request, idle_workers, rows) if rows else []
        for sequence in batch:
            self.remove(sequence)
            self.running += sequence.work
            sequence.request.running += 1
        if batch:
            self._ceiling *= _RECOVERY
            if request in self._queues:
                self._queues[request] = self._queues.pop(request)
        return batch

    def _fill(self, request: Request, idle_workers: int, rows: float) -> list[Sequence]:
        first, budget = next(iter(self._queues[request])), self._budget
        key, beams = first.task.batch_key, first.task.beams
        batches = budget.workers / 2 if self._is_short else budget.workers + 1
        free = budget.work(beams) * batches - self.running
        headroom = self._ceiling - self.running.hypotheses
        if self.running.hypotheses and not (first.work.fits(free) and beams <= headroom):
            return []
        room, most = free if self._is_short else free * 0.5, budget.work(beams)
        room = Work(min(room.hypotheses, most.hypotheses, headroom), min(room.slots, most.slots))
        available = self.waiting if self._is_short else len(self._queues[request])
        size = min(rows, budget.sentences(beams), math.ceil(available / max(idle_workers, 1)))
        batch, longest, tokens = list[Sequence](), 0, budget.source_tokens(beams)
        for sequence in self._candidates(request, key):
            size = min(size, sequence.batch_limit)
            fits = len(batch) < size and sequence.work.fits(room)
            longest, room = max(longest, len(sequence.task.source)), room - sequence.work
            fits = fits and (len(batch) + 1) * longest <= tokens
            if batch and not fits:
                break
            batch.append(sequence)
        return batch

    def _candidates(self, request: Request, key: object) -> Iterator[Sequence]:
        others = (q for each, q in self._queues.items() if each is not request and self._is_short)
        for queue in itertools.chain([self._queues[request]], others):
            yield from itertools.takewhile(lambda each: each.task.batch_key == key, queue)
