"""Whole test sets, on the default model and on t5-small."""

import functools

import onnxruntime
import pytest

from seqport import Translator
from seqport.eval import evaluate
from seqport.eval.reports import render
from tests.support.corpora import T5_PREFIX, generated, lines, share_equal
from tests.support.embedding import from_c
from tests.support.one_call import generate

pytestmark = pytest.mark.full

SETS = {
    "en-zh": ("tatoeba-en-zh/test.en", "tatoeba-en-zh/test.zh"),
    "t5-small": ("wmt22-en-de/source.en", "wmt22-en-de/reference-A.de"),
}


@pytest.fixture(scope="module")
def gate(bundles):
    @functools.cache
    def run(model, precision, count=None, **settings):
        sources, references = (lines(name, count) for name in SETS[model])
        with Translator(bundles(model, precision), "cpu", **settings) as translator:
            options = translator.options.replace(max_new_tokens=200)
            report = evaluate(translator, sources, [references], options=options)
        if not settings or not report.passed:
            print(render.render(report, "terminal.txt"))
            print("widest margin", max((d.margin for d in report.parity.differences), default=0))
        return report

    return run


def test_the_default_model(gate):
    report = gate("en-zh", "fp32")
    assert report.passed
    assert report.eager.bleu >= 33
    assert report.parity.identical_fraction >= 0.995


def test_t5_small_in_fp32_is_generate(gate):
    report = gate("t5-small", "fp32")
    assert report.passed
    assert report.parity.identical_fraction >= 0.995
    assert report.bundle.bleu == pytest.approx(27.24, abs=0.02)


def test_t5_small_in_fp32_is_generate_with_beams(bundles):
    sources, limit = lines("wmt22-en-de/source.en", 250), {"max_new_tokens": 200}
    ours = Translator(bundles("t5-small"), "cpu").translate(sources, beams=4, raw=True, **limit)
    texts = [T5_PREFIX + line for line in sources]
    theirs = generated("google-t5/t5-small", texts, batch=8, num_beams=4, **limit)
    assert share_equal([result.token_ids for result in ours], theirs) >= 0.995


def test_t5_small_in_int8_loses_little(gate):
    report = gate("t5-small", "int8")
    assert report.passed
    assert report.bundle.bleu >= report.eager.bleu - 0.2


@pytest.mark.parametrize("beams", [1, 4])
def test_t5_small_in_int8_ignores_its_neighbours(bundles, beams):
    sources, bundle = lines("wmt22-en-de/source.en", 255), bundles("t5-small", "int8")
    alone, batched = (
        [r.text for r in Translator(bundle, batch_size=size).translate(sources, beams=beams)]
        for size in (1, None)
    )
    print(f"{share_equal(alone, batched):.2%} are the same alone")
    assert share_equal(alone, batched) >= 0.99


@pytest.mark.parametrize("batch_size", [3, 16, 64])
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize(("model", "count"), [("en-zh", None), ("t5-small", 64)])
def test_no_false_alarm(gate, model, count, precision, threads, batch_size):
    assert gate(model, precision, count, threads=threads, batch_size=batch_size).passed


@pytest.mark.parametrize("beams", [1, 4])
def test_the_c_library_gives_pythons_text(bundles, beams):
    """int8 is the harder case: it turns the least difference in a float into another rounding."""
    sources, bundle = lines("wmt22-en-de/source.en"), bundles("t5-small", "int8")
    python = [r.text for r in Translator(bundle, "cpu").translate(sources, beams=beams, raw=True)]
    share = share_equal(from_c(bundle, sources, "--raw", "--beams", beams), python)
    print(f"{share:.2%} are Python's")
    assert share >= 0.995


def test_the_c_library_gives_pythons_text_through_the_text_layer(bundles):
    """Markdown's marks are the only difference that these lines allow."""
    sources, bundle = lines("wmt22-en-de/source.en"), bundles("t5-small", "int8")
    python = [r.text for r in Translator(bundle, "cpu").translate(sources)]
    share = share_equal(from_c(bundle, sources), python)
    print(f"{share:.2%} are Python's")
    assert share >= 0.99


def test_one_call_gives_the_drivers_ids(bundles):
    translator = Translator(bundle := bundles("t5-small"), "cpu")
    sources = sorted(
        (translator.codec.encode(s).ids for s in lines("wmt22-en-de/source.en")), key=len
    )
    session = onnxruntime.InferenceSession(bundle / "generate.onnx")
    batches = (sources[start : start + 32] for start in range(0, len(sources), 32))
    got = [ids for batch in batches for ids in generate(session, batch, 0, max_new_tokens=200)[0]]
    share = share_equal(
        got, [r.token_ids for r in translator.translate(sources, max_new_tokens=200)]
    )
    print(f"{share:.2%} are the driver's")
    assert share >= 0.995
