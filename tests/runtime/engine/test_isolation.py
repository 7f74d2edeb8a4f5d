"""Whatever else happens in the engine, a sequence gets what it gets alone, or an error, once."""

import dataclasses
import logging
import random
from collections import Counter
from concurrent.futures import CancelledError

import pytest

from seqport import CheckFailed, SeqportError, Translator
from seqport.errors import DecodingFailed, Unavailable
from seqport.runtime.backends import buffers, graphs
from seqport.runtime.backends.backend import DecoderState
from seqport.runtime.engine.sequence import Request, Sequence
from seqport.runtime.search.generation import Generation
from tests.support import tiny
from tests.support.engines import SteppedEngine, backend_of, best_ids, with_cuda_logic
from tests.support.paths import SAMPLE
from tests.support.searching import option_grid

BACKENDS = {
    "cpu": lambda bundles: Translator(bundles("t5"), "cpu", workers=1),
    "cpu, int8": lambda bundles: Translator(bundles("en-zh", "int8"), "cpu", workers=1),
    "cuda": lambda bundles: with_cuda_logic(bundles("t5"), cuda_graphs=False),
    "cuda, captured": lambda bundles: with_cuda_logic(bundles("t5")),
}


@pytest.fixture(scope="module", params=BACKENDS)
def driver(request, bundles):
    return BACKENDS[request.param](bundles)


@pytest.fixture
def warnings():
    messages, handler = [], logging.Handler()
    handler.emit = lambda record: messages.append(record.getMessage())
    logging.getLogger("seqport").addHandler(handler)
    yield messages
    logging.getLogger("seqport").removeHandler(handler)


def fail_at_random(monkeypatch, rng, rate):
    """Memory runs out in binding, in running a graph, and after a merge has done half its work."""

    def sometimes(function):
        def failing(*arguments):
            result = function(*arguments)
            if rng.random() < rate:
                raise rng.choice([MemoryError(), RuntimeError("Failed to allocate memory")])
            return result

        return failing

    for owner, name in (graphs.Step, "__init__"), (buffers.Binding, "run"), (DecoderState, "merge"):
        monkeypatch.setattr(owner, name, sometimes(getattr(owner, name)))


def random_options(rng, translator, sources):
    usual = [result.token_ids for result in translator.translate(sources[:6], max_new_tokens=9)]
    end = translator.manifest.special_ids.end[0]
    choices = [option_grid(rng, usual, end) for _ in range(2)]
    choices[0] = choices[0].replace(max_new_tokens=45, n_best=choices[0].beams)
    return [*choices, choices[1].replace(beams=1, sample=True, seed=rng.randrange(99))]


@pytest.mark.parametrize("seed", range(8))
def test_submissions_cancellations_and_failures_in_any_order(driver, monkeypatch, warnings, seed):
    rng, sources = random.Random(seed), tiny.sources(40, 90, longest=40, seed=seed)
    options, engine = random_options(rng, driver, sources), SteppedEngine(driver, batch_size=8)
    sequences, streams, cancelled, merges, merge = [], {}, set(), [], DecoderState.merge
    with monkeypatch.context() as patch:
        patch.setattr(DecoderState, "merge", lambda *a: (merges.append(a), merge(*a)))
        fail_at_random(patch, rng, rate=[0, 0.005, 0.03][seed % 3])
        for _ in range(24):
            chosen, tokens = rng.choices(options, [3, 1, 1])[0], []
            if chosen.beams == 1 and rng.random() < 0.5:
                [sequence] = asked = engine.ask(
                    [rng.choice(sources)], tokens.append, options=chosen
                )
                streams[sequence] = tokens
            else:
                asked = engine.ask(rng.sample(sources, rng.choice([1, 1, 2, 10])), options=chosen)
            sequences += asked
            engine.run(rng.randrange(12))
            unfinished = [each for each in sequences if not each.is_done]
            if unfinished and rng.random() < 0.3:
                cancelled.add(victim := rng.choice(unfinished))
                engine.cancel([victim])
        engine.run()

    assert merges
    assert engine.load == 0
    assert Counter(engine.answered) == Counter(set(sequences) - cancelled)
    failed = [each for each in engine.answered if isinstance(each.outcome, Exception)]
    assert all(type(each.outcome) is Unavailable for each in failed)
    assert len(failed) == sum("giving up" in message for message in warnings)
    assert len(failed) < len(engine.answered) / 2
    exact, alone = driver.manifest.precision == "int8", SteppedEngine(driver)
    for sequence in (each for each in engine.answered if each not in failed):
        alone.submit(
            [
                twin := Sequence(
                    dataclasses.replace(sequence.task, on_token=None), Request(lambda _: None)
                )
            ]
        )
        alone.run()
        assert [h.ids for h in sequence.result()] == [h.ids for h in twin.result()]
        is_exact = exact and not sequence.task.config.options.renormalize
        assert [h.score for h in sequence.result()] == pytest.approx(
            [h.score for h in twin.result()],
            rel=0 if is_exact else 1e-4,
            abs=0 if is_exact else 1e-4,
        )
        assert streams.get(sequence, best_ids(twin)) == best_ids(twin)


