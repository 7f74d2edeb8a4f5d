"""The two ways to wait for the engine: a future for one request, or an iterator over many."""

import contextlib
import itertools
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from collections.abc import Sequence as Items
from concurrent.futures import Future, InvalidStateError
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from seqport.runtime.engine import shutdown
from seqport.runtime.engine.budget import Work
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.engine.threads import SerialQueue
from seqport.runtime.engine.workers import Workers
from seqport.runtime.search.base import Task

T = TypeVar("T")
# It yields tasks, is sent their outcomes, may yield more in the light of those, and returns.
Plan = Generator[Items[Task], list[Any], T]

_BATCHES_SORTED_TOGETHER = 16  # for each worker


def outcome_of(task: Task) -> Plan[Any]:
    [outcome] = yield [task]
    return outcome


def together(plans: Iterable[Plan[T]]) -> Plan[list[T]]:
    """Run plans side by side, so that their tasks share batches."""
    waiting = runs = list(map(_Run, plans))
    while waiting := [run for run in waiting if run.tasks]:
        outcomes = iter((yield [task for run in waiting for task in run.tasks]))
        for run in waiting:
            run.resume([next(outcomes) for _ in run.tasks])
    return [run.result for run in runs]


class _Run(Generic[T]):
    """A plan in progress. It has no tasks once it has a result."""

    result: T

    def __init__(self, plan: Plan[T]) -> None:
        self._plan = plan
        self.sequences: list[Sequence] = []
        self.unfinished = 0
        self.resume(None)

    def resume(self, outcomes: Any) -> None:
        try:
            self.tasks = self._plan.send(outcomes)
        except StopIteration as end:
            self.tasks, self.result = (), end.value

    def next_sequences(self, request: Request) -> list[Sequence]:
        """Hand over the outcomes of the last sequences, and make those of the next tasks."""
        if self.sequences:
            self.resume([sequence.result() for sequence in self.sequences])
        self.sequences = [Sequence(task, request) for task in self.tasks]
        self.unfinished = len(self.sequences)
        return self.sequences


class Backlog(NamedTuple):
    """The sequences of a job's current round that wait or run, and what they ask for."""

    sentences: int
    work: Work


class Job(Generic[T]):
    """One request, whose first tasks can be measured before it is started.

    Any thread may read `backlog`. It is never empty between two rounds, since the last sequence of
    one stays in it until the plan has given the next.

    The engine only queues its tokens and outcomes. A text thread takes them in order, resumes the
    plan, and runs the future's callbacks.
    """

    def __init__(self, workers: Workers, plan: Plan[T]) -> None:
        self._workers: Workers | None = workers  # until the end, so that a future keeps no model
        self._events = SerialQueue(workers.text_threads)
        self._request = Request(partial(self._post, self._on_done))
        self._future = Future[T]()
        self._run = _Run(plan)
        self._next_round()

    def start(self) -> Future[T]:
        """The future fails with the first sequence that does. Cancelling it stops the work."""
        try:
            self._future.add_done_callback(partial(self._stop, shutdown.postpone()))
            self._submit(self._run.sequences)
        except BaseException:
            self._future.cancel()
            raise
        return self._future

    def _next_round(self) -> list[Sequence]:
        sequences = self._run.next_sequences(self._request)
        self.backlog = Backlog(len(sequences), sum((each.work for each in sequences), Work()))
        return sequences

    def _submit(self, sequences: list[Sequence]) -> None:
        if (workers := self._workers) is None:
            return
        for sequence in sequences:
            if sequence.on_token:
                sequence.on_token = partial(self._post, sequence.on_token)
        workers.submit(sequences)
        if not sequences:
            self._future.set_result(self._run.result)
        elif self._future.done():  # it was cancelled between two rounds
            workers.engine.cancel(sequences)

    def _post(self, handler: Callable[[Any], object], event: object) -> None:
        self._events.put(partial(self._handle, handler, event))

    def _handle(self, handler: Callable[[Any], object], event: object) -> None:
        try:
            if not self._future.done():
                handler(event)
        except BaseException as error:  # even a callback's SystemExit must not stop the queue
            with contextlib.suppress(InvalidStateError):  # it has ended meanwhile
                self._future.set_exception(error)

    def _on_done(self, sequence: Sequence) -> None:
        sequence.result()
        self._run.unfinished -= 1
        if self._run.unfinished:
            self.backlog = Backlog(self._run.unfinished, self.backlog.work - sequence.work)
        else:
            self._submit(self._next_round())

    def _stop(self, allow_exit: Callable[[], None], future: Future[T]) -> None:
        if self._workers:
            self._workers.engine.cancel(self._run.sequences)
        self._workers = None
        if future.cancelled():
            future.set_running_or_notify_cancel()  # without this, `futures.wait` would not return
            allow_exit()
        else:
            self._events.put(allow_exit)  # after the other callbacks, which may start more work


def run_in_order(
    workers: Workers,
    plans: Iterable[Plan[T]],
    beams: int = 1,
    progress: Callable[[int], object] = lambda count: None,
    is_ready: Callable[[], bool] = lambda: True,
) -> Iterator[T]:
    """Yield each plan's result, reading at most two windows of plans ahead.

    `progress(n)` is called when n more plans have finished. While `is_ready()` is false, reading
    another would block, so the results so far are yielded first. Plans run on the caller's thread.
    """
    budget = workers.engine.budget
    done = queue.SimpleQueue[Sequence]()
    batches = (min(budget.first_window * 2**n, _BATCHES_SORTED_TOGETHER) for n in range(5))
    counts = itertools.chain(batches, itertools.repeat(_BATCHES_SORTED_TOGETHER))
    sizes = (count * budget.sentences(beams) * budget.workers for count in counts)
    request = Request(done.put)
    pending = deque[_Run[T]]()
    owners: dict[Sequence, _Run[T]] = {}

    def submit(runs: Iterable[_Run[T]]) -> None:
        submitted = []
        for run in runs:
            submitted += run.next_sequences(request)
            owners.update(dict.fromkeys(run.sequences, run))
            if not run.sequences:
                progress(1)
        if submitted:
            workers.submit(submitted)

    def answered() -> Iterator[_Run[T]]:
        """Wait for one sequence, and yield the runs that it and any others have completed."""
        for sequence in [done.get(), *(done.get() for _ in range(done.qsize()))]:
            sequence.result()
            (run := owners.pop(sequence)).unfinished -= 1
            if not run.unfinished:
                yield run

    def next_result() -> T:
        while pending[0].tasks:
            submit(answered())
        return pending.popleft().result

    try:
        for window in _windows(map(_Run, plans), sizes, is_ready):
            pending.extend(window)
            submit(window)
            # The new window keeps the workers busy while the one before is yielded.
            while len(pending) > len(window) or (pending and not is_ready()):
                yield next_result()
        while pending:
            yield next_result()
    finally:
        workers.engine.cancel(owners)


def _windows(
    runs: Iterable[_Run[T]], sizes: Iterator[int], is_ready: Callable[[], bool]
) -> Iterator[list[_Run[T]]]:
    window, room = [], next(sizes)
    for run in runs:
        window.append(run)
        if (room := room - max(1, len(run.tasks))) <= 0 or not is_ready():
            yield window
            window, room = [], next(sizes)
    if window:
        yield window
