"""The engine's threads only run the model. Text work and the aligner have threads of their own."""

import sys
import threading
import time
from concurrent.futures import Future

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.backends.aligner import Aligner
from seqport.runtime.backends.cpu.backend import CpuState
from tests.support.paths import SAMPLE
from tests.support.serving import eventually

MARKUP = "<p>I like <b>green tea</b>. Write to tom@example.com <i>today</i>.</p>"
SLOW = {"min_new_tokens": 1000, "max_new_tokens": 1000}
TEXT_MODULES = "seqport.text", "seqport.runtime.documents", "seqport.runtime.backends.aligner"
WAYS = {
    "translate": lambda translator, text, **options: translator.translate([text], **options),
    "submit": lambda translator, text, **options: translator.submit(text, **options).result(60),
    "stream": lambda translator, text, **options: list(translator.stream(text, **options)),
}


@pytest.fixture
def translator(bundle):
    with Translator(bundle, "cpu", workers=1) as translator:
        yield translator


def engine_turn(translator):
    """The only worker gets to this once it is idle."""
    translator.workers.call(lambda: None)


@pytest.mark.parametrize("way", WAYS)
def test_no_text_work_runs_on_the_engines_thread(translator, way):
    modules = set()
    record = lambda frame, *_: modules.add(frame.f_globals.get("__name__", ""))  # noqa: E731
    translator.workers.call(lambda: sys.setprofile(record))
    WAYS[way](translator, MARKUP, markup="html")
    WAYS[way](translator, "I like tea. Go home.", alignment=True)
    WAYS[way](translator, "I like tea.", glossary={"tea": "龙井"})
    translator.workers.call(lambda: sys.setprofile(None))
    assert {"seqport.runtime.search.greedy", "seqport.runtime.search.alignment"} <= modules
    assert not [name for name in modules if name.startswith(TEXT_MODULES)]


def test_a_slow_listener_gets_its_tokens_in_order_and_delays_no_one(translator):
    text, tokens, released = " ".join(SAMPLE[:3]), [], threading.Event()

    def on_token(token):
        assert released.wait(60)
        time.sleep(0.001 * (len(tokens) % 2))  # a later token would overtake this one
        tokens.append(token)

    slow = translator.prepare([text], on_token=on_token).start()
    try:
        assert translator.submit(SAMPLE[0]).result(20).text
    finally:
        released.set()
    [result] = slow.result(60)
    assert [token.id for token in tokens if token.id >= 0] == result.token_ids
    assert "".join(token.text for token in tokens) == result.text


def test_a_listener_that_raises_fails_its_future_and_ends_its_work(translator):
    steps, failed = [], threading.Event()
    translator.observe_batches(lambda size: (steps.append(size), len(steps) < 3 or failed.wait(60)))
    future = translator.prepare(["Hi"], on_token=lambda token: 1 / 0, **SLOW).start()
    future.add_done_callback(lambda _: failed.set())
    assert isinstance(future.exception(60), ZeroDivisionError)
    engine_turn(translator)
    assert len(steps) <= 3


def test_tokens_that_wait_are_dropped_by_cancelling(translator):
    tokens, cancelled = [], threading.Event()
    listener = lambda token: (tokens.append(token), cancelled.wait(20))  # noqa: E731
    future = translator.prepare([SAMPLE[0]], on_token=listener, min_new_tokens=9).start()
    assert eventually(lambda: tokens)
    engine_turn(translator)
    assert future.cancel()
    cancelled.set()
    translator.close()
    assert len(tokens) == 1


@pytest.fixture
def held_aligner(monkeypatch):
    """The aligner waits for `release`. `runs` has the length of each output that it was given."""
    call = Aligner.__call__

    def held(aligner, mask, memory, inputs):
        held.runs.append(len(inputs))
        assert held.release.wait(20)
        return call(aligner, mask, memory, inputs)

    held.runs, held.release = [], threading.Event()
    monkeypatch.setattr(Aligner, "__call__", held)
    yield held
    held.release.set()


def start_aligning(translator, held_aligner, sentences):
    future = translator.prepare(["I like tea."] * sentences, alignment=True).start()
    assert eventually(lambda: held_aligner.runs)
    engine_turn(translator)
    return future


def test_a_slow_aligner_holds_few_memories_and_delays_no_decoding(
    translator, held_aligner, monkeypatch
):
    fetched, memory_of = [], CpuState.memory_of
    monkeypatch.setattr(CpuState, "memory_of", lambda *a: fetched.append(a[1]) or memory_of(*a))
    future = start_aligning(translator, held_aligner, 100)
    assert translator.submit(SAMPLE[0]).result(10).text
    assert len(fetched) == 8
    held_aligner.release.set()
    assert all(result.alignment for result in future.result(60))
    assert len(fetched) == 100


def test_requests_take_turns_at_the_aligner(translator, held_aligner, monkeypatch):
    long = start_aligning(translator, held_aligner, 100)
    submit, queued = translator.workers.submit, threading.Semaphore(0)
    monkeypatch.setattr(translator.workers, "submit", lambda s: (submit(s), queued.release()))
    short = translator.submit("Hi", alignment=True, min_new_tokens=30, max_new_tokens=30)
    assert all(queued.acquire(timeout=60) for _ in ("decoding", "alignment"))
    held_aligner.release.set()
    assert short.result(60).alignment
    assert len(long.result(60)) == 100
    assert held_aligner.runs.index(30) == 8


def test_cancelling_ends_the_alignment(translator, held_aligner):
    assert start_aligning(translator, held_aligner, 100).cancel()
    held_aligner.release.set()
    assert translator.submit("Go home.", alignment=True).result(60).alignment
    assert len(held_aligner.runs) == 2


def test_closing_fails_what_waits_for_the_aligner(translator, held_aligner):
    future = start_aligning(translator, held_aligner, 100)
    future.add_done_callback(lambda _: held_aligner.release.set())
    translator.close()
    assert "closed" in str(future.exception(0))
    assert len(held_aligner.runs) == 1


@pytest.mark.parametrize(
    ("error", "cause"), [(MemoryError(), "not enough memory"), (KeyError(), "decoding failed")]
)
def test_an_aligner_that_fails_is_an_error_and_not_a_hang(translator, monkeypatch, error, cause):
    (failure := Future()).set_exception(error)
    with monkeypatch.context() as patch:
        patch.setattr(Aligner, "__call__", lambda *_: failure.result())
        with pytest.raises(SeqportError, match=cause):
            translator.submit("Go home.", alignment=True).result(60)
    assert translator.submit("Go home.", alignment=True).result(60).alignment
