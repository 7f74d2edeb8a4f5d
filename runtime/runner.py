"""Running jobs on batches of sources: the threads, the order of results, and lack of memory."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from seqport.errors import SeqportError, first_line
from seqport.manifest import Manifest
from seqport.padding import Ids
from seqport.runtime import engines
from seqport.runtime.batching import Budget, plan_batches
from seqport.runtime.decoding import Decoding, Engine
from seqport.runtime.denormals import flush_denormals
from seqport.runtime.sessions import is_out_of_memory
from seqport.runtime.settings import RunSettings, available_cores

_BATCHES_SORTED_TOGETHER = 16
_CUDA_THREAD = ThreadPoolExecutor(1, "seqport-cuda")  # it starts at its first job


class Item(Protocol):
    @property
    def ids(self) -> Ids:
        """The source; empty for an item that needs no decoding."""


T = TypeVar("T", bound=Item)
R = TypeVar("R")
Job = Callable[[Decoding, Sequence[T]], Sequence[R]]


class Runner:
    """A bundle's graphs on one device. Threads may share it.

    On the CPU, workers decode separate batches with the same sessions and weights. On CUDA one
    thread makes every call of the process: captured graphs belong to a thread, and another could
    break a capture.
    """

    def __init__(self, bundle: Path, manifest: Manifest, settings: RunSettings) -> None:
        self._settings = settings
        self.device = engines.choose_device(settings.device, manifest)
        threads = settings.threads or available_cores()
        self.workers = min(settings.workers or threads, threads) if self.device.kind == "cpu" else 1
        on_cpu = self.device.kind == "cpu"
        self._threads = (
            ThreadPoolExecutor(self.workers, "seqport", flush_denormals) if on_cpu else _CUDA_THREAD
        )
        self._failed_load = math.inf  # the least that ran out of memory
        self.engine: Engine
        if on_cpu:  # each worker also computes, as one of the pool
            self.engine = engines.open_on_cpu(bundle, manifest, threads - self.workers + 1)
        else:
            self.engine = self.call(engines.open_on_cuda, bundle, manifest, self.device, settings)

    def budget(self, beams: int) -> Budget:
        return Budget.choose(self._settings, self.device, beams)

    def call(self, function: Callable[..., R], *arguments: object) -> R:
        """Run a function on a thread that may use the device."""
        return self._threads.submit(function, *arguments).result()

    def submit(self, job: Job[T, R], batch: list[T], beams: int = 1) -> Future[list[R]]:
        """Queue one batch, none of whose items is empty."""
        self._failed_load *= 1.05  # a shortage may pass, so larger batches get another try
        return self._threads.submit(self._run, job, batch, beams)

    def map(
        self,
        job: Job[T, R],
        items: Iterable[T],
        beams: int = 1,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Iterator[tuple[T, R | None]]:
        """Yield each item with its result, in order, reading only a bounded way ahead."""
        budget, items = self.budget(beams), iter(items)
        size = budget.sentences * self.workers * _BATCHES_SORTED_TOGETHER
        queued: deque[tuple[list[T], list[tuple[list[int], Future[list[R]]]]]] = deque()
        try:
            while (window := list(itertools.islice(items, size))) or queued:
                if window:
                    batches = plan_batches([len(i.ids) for i in window], budget, self.workers)
                    work = [(b, self.submit(job, [window[i] for i in b], beams)) for b in batches]
                    queued.append((window, work))
                if len(queued) > 1 or not window:  # the next window keeps the workers busy
                    yield from _collect(*queued[0], progress)
                    queued.popleft()
        finally:
            for _, work in queued:
                for _, future in work:
                    future.cancel()

    def close(self) -> None:
        if self._threads is _CUDA_THREAD:
            self.call(self.engine.release)
        else:
            self._threads.shutdown(cancel_futures=True)

    def _run(self, job: Job[T, R], batch: list[T], beams: int) -> list[R]:
        """Run one batch; in halves, if it does not fit in memory."""
        load = len(batch) * beams * max(len(item.ids) for item in batch)
        if load < self._failed_load or len(batch) == 1:
            try:
                return list(job(self.engine.start([item.ids for item in batch], beams), batch))
            except SeqportError:
                raise
            except Exception as error:
                if not is_out_of_memory(error):
                    raise SeqportError(f"decoding failed: {first_line(error)}") from error
            self.engine.release()
            if len(batch) == 1:
                raise SeqportError(
                    f"{self.device} has not enough memory for one sentence of {len(batch[0].ids)} "
                    f"tokens with {beams} beam(s)"
                )
            self._failed_load = load
        half = len(batch) // 2
        return self._run(job, batch[:half], beams) + self._run(job, batch[half:], beams)


def _collect(
    window: list[T],
    work: list[tuple[list[int], Future[list[R]]]],
    progress: Callable[[int], object],
) -> Iterator[tuple[T, R | None]]:
    results: dict[int, R] = {}
    for batch, future in work:
        results.update(zip(batch, future.result(), strict=True))
        progress(len(batch))
    progress(len(window) - len(results))
    return ((item, results.get(i)) for i, item in enumerate(window))
