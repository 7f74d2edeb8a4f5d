import pytest
import safetensors.torch
import torch

from seqport import Translator
from seqport.eval import evaluate
from seqport.eval.reports import render
from seqport.model import make_model
from seqport.pipeline import export
from tests.support.corpora import T5_PREFIX, generated, lines

pytestmark = pytest.mark.full

FLAN, BART = "google/flan-t5-small", "facebook/bart-large-cnn"


def test_flan_t5_gives_the_tokens_of_generate(tmp_path):
    export(FLAN, tmp_path / "bundle", prefix=T5_PREFIX, device="cpu")
    sources, translator = lines("wmt22-en-de/source.en", 24), Translator(tmp_path / "bundle", "cpu")
    for beams in 1, 4:
        ours = translator.translate(sources, beams=beams, max_new_tokens=60, raw=True)
        theirs = generated(
            FLAN, [T5_PREFIX + s for s in sources], num_beams=beams, max_new_tokens=60
        )
        assert [result.token_ids for result in ours] == theirs


def test_flan_t5_in_int8_passes_the_gate(tmp_path):
    export(FLAN, tmp_path / "bundle", precision="int8", prefix=T5_PREFIX)
    sources, references = (lines(f"wmt22-en-de/{n}", 200) for n in ("source.en", "reference-A.de"))
    translator = Translator(tmp_path / "bundle")
    options = translator.options.replace(max_new_tokens=80)
    report = evaluate(translator, sources, [references], options=options)
    print(render.render(report, "terminal.txt"))
    assert report.passed


def test_bart_summarizes_as_generate_does_with_its_own_settings(tmp_path):
    export(BART, tmp_path / "bundle", device="cpu")
    news = lines("wmt22-en-de/source.en")
    articles, translator = (
        [" ".join(news[i : i + n]) for i, n in ((0, 12), (700, 7))],
        Translator(tmp_path / "bundle", "cpu", workers=1),
    )
    assert (translator.options.beams, translator.options.no_repeat_ngram_size) == (4, 3)
    assert [r.token_ids for r in translator.translate(articles)] == generated(BART, articles)


def test_weights_over_two_gigabytes(tmp_path):
    torch.manual_seed(0)
    model = make_model(1_100_000, 50, d_model=512, heads=4, d_ff=64, layers=1)
    safetensors.torch.save_file(model.state_dict(), tmp_path / "large.safetensors")
    export(
        tmp_path / "large.safetensors",
        tmp_path / "bundle",
        heads=4,
        start_id=1,
        end_id=2,
        device="cpu",
    )
    assert (tmp_path / "bundle/weights.bin").stat().st_size > 2**31
    source = [1_099_999, 5, 1_050_000]
    [score] = Translator(tmp_path / "bundle", "cpu").score([source], [[7]])
    expected = model.eval()(torch.tensor([source]), torch.tensor([[1, 7]])).log_softmax(-1)[0]
    assert score.log_probability == pytest.approx(
        (expected[0, 7] + expected[1, 2]).item(), abs=1e-3
    )
