"""The CUDA driver's own logic, run on the CPU provider, where values are real."""

import ctypes

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.backends import buffers
from seqport.runtime.backends.cuda import capture
from tests.support import tiny
from tests.support.engines import HostStream, backend_of, with_cuda_logic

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


@pytest.mark.parametrize("graphs", [0, 3, 128])
def test_buckets_give_the_cpu_backends_tokens(bundles, expected, graphs):
    translator = with_cuda_logic(bundles("t5"), recorder=capture.Recorder(graphs > 0, graphs))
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


def test_steps_stay_captured_though_graph_ids_are_bounded(bundles, monkeypatch):
    runs, run = [], buffers.Binding.run

    def spy(binding, options=None):
        if "tokens" in binding.views:
            runs.append(
                (binding._session, int(options.get_run_config_entry("gpu_graph_id")), binding)
            )
        run(binding, options)

    monkeypatch.setattr(buffers.Binding, "run", spy)
    tokens(with_cuda_logic(bundles("t5"), capture.Recorder(True, 3)))
    captured = {each for each in runs if each[1] != -1}
    assert {graph for _, graph, _ in captured} == {1, 2, 3}
    assert len({each[:2] for each in captured}) == len(captured) > 3  # no id is shared
    assert sum(graph == -1 for _, graph, _ in runs) == len(captured)  # only each one's check


@pytest.mark.parametrize("fault", ["replay differs", "not permitted"])
def test_a_failed_capture_falls_back_with_a_warning(bundles, expected, monkeypatch, fault):
    captured, warnings, run = set(), [], buffers.Binding.run

    def broken(binding, options=None):
        graph = options.get_run_config_entry("gpu_graph_id")
        if graph != "-1" and fault == "not permitted":
            raise RuntimeError("operation not permitted when stream is capturing")
        if graph == "-1" or graph not in captured:
            run(binding, options)
        captured.add(graph)

    monkeypatch.setattr(buffers.Binding, "run", broken)
    monkeypatch.setattr(capture.log, "warning", lambda text, *a: warnings.append(text % a))
    assert tokens(with_cuda_logic(bundles("t5"))) == expected
    [warning] = warnings
    assert fault in warning


def test_buckets_of_one_size_share_their_memory(bundles):
    translator = with_cuda_logic(bundles("t5"))
    translator.translate([[5] * 20] * 8, max_new_tokens=2)
    before = len(backend_of(translator).pool.blocks)
    translator.translate([[5] * 20] * 4, beams=2, max_new_tokens=2)  # its cache is as large
    assert len(backend_of(translator).pool.blocks) == before + 1
