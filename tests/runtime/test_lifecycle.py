"""Futures, closing, forking, and the end of the process."""

import asyncio
import concurrent.futures
import gc
import queue
import select
import signal
import subprocess
import sys
import threading
import weakref

import pytest

from seqport import SeqportError, Translator
from seqport.runtime import RunSettings
from seqport.runtime.backends.sessions import CPU
from seqport.runtime.engine.scheduler import Scheduler
from seqport.runtime.engine.workers import Workers
from tests.support import bundles as altering
from tests.support.engines import backend_of
from tests.support.paths import SAMPLE
from tests.support.serving import eventually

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


def contents_of(translator):
    graphs = backend_of(translator).graphs
    held = translator.bundle.weights, translator.codec, graphs.encoder, graphs.decoder
    return list(map(weakref.ref, held))


@pytest.fixture
def no_collector():
    """Memory must come back without waiting for the collector of cycles."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_closing_frees_the_weights_of_a_translator_that_is_kept(bundles, precision):
    translator = Translator(bundles("en-zh", precision), "cpu")
    contents = contents_of(translator)
    assert translator.translate(SAMPLE[:2], alignment=True)[0].alignment
    translator.close()
    assert [each() for each in contents] == [None] * 4


@pytest.mark.usefixtures("no_collector")
def test_dropping_frees_all_once_the_work_ends_though_futures_are_kept(bundle):
    before = set(threading.enumerate())
    translator = Translator(bundle, "cpu")
    sessions = contents_of(translator)
    del sessions[1]  # the codec, which the cancelled plan may still refer to
    cancelled = translator.submit("Hi", **SLOW)
    finished = translator.submit(SAMPLE[0], alignment=True)
    del translator
    assert finished.result(60).alignment
    assert cancelled.cancel()
    assert eventually(lambda: not any(each() for each in sessions))
    assert eventually(lambda: set(threading.enumerate()) <= before)


def test_closing_workers_leaves_their_snapshot_usable(bundle):
    translator = Translator(bundle, "cpu")
    Workers(translator.bundle, [CPU], RunSettings()).close()
    assert translator.translate(SAMPLE[:1], alignment=True)[0].alignment


def test_a_failure_to_open_stops_the_threads(bundle, tmp_path):
    before = set(threading.enumerate())
    with (altering.copy(bundle, tmp_path) / "weights.bin").open("r+b") as weights:
        weights.write(bytes(2**10))
    with pytest.raises(SeqportError, match="damaged") as failure:
        Translator(tmp_path / "bundle", "cpu")
    assert set(threading.enumerate()) <= before, failure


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


def test_a_normal_exit_waits_for_every_round_and_for_what_callbacks_start(bundle):
    program = """
import sys
translator = Translator(sys.argv[1], "cpu")
def ask(callback):
    translator.submit("Hi", alignment=True, min_new_tokens=99).add_done_callback(callback)
def finish(future):
    print(bool(future.result().alignment))
    sys.exit()
ask(lambda _: ask(finish))
"""
    assert run(program, bundle) == ["True"]


def test_a_child_cannot_use_a_translator_that_was_closed(bundle):
    program = """
import os, sys
translator = Translator(sys.argv[1], "cpu")
translator.close()
if not os.fork():
    for attempt in lambda: translator.translate(["Hi"]), lambda: translator.load:
        try:
            attempt()
        except Exception as error:
            print(error)
    sys.exit()
os.wait()
"""
    assert run(program, bundle) == ["the translator is closed"] * 2


@pytest.mark.parametrize(
    ("waiting", "status"),
    [
        (
            "tell_when_it_waits_in('_base.py', 'wait'); concurrent.futures.wait(futures)",
            -signal.SIGINT,
        ),
        ("threading._register_atexit(print, flush=True); 1 / 0", 1),
        ("tell_when_it_waits_in('threading.py', '_shutdown')", 0),
    ],
    ids=["Ctrl-C", "an exception", "Ctrl-C during the exit"],
)
def test_an_interrupted_program_abandons_its_futures(bundle, waiting, status):
    """The engine is held until a future fails, or for a while if none does.

    The signal comes once the wait blocks. Earlier, it can leave `futures.wait` holding its locks.
    """
    program = f"""
import atexit, concurrent.futures, signal, sys, threading, traceback
from seqport import Translator
signal.signal(signal.SIGINT, signal.default_int_handler)
translator, steps, failed = Translator(sys.argv[1], "cpu", workers=1), [], threading.Event()
translator.observe_batches(lambda size: (steps.append(size), failed.wait(20), failed.set()))
futures = [translator.submit("I like tea.") for _ in range(3000)]
futures[0].add_done_callback(lambda _: failed.set())
atexit.register(lambda: print(len(steps), *{{str(each.exception(0)) for each in futures}}))
def tell_when_it_waits_in(file, function):
    def watch():
        while True:
            frame = sys._current_frames()[threading.main_thread().ident]
            *callers, top = traceback.extract_stack(frame)
            is_inside = any(f.filename.endswith(file) and f.name == function for f in callers)
            if is_inside and "wait" in top.name:
                return print(flush=True)
    threading.Thread(target=watch).start()
{waiting}
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, bundle], **pipes) as process:
        try:
            assert select.select([process.stdout], [], [], 60)[0]
            assert process.stdout.readline() == "\n"
            if status != 1:
                process.send_signal(signal.SIGINT)
            assert process.wait(120) == status
            assert process.stdout.read() == "1 the translator is closed\n"
        finally:
            process.kill()


def test_dropping_starts_no_thread_from_the_finalizer(bundle, monkeypatch):
    """The garbage collector may run inside `threading`, while that holds the lock to start one."""
    translator, starters = Translator(bundle, "cpu"), queue.SimpleQueue()
    start = threading.Thread.start
    monkeypatch.setattr(
        threading.Thread, "start", lambda t: (starters.put(threading.get_ident()), start(t))
    )
    del translator
    assert starters.get(timeout=30) != threading.get_ident()
