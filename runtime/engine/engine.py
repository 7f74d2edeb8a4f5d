"""The engine: submit, cancel and step. Every sequence is answered once, or cancelled."""

import logging
import threading
import traceback
from collections.abc import Callable, Iterable

from seqport.errors import DecodingFailed, SeqportError, Unavailable, first_line
from seqport.runtime.backends.backend import Backend
from seqport.runtime.backends.sessions import is_out_of_memory
from seqport.runtime.engine.batch import Batch, Outcomes
from seqport.runtime.engine.budget import Budget
from seqport.runtime.engine.scheduler import Scheduler
from seqport.runtime.engine.sequence import Sequence

log = logging.getLogger(__name__)

_LONE_ATTEMPTS = 3  # for a sequence that runs out of memory while others hold some


class Engine:
    """It owns no thread. Any thread may submit and cancel, and each worker may step.

    There is a backend for each device. Any may start a batch, which then stays in that place.
    """

    def __init__(self, backends: list[Backend], device: str, budget: Budget) -> None:
        self.backends, self.device, self.budget = backends, device, budget
        self.on_step: Callable[[int], object] | None = None  # called with each batch's size
        self._scheduler, self._lock = Scheduler(budget), threading.Lock()
        self._unfinished: set[Sequence] = set()
        # Not a set, since a worker may take a batch before the last one has removed it from here.
        self._stepping: list[Batch] = []
        self._aborted: list[Batch] = []  # which still hold their device's memory
        self._is_closed = False

    @property
    def load(self) -> int:
        """The number of sequences that wait or run."""
        with self._lock:
            return self._scheduler.waiting + sum(len(b.sequences) for b in self._scheduler.batches)

    def parallelism(self, place: int) -> int:
        """The most workers that could find something to do there."""
        scheduler = self._scheduler
        return scheduler.waiting + [batch.place for batch in tuple(scheduler.batches)].count(place)

    def submit(self, sequences: list[Sequence]) -> None:
        """Queue sequences of one request."""
        with self._lock:
            self._accept(sequences)
            if sequences:
                self._scheduler.add(sequences)

    def track(self, sequences: list[Sequence]) -> None:
        """Accept sequences that another thread will `answer`, unless they are cancelled or fail."""
        with self._lock:
            self._accept(sequences)

    def answer(self, outcomes: Outcomes) -> None:
        with self._lock:
            answered = self._settle(outcomes)
        _deliver(answered)

    def cancel(self, sequences: Iterable[Sequence]) -> None:
        """A running sequence leaves its batch before that batch's next step."""
        with self._lock:
            self._scheduler.cancel(self._settle(dict.fromkeys(sequences)))

    def step(self, place: int = 0, may_repeat: Callable[[], bool] = lambda: False) -> bool:
        """Run one step of one batch. Return False if there was nothing for this worker to do.

        While `may_repeat()` is true, and the scheduler would have no choice to make, the batch
        takes further steps.
        """
        if self._aborted:
            self.close_aborted(place)
        with self._lock:
            scheduler = self._scheduler  # `abort` may replace it during the step
            if (batch := scheduler.next_batch(place)) is None:
                return bool(self._closable(place))  # an abort may have just left some
            self._stepping.append(batch)
        sequences = batch.sequences
        try:
            while True:
                if self.on_step:
                    self.on_step(len(sequences))
                outcomes = batch.step(self.backends[place])
                if outcomes or scheduler is not self._scheduler:
                    break
                if not (may_repeat() and scheduler.extend_turn()):
                    break
        except Exception as error:
            answered = self._recover(scheduler, batch, sequences, error)
        else:
            with self._lock:
                scheduler.put_back(batch, outcomes)
                answered = self._settle(outcomes)
        finally:
            self._stepping.remove(batch)
        _deliver(answered)
        return True

    def abort(self, error: Exception) -> None:
        """Fail every sequence that waits or runs, and start afresh.

        Any thread may call it. The batches give their memory back at their device's next step.
        """
        with self._lock:
            answered = self._settle(dict.fromkeys(self._unfinished, error))
            self._aborted += self._scheduler.batches
            self._scheduler = Scheduler(self.budget)
        _deliver(answered)

    def close_aborted(self, place: int) -> None:
        """Call it on a thread that may use that device."""
        with self._lock:
            batches = self._closable(place)
            self._aborted = [batch for batch in self._aborted if batch not in batches]
        for batch in batches:
            batch.close()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.abort(Unavailable("the translator is closed"))

    def free_backend(self, place: int) -> None:
        """Free the last backend, once the engine is closed, on a thread that may use its device."""
        self.close_aborted(place)
        del self.backends[place:]

    def _closable(self, place: int) -> list[Batch]:
        return [b for b in self._aborted if b.place == place and b not in self._stepping]

    def _accept(self, sequences: list[Sequence]) -> None:
        if self._is_closed:
            raise Unavailable("the translator is closed")
        self._unfinished.update(sequences)

    def _settle(self, outcomes: Outcomes) -> list[Sequence]:
        """Record the outcome of each sequence that has none yet, and return those sequences."""
        settled = [sequence for sequence in outcomes if not sequence.is_done]
        for sequence in settled:
            sequence.is_done, sequence.outcome = True, outcomes[sequence]
            self._unfinished.discard(sequence)
        return settled

    def _recover(
        self, scheduler: Scheduler, batch: Batch, sequences: list[Sequence], error: Exception
    ) -> list[Sequence]:
        """Start a failed batch again in halves, until the sequence that causes it is alone."""
        traceback.clear_frames(error.__traceback__)  # they hold the batch's tensors
        batch.close()
        if out_of_memory := is_out_of_memory(error):
            self.backends[batch.place].release()
        with self._lock:
            lone, lanes = sequences[0], set(map(scheduler.lane_of, sequences))
            if len(sequences) == 1:
                lone.lone_failures += 1
            crowded = out_of_memory and len(scheduler.batches) > 1
            retry = len(sequences) > 1 or (crowded and lone.lone_failures < _LONE_ATTEMPTS)
            answered = [] if retry else self._settle({lone: explain(error, lone, self.device)})
            for lane in lanes if retry and out_of_memory else ():
                lane.shrink()
            for sequence in sequences:
                sequence.batch_limit = max(1, len(sequences) // 2)
                sequence.restart()
            scheduler.discard(batch, sequences)
        if out_of_memory:
            action = "retrying in smaller batches" if retry else "giving up on it"
            log.warning(
                "%s ran out of memory with %d sentence(s) of %d beam(s); %s",
                *(self.device, len(sequences), batch.beams, action),
            )
        return answered


def explain(error: Exception, sequence: Sequence, device: str) -> Exception:
    """Return the error that a sequence's caller should see."""
    if isinstance(error, SeqportError):
        return error
    if is_out_of_memory(error):
        return Unavailable(
            f"{device} has not enough memory for one sentence of "
            f"{len(sequence.task.source)} tokens with {sequence.task.beams} beam(s)"
        )
    failure = DecodingFailed(f"decoding failed: {first_line(error)}")
    failure.__cause__ = error
    return failure


def _deliver(answered: list[Sequence]) -> None:
    for sequence in answered:
        sequence.request.on_done(sequence)
