"""The CUDA driver's own logic, run on the CPU provider, where values are real."""

import collections
import ctypes
import math
import weakref

import numpy as np
import pytest

from seqport import SeqportError, Translator
from seqport.runtime.backends import buffers
from seqport.runtime.backends.cuda import backend, capture, sizes
from seqport.runtime.backends.cuda.step import DeviceStep
from tests.support import tiny
from tests.support.engines import HostStream, SteppedEngine, backend_of, best_ids, with_cuda_logic
from tests.support.paths import SAMPLE

# Buckets recur after others have run, with other rows, and with caches that grow and shrink.
REQUESTS = [
    (tiny.sources(count, 90, longest, seed), options)
    for seed, (count, longest, options) in enumerate(
        [
            (5, 20, {"max_new_tokens": 70}),
            (1, 70, {"beams": 3, "max_new_tokens": 40}),
            (7, 9, {"max_new_tokens": 10}),
            (13, 40, {"beams": 4, "max_new_tokens": 70, "no_repeat_ngram_size": 2}),
            (3, 30, {"max_new_tokens": 36, "min_new_tokens": 34, "repetition_penalty": 1.4}),
            (6, 20, {"max_new_tokens": 70}),
        ]
    )
]


def tokens(translator, requests=REQUESTS):
    results = (translator.translate(sources, **options) for sources, options in requests)
    return [[result.token_ids for result in batch] for batch in results]


@pytest.fixture(scope="module")
def expected(bundles):
    return tokens(Translator(bundles("t5"), "cpu"))


@pytest.mark.parametrize(("cuda_graphs", "buckets"), [(False, 512), (True, 3), (True, 512)])
def test_buckets_give_the_cpu_backends_tokens(bundles, expected, monkeypatch, cuda_graphs, buckets):
    monkeypatch.setattr(backend, "MOST_BUCKETS", buckets)
    assert tokens(with_cuda_logic(bundles("t5"), cuda_graphs), REQUESTS * 2) == expected * 2


def test_alignment_is_the_cpu_backends(bundle, translator):
    lines = ["I like tea.", "My sister is cooking dinner in the kitchen.", "Go."]
    got, expected = (
        each.translate(lines, alignment=True) for each in (with_cuda_logic(bundle), translator)
    )
    assert [r.alignment for r in got] == [r.alignment for r in expected]


def test_absolute_positions_and_the_longest_source(bundles):
    requests = [([[3] * 1024, [4, 5]], {"max_new_tokens": 40}), ([[6]], {"beams": 2})]
    assert tokens(with_cuda_logic(bundles("ids")), requests) == tokens(
        Translator(bundles("ids")), requests
    )


def test_a_second_pass_allocates_nothing(bundles, monkeypatch):
    translator = with_cuda_logic(bundles("t5"))
    first = tokens(translator)
    monkeypatch.setattr(HostStream, "allocate", None)
    assert tokens(translator) == first


def test_what_an_earlier_batch_left_does_no_harm(bundles, expected):
    translator = with_cuda_logic(bundles("t5"))
    tokens(translator)
    for block in backend_of(translator).pool.blocks:
        ctypes.memset(block.address, 0xFF, block.size)  # NaN
    assert tokens(translator) == expected


def test_a_memory_limit_changes_only_the_batches(bundles, expected):
    assert tokens(with_cuda_logic(bundles("t5"), memory_limit=600_000)) == expected
    with pytest.raises(SeqportError, match="one sentence"):
        tokens(with_cuda_logic(bundles("t5"), memory_limit=10_000))


def test_graphs_are_bounded_and_steps_stay_captured(bundles, monkeypatch):
    alive, counts = weakref.WeakSet(), collections.Counter()

    def capture_graph(_, queue_work):
        def replay():
            counts["replays"] += 1
            queue_work()

        alive.add(replay)
        counts["graphs"] += 1
        counts["most alive"] = max(counts["most alive"], len(alive))
        return replay

    monkeypatch.setattr(backend, "MOST_BUCKETS", 3)
    monkeypatch.setattr(HostStream, "capture", capture_graph)
    runs = count_runs(monkeypatch)
    tokens(with_cuda_logic(bundles("t5")))
    assert counts["graphs"] > 3 >= counts["most alive"]
    assert len(runs) - counts["replays"] == 3 * counts["graphs"]  # two to warm up, one to check


def count_runs(monkeypatch):
    """Return a list that gets the binding of each run of the encoder or the decoder."""
    runs, run = [], buffers.Binding.run

    def spy(binding, options=None):
        if "source_mask" in binding.views:
            runs.append(binding)
        run(binding, options)

    monkeypatch.setattr(buffers.Binding, "run", spy)
    return runs


@pytest.mark.parametrize("fault", ["replay differs", "not permitted"])
def test_a_failed_capture_falls_back_with_a_warning(bundles, expected, monkeypatch, fault):
    attempts, warnings = [], []

    def broken(_, queue_work):
        attempts.append(queue_work)
        if fault == "not permitted":
            raise RuntimeError("operation not permitted when stream is capturing")
        return lambda: None

    monkeypatch.setattr(HostStream, "capture", broken)
    monkeypatch.setattr(capture.log, "warning", lambda text, *a: warnings.append(text % a))
    assert tokens(with_cuda_logic(bundles("t5"))) == expected
    assert [fault in warning for warning in warnings] == [True, True]  # the encoder and the decoder
    assert 2 < len(attempts) < 6  # in some 250 steps, ever more rarely


