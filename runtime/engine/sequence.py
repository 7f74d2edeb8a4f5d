"""A sequence is one source on its way through the engine. It is known by identity, never by row."""

import math
from collections.abc import Callable
from typing import Any

from seqport.errors import Unavailable
from seqport.runtime.engine.budget import Work
from seqport.runtime.search.base import Task


class Request:
    """The sequences of one caller. The scheduler shares the device fairly between requests.

    `on_done(sequence)` is called once for each sequence that was not cancelled, usually on a
    worker thread. It must not block or raise.
    """

    def __init__(self, on_done: Callable[["Sequence"], object]) -> None:
        self.on_done = on_done
        self.running = 0  # sequences in a batch


class Sequence:
    def __init__(self, task: Task, request: Request) -> None:
        self.task, self.request, self.on_token = task, request, task.on_token
        self.work = Work(task.beams, len(task.source) + task.beams * task.max_steps)
        self.is_short = False  # whether it was submitted with little other work
        self.is_done = False  # answered, failed or cancelled
        self.outcome: Any = None  # the task's result, or an exception
        self.batch_limit = math.inf  # lowered when a batch that holds it fails
        self.lone_failures = 0
        self._streamed: list[int] = []
        self._position = 0

    def result(self) -> Any:
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome

    def restart(self) -> None:
        self._position = 0

    def stream(self, token: int) -> None:
        """Pass a token on, unless it was passed on before a restart."""
        if self._position == len(self._streamed):
            self._streamed.append(token)
            if self.on_token:
                self.on_token(token)
        elif token != self._streamed[self._position]:  # another batch may break a near-tie anew
            raise Unavailable("the stream was interrupted, and could not be resumed")
        self._position += 1
