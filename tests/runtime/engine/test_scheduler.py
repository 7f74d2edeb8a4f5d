"""Fairness and budgets, counted in steps of an engine that the test itself drives."""

import pytest

from tests.support.engines import SteppedEngine, best_ids
from tests.support.paths import SAMPLE

TEA = "I like tea."
LONG = {"min_new_tokens": 900, "max_new_tokens": 900}


@pytest.fixture
def engine(translator):
    return SteppedEngine(translator, workers=1)


def running(engine):
    return [each for batch in engine._scheduler.batches for each in batch.sequences]


@pytest.mark.parametrize("event", ["arrival", "cancellation", "abort", "refusal"])
def test_a_lone_batch_keeps_its_turn_until_something_happens(engine, event):
    sequences = engine.ask([TEA], **LONG)
    actions = {
        "arrival": lambda: engine.ask([TEA]),
        "cancellation": lambda: engine.cancel(sequences),
        "abort": lambda: engine.abort(RuntimeError()),
        "refusal": lambda: None,
    }

    def on_step(size):
        engine.sizes.append(size)
        if len(engine.sizes) == 10:
            actions[event]()

    engine.on_step = on_step
    engine.step(may_repeat=lambda: event != "refusal" or len(engine.sizes) < 10)
    assert len(engine.sizes) == 10
    if event == "arrival":
        engine.step()
        assert len(running(engine)) == 2


def test_a_lone_request_starts_at_once_and_the_rest_share_a_batch(engine):
    engine.ask([TEA])
    engine.run(1)
    for line in SAMPLE[:8]:
        engine.ask([line])
    engine.run()
    assert engine.sizes[0] == 1
    assert next(size for size in engine.sizes if size > 1) == 8


@pytest.mark.parametrize(
    "others",
    [
        [(SAMPLE * 2, {})],
        [(SAMPLE[:1], {"beams": 32, **LONG})],
        [(SAMPLE[:1], {"target_prefix": [9] * 900, "max_new_tokens": 9})],
        [(SAMPLE * 2, {}), *[(SAMPLE[:2], {"beams": 32, **LONG})] * 9],
    ],
    ids=["300 lines", "32 beams", "a long prefix", "more than the budget holds"],
)
def test_a_short_request_gets_its_turn_within_a_few_steps(translator, engine, others):
    [alone] = engine.ask([TEA])
    own_steps = engine.run()
    for segments, options in others:
        engine.ask(segments, **options)
    engine.run(30)
    [short] = engine.ask([TEA])
    assert engine.run(until=lambda: short in running(engine)) <= 4
    assert engine.run(until=lambda: short.is_done) <= 3 * own_steps
    assert best_ids(short) == best_ids(alone)
    assert engine.load


def test_a_long_request_is_not_starved_by_a_stream_of_short_ones(engine):
    [long] = engine.ask([TEA], beams=32, min_new_tokens=10, max_new_tokens=10)
    for _ in range(200):
        engine.ask([TEA])
        engine.run(1)
    assert long.is_done


def test_two_long_requests_advance_together(engine):
    first = engine.ask(SAMPLE * 4)
    engine.run(5)
    second = engine.ask(SAMPLE * 4)
    engine.run(until=lambda: all(each.is_done for each in first))
    assert sum(each.is_done for each in second) > len(second) / 2


def test_admission_counts_hypotheses_and_slots(engine):
    """One worker's long lane holds 256 hypotheses, and 640 slots for each."""
    for tokens, most in (100, 8), (900, 5):
        options = {"beams": 32, "min_new_tokens": tokens, "max_new_tokens": tokens}
        sequences = [engine.ask([TEA], **options)[0] for _ in range(12)]
        engine.run(60)
        assert len(running(engine)) == most
        engine.cancel(sequences)
        engine.run()


def test_what_is_larger_than_the_whole_budget_still_runs(translator):
    engine = SteppedEngine(translator, workers=1, hypotheses=4)
    sequences = engine.ask([TEA] * 2, beams=64, max_new_tokens=3)
    engine.run()
    assert all(map(best_ids, sequences))
    assert set(engine.sizes) == {1}


def test_one_call_is_sorted_into_full_batches(translator):
    engine = SteppedEngine(translator, workers=1, batch_size=16)
    sequences, batches = engine.ask(SAMPLE[:40], max_new_tokens=1), []
    while engine.step():
        batches += [lengths] if (lengths := [len(s.task.source) for s in running(engine)]) else []
    assert list(map(len, batches)) == [16, 16, 8]
    assert sum(batches, []) == sorted((len(s.task.source) for s in sequences), reverse=True)  # noqa: RUF017


def test_a_latecomer_joins_a_batch_of_like_age_and_not_an_old_one(engine):
    options = {"min_new_tokens": 500, "max_new_tokens": 500}
    for lines, steps in (SAMPLE[:1], 10), (SAMPLE[1:2], 250):
        engine.ask(lines, **options)
        engine.run(steps)
    assert engine.sizes[-1] == 2
    engine.ask(SAMPLE[:16], **options)
    engine.run(100)
    assert set(engine.sizes[-10:]) == {2, 16}


def test_a_sequence_is_answered_when_it_ends(engine):
    [long], [short] = engine.ask([max(SAMPLE, key=len)]), engine.ask([min(SAMPLE, key=len)])
    engine.run(until=lambda: short.is_done)
    assert (engine.sizes[-1], long.is_done) == (2, False)


@pytest.mark.parametrize("steps", [0, 1, 20], ids=["waiting", "encoding", "decoding"])
def test_cancelling_ends_the_work(engine, steps):
    sequences = engine.ask(SAMPLE, **LONG)
    engine.run(steps)
    engine.cancel(sequences)
    assert engine.run() == min(steps, 1)
    assert (engine.load, engine.answered) == (0, [])
