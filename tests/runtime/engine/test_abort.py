"""Aborted batches give their device's blocks back, and never during a step."""

import pytest

from seqport import SeqportError
from seqport.runtime.engine.scheduler import Scheduler
from tests.support.engines import SteppedEngine, backend_of, with_cuda_logic
from tests.support.paths import SAMPLE

SLOW = {"min_new_tokens": 100, "max_new_tokens": 100}


def lent(translator):
    return len(backend_of(translator).pool._lent)


def test_only_a_worker_returns_the_blocks_and_only_of_idle_batches(bundle):
    translator, counts = with_cuda_logic(bundle), []
    engine = SteppedEngine(translator)
    sequences = engine.ask(SAMPLE[:1], **SLOW) + engine.ask(SAMPLE[:1], beams=2, **SLOW)
    engine.run(12)

    def abort_during_a_step(size):
        counts.append(lent(translator))
        engine.abort(SeqportError("stop"))
        counts.append(lent(translator))
        engine.step()  # as another worker would
        counts.append(lent(translator))

    engine.on_step = abort_during_a_step
    engine.run()
    assert [*counts, lent(translator)] == [4, 4, 2, 0]  # a batch has a memory and a cache
    assert {str(each.outcome) for each in sequences} == {"stop"}


def test_a_fault_in_the_scheduler_returns_the_blocks(bundle, monkeypatch):
    translator = with_cuda_logic(bundle)
    monkeypatch.setattr(Scheduler, "put_back", lambda *_: 1 / 0)
    with pytest.raises(SeqportError, match="the engine failed"):
        translator.translate(SAMPLE[:1])
    assert translator.workers.call(lambda: lent(translator)) == 0
