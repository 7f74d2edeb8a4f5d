"""Large models under default batching. The double fails a test if a launch's size overflows."""

import math
from functools import partial

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.backends.buffers import Binding
from seqport.runtime.backends.cuda import sizes
from tests.support import tiny
from tests.support.double import traced
from tests.support.engines import backend_of
from tests.support.shapes import SHAPES, export_shape

pytestmark = pytest.mark.double


@pytest.fixture
def shaped(once):
    return lambda name: once(f"shape-{name}", partial(export_shape, name))


@pytest.fixture
def bound_sizes(monkeypatch):
    """A count past 2 ** 32 can wrap to a small one, which the double would take for real."""
    seen, bind = [], Binding.__init__

    def spy(binding, *arguments):
        bind(binding, *arguments)
        seen.extend(math.prod(view.shape) for view in binding.views.values())

    monkeypatch.setattr(Binding, "__init__", spy)
    return seen


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("kernels", [True, False])
def test_default_batches_fit_the_kernels(shaped, bound_sizes, name, kernels):
    with Translator(shaped(name), "cuda", kernels=kernels) as translator:
        rows = []
        translator.observe_batches(rows.append)
        for count, longest, beams in (200, 30, 4), (512, 30, 1), (20, 1024, 4):
            sources = tiny.sources(count, 90, longest)
            assert len(translator.translate(sources, beams=beams, max_new_tokens=40)) == count
    assert 2**28 < max(bound_sizes) < 2**31
    assert rows.count(200) == 1 + 40  # it was never halved


def test_large_caches_merge_in_pieces(shaped, bound_sizes):
    with Translator(shaped("nllb-3.3b"), "cuda") as translator:

        def merge():
            first, second = (backend_of(translator).start([[5]] * 100, 4, 40) for _ in range(2))
            first.encode(), second.encode()
            first.merge(second)
            return math.prod(first._cache.view.shape)

        assert translator.workers.call(merge) > 2**31 > max(bound_sizes)


def test_a_batch_with_too_many_logits_is_halved(shaped):
    with Translator(shaped("nllb-600m"), "cuda", batch_size=2048, cuda_graphs=False) as translator:
        sources = [[5]] * 2048
        trace = traced(partial(translator.translate, sources, beams=8, max_new_tokens=1))
    hypotheses = {int(call.split()[3]) for call in trace if call.startswith("cublasGemmEx 256208")}
    assert max(hypotheses) == 8192  # twice as many would have 4.2 billion logits


def test_a_sentence_that_cannot_fit_is_refused(shaped, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_ELEMENTS", 16 * 1024 * 1024 - 1)  # its attention's scores
    with Translator(shaped("nllb-600m"), "cuda") as translator:
        with pytest.raises(SeqportError, match="more than CUDA's kernels can count"):
            translator.translate([[5] * 1024], max_new_tokens=1)
        assert translator.translate([[5] * 512], max_new_tokens=1)


def test_caught_moving_a_whole_cache_at_once(shaped, monkeypatch, faults):
    monkeypatch.setattr(sizes, "MOST_ELEMENTS", 2**62)
    with Translator(shaped("nllb-3.3b"), "cuda") as translator:
        translator.translate(tiny.sources(100, 90), beams=4, max_new_tokens=40)
    [fault] = faults()
    assert "an overflowing launch" in fault
    assert "Gather" in fault
