"""The two ways to wait for the engine: a future for one request, or an iterator over many items."""

import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from collections.abc import Sequence as Items
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from seqport.runtime.engine.budget import Work
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.engine.workers import Workers
from seqport.runtime.search.base import Task

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_BATCHES_SORTED_TOGETHER = 16  # for each worker


class Item(Protocol[T_co]):
    """Some tasks, and the way to make one result from their outcomes."""

    @property
    def tasks(self) -> Items[Task]: ...

    def result(self, outcomes: list[Any]) -> T_co: ...


class Group(Generic[T]):
    """Several items as one, whose result lists theirs."""

    def __init__(self, items: Items[Item[T]]) -> None:
        self._items, self.tasks = items, [task for item in items for task in item.tasks]

    def result(self, outcomes: list[Any]) -> list[T]:
        found = iter(outcomes)
        return [item.result([next(found) for _ in item.tasks]) for item in self._items]


class Job(Generic[T]):
    """One request, which can be measured before it is started."""

    def __init__(
        self, workers: Workers, item: Item[T], on_token: Callable[[int], object] | None = None
    ) -> None:
        self._workers, self._item, self._lock = workers, item, threading.Lock()
        request = Request(self._on_done)
        self._sequences = [Sequence(task, request, on_token) for task in item.tasks]
        self.work = sum((sequence.work for sequence in self._sequences), Work())
        self.sentences = self.unfinished = len(self._sequences)
        self._future: Future[T] = Future()

    def start(self) -> Future[T]:
        """The future fails with the first sequence that does. Cancelling it stops the work."""
        future = self._future
        future.add_done_callback(self._stop)
        self._workers.submit(self._sequences)
        if not self.sentences:
            future.set_result(self._item.result([]))
        return future

    def _on_done(self, sequence: Sequence) -> None:
        with self._lock:
            self.unfinished -= 1
            is_last = not self.unfinished
        with contextlib.suppress(InvalidStateError):  # it was cancelled, or has already failed
            try:
                sequence.result()
                if is_last:
                    outcomes = [each.result() for each in self._sequences]
                    self._future.set_result(self._item.result(outcomes))
            except Exception as error:
                self._future.set_exception(error)

    def _stop(self, future: Future[T]) -> None:
        self._workers.engine.cancel(self._sequences)
        if future.cancelled():
            future.set_running_or_notify_cancel()  # without this, `futures.wait` would not return


@dataclass(slots=True)
class _Pending(Generic[T]):
    item: Item[T]
    sequences: list[Sequence]
    unfinished: int


def run_in_order(
    workers: Workers,
    items: Iterable[Item[T]],
    beams: int = 1,
    progress: Callable[[int], object] = lambda count: None,
    is_ready: Callable[[], bool] = lambda: True,
) -> Iterator[T]:
    """Yield each item's result, reading at most two windows of items ahead.

    `progress(n)` is called when n more items have finished. While `is_ready()` is false, reading
    another item would block, so the results so far are yielded first.
    """
    budget, done = workers.engine.budget, queue.SimpleQueue[Sequence]()
    size = budget.sentences(beams) * budget.workers * _BATCHES_SORTED_TOGETHER
    request, pending, owners = (
        Request(done.put),
        deque[_Pending[T]](),
        dict[Sequence, _Pending[T]](),
    )

    def next_result() -> T:
        first = pending.popleft()
        while first.unfinished:
            (sequence := done.get()).result()
            owner = owners.pop(sequence)
            owner.unfinished -= 1
            if not owner.unfinished:
                progress(1)
        if not first.sequences:
            progress(1)
        return first.item.result([sequence.outcome for sequence in first.sequences])

    try:
        for window in _windows(items, size, is_ready):
            submitted = []
            for item in window:
                sequences = [Sequence(task, request) for task in item.tasks]
                pending.append(_Pending(item, sequences, len(sequences)))
                owners.update(dict.fromkeys(sequences, pending[-1]))
                submitted += sequences
            workers.submit(submitted)
            # The new window keeps the workers busy while the one before is yielded.
            while len(pending) > len(window) or (pending and not is_ready()):
                yield next_result()
        while pending:
            yield next_result()
    finally:
        workers.engine.cancel(owners)


def _windows(
    items: Iterable[Item[T]], tasks: int, is_ready: Callable[[], bool]
) -> Iterator[list[Item[T]]]:
    window, count = [], 0
    for item in items:
        window.append(item)
        if (count := count + max(1, len(item.tasks))) >= tasks or not is_ready():
            yield window
            window, count = [], 0
    if window:
        yield window
