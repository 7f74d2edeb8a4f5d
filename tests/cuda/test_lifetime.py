"""However a translator ends, its GPU's thread frees all that it held, on the stand-in."""

import gc
import multiprocessing
import threading
import weakref
from concurrent.futures import Future

import pytest

from seqport import SeqportError, Translator
from seqport.bundle.manifest import REARRANGE
from seqport.runtime.backends import loading
from seqport.runtime.backends.cuda.backend import CudaBackend
from seqport.runtime.backends.cuda.stream import Stream
from tests.support.double import SOURCES, double
from tests.support.engines import backend_of
from tests.support.serving import eventually

pytestmark = pytest.mark.double


def destroyers(*objects):
    """A future for each object, which gets the thread that destroys it."""
    futures = [Future() for _ in objects]
    for each, future in zip(objects, futures, strict=True):
        weakref.finalize(each, lambda future=future: future.set_result(threading.current_thread()))
    return futures


def watched(translator, place=0):
    """Return a GPU's thread, and the `destroyers` of its backend and sessions."""
    backend = translator.workers.engine.backends[place]
    futures = destroyers(backend, backend.graphs.encoder, backend.graphs.decoder)
    return translator.workers.call(threading.current_thread, place), futures


@pytest.mark.parametrize("dropped_by", ["the caller", "the capturing thread"])
def test_a_translator_is_dropped_while_another_captures(bundle, monkeypatch, dropped_by):
    """The garbage collector may run on any thread, so the capturing one can drop it too."""
    unclosed, other = [Translator(bundle, "cuda")], Translator(bundle, "cuda")
    unclosed[0].translate(SOURCES, max_new_tokens=2)
    gpu_thread, futures = watched(unclosed[0])
    capturing, dropped, early = threading.Event(), threading.Event(), []
    capture = Stream.capture

    def pause_in_the_first_capture(queue_work):
        if not capturing.is_set():
            capturing.set()
            assert dropped.wait(60)
            unclosed.clear()
            gc.collect()
            early.extend(future for future in futures if future.done())
        queue_work()

    def pausing(stream, queue_work):
        return capture(stream, lambda: pause_in_the_first_capture(queue_work))

    def translate_and_drop():
        future = other.submit(SOURCES[0], max_new_tokens=2)
        assert capturing.wait(60)
        if dropped_by == "the caller":
            unclosed.clear()
        dropped.set()
        future.result(60)
        assert {each.result(60) for each in futures} == {gpu_thread}

    monkeypatch.setattr(Stream, "capture", pausing)
    translate_and_drop()  # the double fails the test on any call during the capture
    assert not early


def is_all_freed_by_dropping(bundle):
    gc.disable()
    translator = Translator(bundle, "cuda:0,1", batch_size=1)
    future = translator.submit(SOURCES[0], max_new_tokens=2)
    translator.translate(SOURCES, max_new_tokens=2)
    assert future.result(60).token_ids
    assert double().double_held()
    gpus = [watched(translator, place) for place in (0, 1)]
    del translator
    for thread, futures in gpus:
        assert {each.result(30) for each in futures} == {thread}
    return eventually(lambda: double().double_held() == 0)


def test_dropping_frees_each_gpu_though_a_future_is_kept(bundle):
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # where nothing else holds memory
        assert pool.apply(is_all_freed_by_dropping, [bundle])


def test_closing_in_the_middle_of_a_batch_frees_before_it_returns(bundle):
    translator, stepped = Translator(bundle, "cuda"), threading.Semaphore(0)
    gpu_thread, futures = watched(translator)
    translator.observe_batches(lambda _: stepped.release())
    unfinished = translator.submit(SOURCES[0], min_new_tokens=1000, max_new_tokens=1000)
    assert all(stepped.acquire(timeout=60) for _ in range(3))
    translator.close()
    assert {each.result(0) for each in futures} == {gpu_thread}
    assert "closed" in str(unfinished.exception(0))


@pytest.mark.parametrize("failing", ["the last graph", "the second GPU"])
def test_a_failure_to_open_frees_what_did_open(bundle, monkeypatch, failing):
    opened, open_session = [], loading.open_session

    def failing_to_open(bundle, name, options, cuda):
        if name == REARRANGE if failing == "the last graph" else cuda["device_id"] == 1:
            raise SeqportError("no room")
        session = open_session(bundle, name, options, cuda)
        opened.append((threading.current_thread(), *destroyers(session)))
        return session

    monkeypatch.setattr(loading, "open_session", failing_to_open)
    with pytest.raises(SeqportError, match="no room"):
        Translator(bundle, "cuda:0,1")
    assert opened
    assert all(destroyer.result(0) is opener for opener, destroyer in opened)


def test_an_abort_returns_its_batches_memory_on_the_gpus_thread(bundle, monkeypatch):
    translator, closers, start = Translator(bundle, "cuda"), [], CudaBackend.start
    stepping, aborted = Future(), threading.Event()

    def recording_start(*arguments):
        state = start(*arguments)
        close = state.close
        state.close = lambda: (closers.append(threading.current_thread()), close())
        return state

    def on_step(size):
        if next(steps) == 3:
            stepping.set_result(threading.current_thread())
            assert aborted.wait(60)

    monkeypatch.setattr(CudaBackend, "start", recording_start)
    steps = iter(range(2000))
    with translator:
        translator.observe_batches(on_step)
        translator.submit(SOURCES[0], min_new_tokens=1000, max_new_tokens=1000)
        gpu_thread = stepping.result(60)
        translator.workers.engine.abort(SeqportError("stop"))
        during_the_step = list(closers)
        aborted.set()
        assert eventually(lambda: closers)
        assert (during_the_step, closers) == ([], [gpu_thread])
        assert not translator.workers.call(lambda: backend_of(translator).pool._lent)
