"""The bound on GPU memory, running out of it, and freeing it, on the stand-in."""

import ctypes
import multiprocessing

import pytest

from seqport import SeqportError, Translator
from tests.support import tiny
from tests.support.double import SOURCES, double

pytestmark = pytest.mark.double


def in_a_new_process(function, *arguments):
    """Arenas outlive their sessions, and what they hold would hide a test's allocations."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def translate_on_a_full_gpu(bundle, largest_allocation, sources):
    translator = Translator(bundle, "cuda")
    translator.translate(SOURCES, max_new_tokens=2)
    double().double_limit(ctypes.c_size_t(largest_allocation))
    return len(translator.translate(sources, max_new_tokens=2))


def test_a_full_gpu_halves_the_batch_then_fails_clearly(bundle):
    sources = tiny.sources(200, 90)  # the memory of 256 rows takes 24 MiB
    assert in_a_new_process(translate_on_a_full_gpu, bundle, 4 * 2**20, sources) == 200
    with pytest.raises(SeqportError, match="cuda:0 has not enough memory for one sentence"):
        in_a_new_process(translate_on_a_full_gpu, bundle, 2**10, [[5] * 900])


def peak_megabytes(bundle, limit):
    translator = Translator(bundle, "cuda", gpu_memory_mb=limit)
    for count, longest, beams in (500, 20, 1), (40, 300, 1), (200, 60, 3), (500, 20, 4):
        sources = tiny.sources(count, 90, longest)
        assert len(translator.translate(sources, beams=beams, max_new_tokens=40)) == count
    return double().double_peak() / 2**20


@pytest.mark.parametrize("limit", [48, 200])
def test_the_memory_limit_holds(bundle, limit):
    limited, free = (in_a_new_process(peak_megabytes, bundle, n) for n in (limit, None))
    assert limited <= limit < free
    with pytest.raises(SeqportError, match="limit above"):
        Translator(bundle, "cuda", gpu_memory_mb=8)


def bytes_held(bundle):
    """When open, after a large batch, after running out of memory, and when closed."""
    translator = Translator(bundle, "cuda")
    held = [double().double_held()]
    translator.translate(tiny.sources(256, 90), beams=4, max_new_tokens=40)
    held.append(double().double_held())
    double().double_limit(ctypes.c_size_t(2**16))
    with pytest.raises(SeqportError, match="not enough memory"):
        translator.translate([[5] * 900])
    held.append(double().double_held())
    double().double_limit(ctypes.c_size_t(2**40))
    translator.translate(SOURCES, max_new_tokens=2)
    translator.close()
    return *held, double().double_held()


def test_running_out_of_memory_and_closing_really_free(bundle):
    opened, busy, released, closed = in_a_new_process(bytes_held, bundle)
    assert busy > opened + 200 * 2**20
    assert released < opened + 2**20
    assert closed == 0


def test_a_sentence_over_the_limit_is_told_of_it(bundle):
    with pytest.raises(SeqportError, match=r"cuda:0 \(held to 24 MB\) has not enough memory"):
        Translator(bundle, "cuda", gpu_memory_mb=24).translate([[5] * 900])
