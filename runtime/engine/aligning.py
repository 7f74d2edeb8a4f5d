"""Running the aligner on threads of its own. The engine only gives it the encoder memory."""

import logging
import queue
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from seqport.arrays import Floats
from seqport.errors import Unavailable
from seqport.runtime.backends.aligner import Aligner
from seqport.runtime.backends.cpu.denormals import flush_denormals
from seqport.runtime.backends.sessions import is_out_of_memory
from seqport.runtime.engine.crews import Crews
from seqport.runtime.engine.engine import explain
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.engine.threads import REFUSALS
from seqport.runtime.search.alignment import Alignment

log = logging.getLogger(__name__)

SENTENCES_A_TURN = 8


class AlignerThreads:
    """In a turn, a thread fetches the encoder memory of a few sentences, and aligns them.

    Each memory may take megabytes, and the engine can make them much faster than they are aligned.
    Fetching on demand bounds how many are held. The threads start at their first use.
    """

    def __init__(self, aligner: Aligner, crews: Crews) -> None:
        self._aligner, self._crews, self._engine = aligner, crews, crews.engine
        self._count = self._engine.budget.workers
        self._pool = ThreadPoolExecutor(self._count, "seqport-aligner", flush_denormals)

    def submit(self, sequences: list[Sequence]) -> None:
        """Answer each `Alignment` with its attention weights."""
        self._engine.track(sequences)
        for first in range(self._count):
            self._queue_turn(sequences[first :: self._count])

    def close(self) -> None:
        """The engine must be closed first, so that no thread waits for it."""
        self._pool.shutdown()
        self._aligner.close()

    def _queue_turn(self, sequences: list[Sequence]) -> None:
        try:
            if wanted := [each for each in sequences if not each.is_done]:
                self._pool.submit(self._take_turn, wanted)
        except REFUSALS:
            self._engine.answer(dict.fromkeys(sequences, Unavailable("the aligner has no thread")))

    def _take_turn(self, sequences: list[Sequence]) -> None:
        """The rest go to the back of the queue, so that requests take turns."""
        batch = [each for each in sequences[:SENTENCES_A_TURN] if not each.is_done]
        try:
            self._align(batch)
        except Exception as error:  # such as a closed engine; no caller may hang
            self._engine.answer({each: explain(error, each, "cpu") for each in batch})
        self._queue_turn(sequences[SENTENCES_A_TURN:])

    def _align(self, batch: list[Sequence]) -> None:
        fetched = queue.SimpleQueue[Sequence]()
        request = Request(fetched.put)
        owners = {Sequence(each.task, request): each for each in batch}
        self._crews.submit(list(owners))
        while owners:
            fetch = fetched.get()
            if not (sequence := owners.pop(fetch)).is_done:
                self._engine.answer({sequence: self._outcome(fetch)})

    def _outcome(self, fetch: Sequence) -> Floats | Exception:
        task = cast(Alignment, fetch.task)
        try:
            mask, memory = fetch.result()
            with self._crews.sharing_cores():
                return self._aligner(mask, memory, task.inputs)[:, : len(task.source)]
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold the aligner's session
            if is_out_of_memory(error):
                log.warning("cpu ran out of memory in aligning a sentence; giving up on it")
            return explain(error, fetch, "cpu")
