"""The CUDA driver's own logic, run on the CPU provider, where values are real."""

import numpy as np
import pytest

from seqport import CheckFailed, SeqportError, Translator
from seqport.runtime.backends import buffers
from seqport.runtime.backends.cuda import capture
from tests.support import tiny
from tests.support.engines import backend_of, with_cuda_logic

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


@pytest.mark.parametrize("graphs", [None, 3, 128])
def test_buckets_give_the_cpu_backends_tokens(bundles, expected, graphs):
    translator = with_cuda_logic(bundles("t5"), recorder=graphs and capture.Recorder(graphs))
    assert tokens(translator, REQUESTS * 2) == expected * 2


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
    monkeypatch.setattr(buffers.DeviceBlock, "__init__", None)
    assert tokens(translator) == first


def test_what_an_earlier_batch_left_does_no_harm(bundles, expected):
    translator = with_cuda_logic(bundles("t5"))
    tokens(translator)
    for block in backend_of(translator).pool.blocks:
        block.value.update_inplace(np.full(block.size, 0xFF, np.uint8))  # NaN
    assert tokens(translator) == expected


def test_a_memory_limit_changes_only_the_batches(bundles, expected):
    assert tokens(with_cuda_logic(bundles("t5"), memory_limit=600_000)) == expected
    with pytest.raises(SeqportError, match="one sentence"):
        tokens(with_cuda_logic(bundles("t5"), memory_limit=10_000))


def test_graph_ids_are_bounded_and_never_shared(bundles, monkeypatch):
    owners, run = {}, buffers.Binding.run

    def spy(binding, options=None):
        if options is not None:
            owners.setdefault(int(options.get_run_config_entry("gpu_graph_id")), set()).add(binding)
        run(binding, options)

    monkeypatch.setattr(buffers.Binding, "run", spy)
    tokens(with_cuda_logic(bundles("t5"), recorder=capture.Recorder(3)))
    assert len(owners.pop(-1)) > 3
    assert {graph: len(bindings) for graph, bindings in owners.items()} == {1: 1, 2: 1, 3: 1}


def test_a_replay_that_ignores_its_inputs_is_caught(bundles, monkeypatch):
    captured, run = set(), buffers.Binding.run

    def replays_nothing(binding, options=None):
        graph = options and options.get_run_config_entry("gpu_graph_id")
        if graph in (None, "-1") or graph not in captured:
            run(binding, options)
        captured.add(graph)

    monkeypatch.setattr(buffers.Binding, "run", replays_nothing)
    with pytest.raises(CheckFailed, match="replay differs"):
        tokens(with_cuda_logic(bundles("t5"), recorder=capture.Recorder()))