def test_greedy_steps_are_launched_ahead_and_only_once(bundle, translator, monkeypatch):
    ahead, run_ahead = [], DeviceStep.run_ahead
    monkeypatch.setattr(DeviceStep, "run_ahead", lambda *a: (ahead.append(a), run_ahead(*a)))
    on_cuda = with_cuda_logic(bundle, cuda_graphs=False)
    [expected] = translator.translate(SAMPLE[:1], raw=True)
    runs = count_runs(monkeypatch)
    [result] = on_cuda.translate(SAMPLE[:1], raw=True)
    steps = len(result.token_ids) + 1
    assert result.token_ids == expected.token_ids
    assert (len(runs), len(ahead)) == (1 + steps, steps - 2)


def test_steps_are_still_launched_ahead_after_a_row_with_a_low_limit(bundle, monkeypatch):
    ahead, run_ahead = [], DeviceStep.run_ahead
    monkeypatch.setattr(DeviceStep, "run_ahead", lambda *a: (ahead.append(a), run_ahead(*a)))
    engine = SteppedEngine(with_cuda_logic(bundle, cuda_graphs=False), workers=1)
    engine.ask([" ".join(SAMPLE[:4])])
    engine.run(2)
    [brief] = engine.ask(SAMPLE[:1], max_new_tokens=2)
    engine.run(until=lambda: brief.is_done)
    assert engine.sizes[-1] == 2
    ahead.clear()
    assert engine.run(3) == len(ahead) == 3


@pytest.mark.parametrize("cause", ["a ban", "sampling"])
@pytest.mark.parametrize("count", [1, 5])
def test_a_wrong_guess_changes_nothing(bundle, translator, monkeypatch, cause, count):
    full_stop = translator.translate(["I like tea."])[0].token_ids[-1]
    options = {"sample": True, "top_k": 3, "seed": 1}
    if cause == "a ban":
        options = {"suppressed_ids": [full_stop], "max_new_tokens": 30}
    verdicts, guessed = [], DeviceStep.has_inputs
    monkeypatch.setattr(
        DeviceStep, "has_inputs", lambda *a: verdicts.append(guessed(*a)) or verdicts[-1]
    )
    lines = [f"{line} {line}" for line in SAMPLE[:20]]
    requests = [(lines[i : i + count], options | {"raw": True}) for i in range(0, 20, count)]
    assert tokens(with_cuda_logic(bundle), requests) == tokens(translator, requests)
    assert set(verdicts) == {True, False}


def test_batches_that_take_turns_do_not_read_each_others_guesses(bundle, translator):
    engine = SteppedEngine(with_cuda_logic(bundle), merged_hypotheses=0)
    [first] = engine.ask(SAMPLE[:1], min_new_tokens=20)
    engine.run(steps=5)
    [second] = engine.ask(SAMPLE[1:2], min_new_tokens=20)
    engine.run()
    expected = translator.translate(SAMPLE[:2], min_new_tokens=20, raw=True)
    assert [best_ids(each)[:-1] for each in (first, second)] == [r.token_ids for r in expected]


def test_a_guess_is_dropped_when_another_batchs_step_fails(bundle, translator, monkeypatch):
    backend = backend_of(with_cuda_logic(bundle, cuda_graphs=False))
    sources = [translator.codec.encode(line).ids for line in SAMPLE[:2]]
    ours, other = (backend.start([source], 1, 40) for source in sources)
    start = np.array([[translator.codec.special.start]])
    ours.encode(), other.encode()
    ids = [start]
    for _ in range(3):
        ids.append(ours.step(ids[-1]).ids[:, :, 0].copy())
    launch = DeviceStep.launch
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(DeviceStep, "launch", lambda step: launch(step) or 1 / 0)
        other.step(start)
    assert ours.step(ids[-1]).ids.item() == translator.translate(sources[:1])[0].token_ids[3]


@pytest.mark.parametrize("most", [100_000, 400_000])
def test_a_limit_on_elements_changes_only_the_batches(bundles, expected, monkeypatch, most):
    """Small limits stand in for 2 ** 31, so that states move in pieces with real values."""
    sizes_seen, bind = [], buffers.Binding.__init__

    def spy(binding, *arguments):
        bind(binding, *arguments)
        sizes_seen.extend(math.prod(view.shape) for view in binding.views.values())

    monkeypatch.setattr(sizes, "MOST_ELEMENTS", most)
    monkeypatch.setattr(buffers.Binding, "__init__", spy)
    translator = with_cuda_logic(bundles("t5"))
    assert tokens(translator) == expected
    assert most / 4 < max(sizes_seen) <= most
    with pytest.raises(SeqportError, match="more than CUDA's kernels can count"):
        translator.translate([[5] * 1000])


def test_buckets_of_one_size_share_their_memory(bundles):
    translator = with_cuda_logic(bundles("t5"))
    translator.translate([[5] * 20] * 8, max_new_tokens=2)
    before = len(backend_of(translator).pool.blocks)
    translator.translate([[5] * 20] * 4, beams=2, max_new_tokens=2)  # its cache is as large
    assert len(backend_of(translator).pool.blocks) == before + 1
