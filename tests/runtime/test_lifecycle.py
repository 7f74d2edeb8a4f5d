"""Futures, closing, forking, and the end of the process."""

import asyncio
import concurrent.futures
import queue
import subprocess
import sys
import threading
import weakref

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.engine.scheduler import Scheduler
from tests.support.engines import backend_of
from tests.support.paths import SAMPLE

SLOW = {"min_new_tokens": 1000, "max_new_tokens": 1000}


def run(program, bundle):
    command = [sys.executable, "-c", f"from seqport import Translator\n{program}", bundle]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_a_future_gives_what_translate_gives(translator):
    segments = ["Go home. It is late.\n", "", SAMPLE[0]]

    async def ask():
        futures = (translator.submit(s, split_sentences=True, beams=2) for s in segments)
        return await asyncio.gather(*map(asyncio.wrap_future, futures))

    expected = translator.translate(segments, split_sentences=True, beams=2)
    assert [result.text for result in asyncio.run(ask())] == [result.text for result in expected]


def test_bad_input_is_refused_before_there_is_a_future(translator):
    with pytest.raises(SeqportError, match="limit of 1024"):
        translator.submit([5] * 1025)


def test_cancelling_a_future_ends_its_work(bundle):
    translator, steps = Translator(bundle, "cpu", workers=1), []
    gate = concurrent.futures.Future()
    translator.observe_batches(lambda size: (steps.append(size), gate.result(60)))
    future = translator.submit(SAMPLE[0], **SLOW)
    assert future.cancel()
    gate.set_result(None)
    assert concurrent.futures.wait([future], timeout=60).done == {future}
    translator.workers.call(lambda: None)
    assert (len(steps) <= 1, translator.load) == (True, 0)


def test_a_callback_may_close_the_translator(bundle):
    translator, gate, closed = Translator(bundle, "cpu"), threading.Event(), queue.Queue()
    translator.observe_batches(lambda _: gate.wait(60))
    future = translator.submit(SAMPLE[0])
    future.add_done_callback(lambda _: closed.put(translator.close()))
    gate.set()
    assert closed.get(timeout=60) is None
    with pytest.raises(SeqportError, match="closed"):
        translator.translate(["Hi"])


def test_closing_fails_what_is_unfinished_and_frees_the_model(bundle):
    with Translator(bundle, "cpu") as translator:
        session = weakref.ref(backend_of(translator).graphs.decoder)
        futures = [translator.submit(line, **SLOW) for line in SAMPLE]
    translator.close()
    assert session() is None
    for attempt in futures[0].result, futures[-1].result, lambda: translator.translate(["Hi"]):
        with pytest.raises(SeqportError, match="closed"):
            attempt()


def test_a_fault_in_the_scheduler_is_an_error_and_not_a_hang(bundle, monkeypatch):
    translator = Translator(bundle, "cpu")
    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "put_back", lambda *_: bytes(2**62))
        with pytest.raises(SeqportError, match="the engine failed"):
            translator.submit(SAMPLE[0]).result(timeout=60)
    assert translator.load == 0
    assert translator.submit(SAMPLE[0]).result(timeout=60).text


def test_progress_counts_every_segment_once(translator):
    counts, segments = [], ["", "Go. Stop.", *SAMPLE[:20]]
    list(translator.translate_iter(segments, split_sentences=True, progress=counts.append))
    assert sum(counts) == len(segments)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_forked_child_translates_and_exits(bundle, translator, workers):
    """The parent forks in the middle of a translation. One child never uses the translator."""
    program = f"""
import os, sys
translator = Translator(sys.argv[1], "cpu", threads=2, workers={workers})
print(translator.translate([{SAMPLE[0]!r}])[0].text, flush=True)
busy = translator.submit("Hi", **{SLOW})
for line in {SAMPLE[1]!r}, None:
    if not os.fork():
        if line:
            print(translator.translate([line])[0].text)
        del translator, busy
        sys.exit()
    assert os.wait()[1] == 0
print(len(busy.result().token_ids))
"""
    expected = [result.text for result in translator.translate(SAMPLE[:2])]
    assert run(program, bundle) == [*expected, "1000"]


def test_a_program_may_end_with_a_future_unfinished(bundle):
    program = """
import sys
future = Translator(sys.argv[1], "cpu").submit("Hi", min_new_tokens=99, max_new_tokens=99)
future.add_done_callback(lambda future: print(len(future.result().token_ids)))
"""
    assert run(program, bundle) == ["99"]
