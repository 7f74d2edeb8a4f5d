"""Whatever else happens in the engine, a sequence gets what it gets alone, or an error, once."""

import dataclasses
import itertools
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
KINDS = {"greedy": {"beams": 1}, "beams": {"beams": 3}, "sampling": {"beams": 1, "sample": True}}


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


def own_options(rng, usual, end, kind):
    """Any options that rows of one kind of search can differ in. A prefix may hold the end id."""
    options = option_grid(rng, usual, end).replace(**kind)
    options = options.replace(
        bad_words=[word[-1:] for word in options.bad_words],
        n_best=rng.randint(1, options.beams),
        forced_first_id=options.forced_first_id and rng.randint(5, 9),
        target_prefix=options.target_prefix and (*options.target_prefix, rng.choice([end, 9])),
    )
    if not options.sample:
        return options
    return options.replace(
        seed=rng.randrange(99),
        temperature=rng.choice([0.7, 1, 3]),
        top_k=rng.choice([2, 5, 50]),
        top_p=rng.choice([0.6, 1]),
    )


def assert_as_alone(translator, sequence):
    """In int8 even the scores are the same to the last bit."""
    twin = Sequence(dataclasses.replace(sequence.task, on_token=None), Request(lambda _: None))
    alone = SteppedEngine(translator)
    alone.submit([twin])
    alone.run()
    tolerance = 0 if translator.manifest.precision == "int8" else 1e-4
    assert [h.ids for h in sequence.result()] == [h.ids for h in twin.result()]
    assert [h.score for h in sequence.result()] == pytest.approx(
        [h.score for h in twin.result()], rel=tolerance, abs=tolerance
    )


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
    for sequence in (each for each in engine.answered if each not in failed):
        assert_as_alone(driver, sequence)
        assert streams.get(sequence, best_ids(sequence)) == best_ids(sequence)


@pytest.mark.parametrize("failure_rate", [0, 0.02])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("driver", ["cpu, int8", "cuda"], indirect=True)
def test_calls_that_all_differ_in_options_share_steps(driver, monkeypatch, kind, failure_rate):
    rng, sources = random.Random(f"{kind} {failure_rate}"), tiny.sources(12, 90, longest=12)
    usual = [result.token_ids for result in driver.translate(sources[:6], max_new_tokens=9)]
    engine, end = SteppedEngine(driver, workers=1), driver.manifest.special_ids.end[0]
    options = [own_options(rng, usual, end, KINDS[kind]) for _ in sources]
    with monkeypatch.context() as patch:
        fail_at_random(patch, rng, failure_rate)
        sequences = []
        for source, chosen in zip(sources, options, strict=True):
            sequences += engine.ask([source], options=chosen)
            engine.run(rng.choice([0, 0, 3]))
        engine.cancel([sequences.pop()])
        engine.run()

    assert len(set(options)) == len(options)
    assert max(engine.sizes) >= (3 if failure_rate else 6)  # each call has one row
    assert Counter(engine.answered) == Counter(sequences)
    answered = [each for each in sequences if type(each.outcome) is not Unavailable]
    assert len(answered) > len(sequences) / 2 if failure_rate else answered == sequences
    for sequence in answered:
        assert_as_alone(driver, sequence)


@pytest.mark.parametrize("beams", [1, 3])
def test_language_pairs_and_start_ids_share_steps(bundles, beams):
    translator = Translator(bundles("nllb"), "cpu", workers=1)
    engine, sequences = SteppedEngine(translator, workers=1), []
    for source, target in itertools.permutations(["eng_Latn", "deu_Latn", "fra_Latn"], 2):
        sequences += engine.ask(
            SAMPLE[:1], source_lang=source, target_lang=target, beams=beams, max_new_tokens=8
        )
    task = sequences[0].task  # mBART names the target language in its start id
    special = dataclasses.replace(task.config.special, start=9)
    config = dataclasses.replace(task.config, special=special)
    sequences.append(Sequence(Generation(task.source, config), Request(lambda _: None)))
    engine.submit(sequences[-1:])
    engine.run()
    assert engine.sizes[:2] == [7, 7]
    for sequence in sequences:
        assert_as_alone(translator, sequence)


@pytest.mark.parametrize(
    ("usual", "costly"),
    [
        ({"sample": True}, {"top_k": 0}),
        ({}, {"suppressed_ids": tuple(range(100, 200))}),
        ({}, {"bad_words": ((7, 8),)}),
    ],
    ids=["every token", "many bans", "a phrase"],
)
def test_costly_options_share_steps_only_with_their_like(translator, usual, costly):
    engine = SteppedEngine(translator, workers=1)
    for limit, options in enumerate([usual, usual | costly, usual | costly], 2):
        engine.ask(SAMPLE[:1], min_new_tokens=limit, max_new_tokens=limit, **options)
    engine.run()
    assert set(engine.sizes) == {1, 2}


def test_options_too_large_for_an_array_are_as_good_as_any_large_one(translator):
    engine = SteppedEngine(translator, workers=1)

    def ids(size):
        sizes = dict.fromkeys(["min_new_tokens", "no_repeat_ngram_size", "top_k"], size)
        [sequence] = engine.ask(SAMPLE[:1], sample=True, seed=1, max_new_tokens=5, **sizes)
        engine.run()
        return best_ids(sequence)

    assert ids(10**30) == ids(10**6)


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
