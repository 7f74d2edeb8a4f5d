"""Gathering the lines of concurrent requests into batches. It lives on the event loop.

A free worker starts at once on whatever waits, so batches grow only while the workers are busy.
A line is answered when it ends, and does not wait for the longest of its batch.
"""

import asyncio
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from seqport.codec import Source
from seqport.runtime.call import Call, Result
from seqport.runtime.decoding import Ints
from seqport.runtime.runner import Runner
from seqport.runtime.search import Bools, Hypothesis
from seqport.serve.settings import Refusal


@dataclass(eq=False)
class Ticket:
    """A request. Cancelling `done` takes its lines out of the queue and out of running batches."""

    call: Call
    sources: Sequence[Source]
    on_token: Callable[[int], object] | None = None
    done: "asyncio.Future[list[Result]]" = field(default_factory=asyncio.Future)

    def __post_init__(self) -> None:
        self.results = {
            i: self.call.result(s, None) for i, s in enumerate(self.sources) if not s.ids
        }
        lines = (i for i, source in enumerate(self.sources) if source.ids)
        self.waiting = deque(sorted(lines, key=lambda i: len(self.sources[i].ids)))

    def settle(self) -> None:
        if len(self.results) == len(self.sources) and not self.done.done():
            self.done.set_result([self.results[i] for i in range(len(self.sources))])


Row = tuple[Ticket, int]


class Scheduler:
    def __init__(self, runner: Runner, max_queue: int, on_batch: Callable[[int], object]) -> None:
        self._runner, self._max_queue, self._on_batch = runner, max_queue, on_batch
        self._turns: deque[Ticket] = deque()
        self._running: set[asyncio.Task[None]] = set()
        self._unfinished: dict[Ticket, int] = {}  # each request's lines that wait or run

    @property
    def load(self) -> int:
        return sum(self._unfinished.values())

    def require_room(self, lines: int = 1) -> None:
        if self.load + lines > self._max_queue:
            raise Refusal(429, "the server is full; try again shortly")

    def submit(self, ticket: Ticket) -> None:
        self.require_room(lines := len(ticket.waiting))
        self._unfinished[ticket] = lines
        ticket.done.add_done_callback(lambda _: self._release(ticket))
        ticket.settle()
        if lines:
            self._turns.append(ticket)
            self._dispatch()

    def _release(self, ticket: Ticket) -> None:
        del self._unfinished[ticket]
        if ticket in self._turns:
            self._turns.remove(ticket)

    def _dispatch(self, finished: "asyncio.Task[None] | None" = None) -> None:
        self._running -= {finished}
        while self._turns and len(self._running) < self._runner.workers:
            task = asyncio.create_task(self._run(self._next_batch()))
            self._running.add(task)
            task.add_done_callback(self._dispatch)

    def _next_batch(self) -> list[Row]:
        """The line whose turn it is, and those nearest to it in length among the next few."""
        options = self._turns[0].call.options
        budget = self._runner.budget(options.beams)
        first, *others = itertools.islice(self._in_turn(), 3 * budget.sentences // 2)
        others.sort(key=lambda row: abs(_length(row) - _length(first)))
        batch, longest = [first], _length(first)
        for row in others[: budget.sentences - 1]:
            if (len(batch) + 1) * max(longest, _length(row)) <= budget.tokens:
                batch.append(row)
                longest = max(longest, _length(row))
        for ticket, line in batch:
            ticket.waiting.remove(line)
        served = dict.fromkeys(ticket for ticket, _ in batch)  # these go to the back
        order = [*(ticket for ticket in self._turns if ticket not in served), *served]
        self._turns = deque(ticket for ticket in order if ticket.waiting)
        return batch

    def _in_turn(self) -> Iterator[Row]:
        """A line from each request in turn, so that a long one cannot starve the short."""
        alike = [t for t in self._turns if t.call.options == self._turns[0].call.options]
        rounds = itertools.zip_longest(*(zip(itertools.repeat(t), t.waiting) for t in alike))
        return (row for rows in rounds for row in rows if row)

    async def _run(self, batch: list[Row]) -> None:
        call, loop = batch[0][0].call, asyncio.get_running_loop()

        def listener(rows: Ints, tokens: Ints) -> Bools:  # on the worker's thread
            tickets = [batch[row][0] for row in rows.tolist()]
            for ticket, token in zip(tickets, tokens.tolist(), strict=True):
                if ticket.on_token:
                    loop.call_soon_threadsafe(ticket.on_token, token)
            return np.array([not ticket.done.done() for ticket in tickets])

        def on_early_end(row: int, hypotheses: list[Hypothesis]) -> None:  # likewise
            loop.call_soon_threadsafe(self._answer, batch[row], hypotheses)

        self._on_batch(len(batch))
        sources = [ticket.sources[line] for ticket, line in batch]
        job = partial(call.decode, listener=listener, on_early_end=on_early_end)
        try:
            found = await asyncio.wrap_future(self._runner.submit(job, sources, call.options.beams))
        except Exception as error:
            await self._blame(batch, error)
            return
        for row, hypotheses in zip(batch, found, strict=True):
            self._answer(row, hypotheses)

    def _answer(self, row: Row, hypotheses: list[Hypothesis]) -> None:
        ticket, line = row
        if not ticket.done.done() and line not in ticket.results:
            self._unfinished[ticket] -= 1
            ticket.results[line] = ticket.call.result(ticket.sources[line], hypotheses)
            ticket.settle()

    async def _blame(self, batch: list[Row], error: Exception) -> None:
        """Try each request of a failed batch alone. A stream then gets only its final result."""
        tickets = dict.fromkeys(ticket for ticket, _ in batch)
        for ticket in (ticket for ticket in tickets if not ticket.done.done()):
            if len(tickets) == 1:
                ticket.done.set_exception(error)
            else:
                ticket.on_token = None
                await self._run([row for row in batch if row[0] is ticket])


def _length(row: Row) -> int:
    return len(row[0].sources[row[1]].ids)
