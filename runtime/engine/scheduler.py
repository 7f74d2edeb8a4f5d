"""Deciding which batch takes the next step. The scheduler itself runs nothing.

Short requests wait in a lane of their own, so long ones can never use up their budget. Running
batches share the workers by fair queueing: the one that has had least goes next.
"""

import itertools
from collections.abc import Iterable
from functools import partial

from seqport.runtime.engine.batch import Batch
from seqport.runtime.engine.budget import Budget, Work
from seqport.runtime.engine.lane import Lane
from seqport.runtime.engine.sequence import Sequence

ADMISSION_INTERVAL = 4  # steps between a lane's new batches, in which arrivals gather
_SHORT = 1 / 8  # of a batch's work
_REFILL = 1 / 4  # of a batch's rows


class Scheduler:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.batches: list[Batch] = []
        self._short, self._long = Lane(budget, is_short=True), Lane(budget, is_short=False)
        self._steps, self._virtual_time = 0, 0.0
        self._running = 0  # batches that have been handed out

    @property
    def waiting(self) -> int:
        return self._short.waiting + self._long.waiting

    def lane_of(self, sequence: Sequence) -> Lane:
        return self._short if sequence.is_short else self._long

    def add(self, sequences: list[Sequence]) -> None:
        """Queue one request's sequences.

        They are sorted, so that batches need little padding, and the longest go first, so that
        the workers finish together.
        """
        if sum((sequence.work for sequence in sequences), Work()).fits(self.budget.work() * _SHORT):
            for sequence in sequences:
                sequence.is_short = True
        self.lane_of(sequences[0]).add(sorted(sequences, key=lambda s: -len(s.task.source)))

    def cancel(self, sequences: Iterable[Sequence]) -> None:
        were_waiting = [self.lane_of(sequence).remove(sequence) for sequence in sequences]
        if not all(were_waiting):
            for batch in self.batches:
                batch.may_hold_cancelled = True

    def next_batch(self, place: int) -> Batch | None:
        """Hand out a batch for one step. The caller returns it with `put_back` or `discard`."""
        ready = [batch for batch in self.batches if batch.place == place and not batch.is_running]
        batch = self._admit(place, ready) if self.waiting else None
        if batch is None:
            if not ready:
                return None
            batch = min(ready, key=lambda each: each.virtual_time)
            if len(self.batches) > self.budget.workers:
                self._merge_into(batch, ready)
        self._steps += 1
        self._virtual_time = batch.virtual_time = max(self._virtual_time, batch.virtual_time)
        batch.is_running = True
        self._running += 1
        return batch

    def extend_turn(self) -> bool:
        """Grant a running batch another step, if no sequence or batch waits. It needs no lock."""
        if self._short.waiting or self._long.waiting or len(self.batches) > self._running:
            return False
        self._steps += 1
        return True

    def put_back(self, batch: Batch, left: Iterable[Sequence]) -> None:
        self._running -= 1
        for sequence in left:
            self.lane_of(sequence).release(sequence)
        if batch.sequences:
            cost = self.budget.step_cost + batch.tokens_processed
            batch.virtual_time += cost / batch.request_count
            batch.is_running = False
        else:
            self.batches.remove(batch)

    def discard(self, batch: Batch, sequences: list[Sequence]) -> None:
        """Forget a batch that failed. Its unfinished sequences wait again, at the front."""
        self._running -= 1
        self.batches.remove(batch)
        for sequence in reversed(sequences):
            lane = self.lane_of(sequence)
            lane.release(sequence)
            if not sequence.is_done:
                lane.add([sequence], at_front=True)

    def _admit(self, place: int, ready: list[Batch]) -> Batch | None:
        is_idle, free_rows = not ready, partial(self._free_rows, ready)
        idle_workers = max(self.budget.workers - len(self.batches), 1) if is_idle else 0
        for lane in self._short, self._long:
            is_due = is_idle or self._steps - lane.last_admission >= ADMISSION_INTERVAL
            if is_due and (sequences := lane.admit(idle_workers, free_rows)):
                lane.last_admission = self._steps
                self.batches.append(Batch(sequences, self._virtual_time, place))
                return self.batches[-1]
        return None

    def _free_rows(self, ready: list[Batch], newcomer: Sequence) -> int:
        """Count the free rows of a batch that it can join, if at least a quarter are free."""
        budget, task = self.budget, newcomer.task
        if not budget.refills or len(self.batches) > budget.workers:
            return 0
        for batch in (each for each in ready if each.key == task.batch_key and each.can_merge):
            longest = max(batch.lengths[0], len(task.source))
            most = min(budget.sentences(task.beams), budget.source_tokens(task.beams) // longest)
            free = int(min(most, batch.size_limit, newcomer.batch_limit)) - len(batch.sequences)
            if free >= max(1, most * _REFILL):
                return free
        return 0

    def _merge_into(self, batch: Batch, ready: list[Batch]) -> None:
        """Every step reads all the weights, so two narrow batches are cheaper as one."""
        others = (each for each in ready if each is not batch and self._gains(batch, each))
        if other := min(others, key=lambda each: len(each.sequences), default=None):
            self.batches.remove(other)
            batch.join(other)

    def _gains(self, *pair: Batch) -> bool:
        (first, second), budget = pair, self.budget
        rows, beams = len(first.sequences) + len(second.sequences), first.beams
        most = min(budget.sentences(beams), first.size_limit, second.size_limit)
        if rows > most or rows * beams > budget.merged_hypotheses:
            return False
        if not (first.can_merge and second.can_merge and first.key == second.key):
            return False
        lengths = first.lengths, second.lengths
        source, cache = itertools.starmap(max, zip(*lengths, strict=True))
        unpadded = sum(len(b.sequences) * sum(own) for b, own in zip(pair, lengths, strict=True))
        padding = rows * (source + cache) - unpadded
        return padding <= budget.merged_padding and rows * source <= budget.source_tokens(beams)