def test_threads_cancel_and_fail_while_two_workers_step(bundles, monkeypatch):
    translator, rng = Translator(bundles("en-zh", "int8"), "cpu", threads=2), random.Random(0)
    questions = [(line, rng.choice([1, 1, 3])) for line in SAMPLE]
    expected = [translator.translate([line], beams=beams)[0] for line, beams in questions]
    fail_at_random(monkeypatch, rng, rate=0.02)
    futures = []
    for line, beams in questions:
        futures.append(translator.submit(line, beams=beams))
        if rng.random() < 0.2:
            rng.choice(futures).cancel()
    answered = 0
    for future, result in zip(futures, expected, strict=True):
        try:
            assert future.result(timeout=120) == result
            answered += 1
        except (CancelledError, Unavailable):
            pass
    assert answered > len(futures) / 2


def test_memory_for_only_four_rows(driver, monkeypatch, warnings):
    sources, run = tiny.sources(30, 90), buffers.Binding.run
    expected = [r.token_ids for r in driver.translate(sources, max_new_tokens=12)]

    def cramped(binding, *options):
        if "tokens" in binding.views and binding.views["tokens"].shape[0] > room:
            raise MemoryError
        run(binding, *options)

    monkeypatch.setattr(buffers.Binding, "run", cramped)
    room, futures = 4, [driver.submit(source, max_new_tokens=12) for source in sources]
    assert [r.token_ids for r in driver.translate(sources, max_new_tokens=12)] == expected
    assert [future.result().token_ids for future in futures] == expected
    assert "cpu ran out of memory" in warnings[0]
    room = 0
    with pytest.raises(SeqportError, match="not enough memory for one sentence"):
        driver.translate(sources)


def test_batches_widen_again_after_a_shortage(translator, monkeypatch):
    engine, start = SteppedEngine(translator, workers=1), backend_of(translator).start
    with monkeypatch.context() as patch:
        short_of_memory = lambda s, *a: start(s, *a) if len(s) <= 2 else bytes(2**62)  # noqa: E731
        patch.setattr(backend_of(translator), "start", short_of_memory)
        engine.ask(SAMPLE[:20], max_new_tokens=1)
        engine.run()
    engine.sizes.clear()
    engine.ask(SAMPLE * 10, max_new_tokens=1)
    engine.run()
    assert engine.sizes[0] < 8 < 32 < max(engine.sizes)


def test_an_id_that_crashes_the_encoder_fails_only_its_own_sequence(translator):
    engine, config = SteppedEngine(translator, workers=1), translator.processor().config
    good = [engine.ask([line])[0] for line in SAMPLE[:3]]
    engine.submit([bad := Sequence(Generation([10**6], config), Request(engine.answered.append))])
    good += [engine.ask([line])[0] for line in SAMPLE[3:6]]
    engine.run()
    assert engine.sizes[0] == 7
    assert isinstance(bad.outcome, DecodingFailed)
    expected = translator.translate(SAMPLE[:6])
    assert [best_ids(each)[:-1] for each in good] == [result.token_ids for result in expected]


def test_a_score_that_is_not_finite_fails_only_its_own_sequence(translator, monkeypatch):
    expected, run = translator.translate(SAMPLE[:8]), graphs.Step.run
    poison = expected[3].token_ids[-2]

    def overflowing(step):
        run(step)
        step.outputs["log_normalizer"][step.inputs["tokens"] == poison] = float("nan")

    monkeypatch.setattr(graphs.Step, "run", overflowing)
    engine = SteppedEngine(translator, workers=1)
    sequences = [engine.ask([line])[0] for line in SAMPLE[:8]]
    engine.run()
    assert sum(poison not in result.token_ids for result in expected) >= 4
    for sequence, result in zip(sequences, expected, strict=True):
        if poison in result.token_ids:
            assert isinstance(sequence.outcome, CheckFailed)
        else:
            assert best_ids(sequence)[:-1] == result.token_ids


def test_a_listener_that_raises_fails_only_its_own_sequence(translator):
    engine = SteppedEngine(translator, workers=1)
    [bad], [good] = engine.ask(SAMPLE[:1], lambda token: 1 / 0), engine.ask(SAMPLE[1:2])
    engine.run()
    assert isinstance(bad.outcome, ZeroDivisionError)
    assert best_ids(good)[:-1] == translator.translate(SAMPLE[1:2])[0].token_ids


def test_a_restarted_stream_that_takes_another_path_is_an_error(translator):
    tokens = []
    sequence = Sequence(
        translator.processor().task(translator.codec.encode("Hi"), tokens.append), None
    )
    sequence.stream(5), sequence.stream(6), sequence.restart(), sequence.stream(5)
    with pytest.raises(Unavailable, match="could not be resumed"):
        sequence.stream(7)
    assert tokens == [5, 6]
