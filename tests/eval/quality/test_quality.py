import math

import pytest

from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Scorer
from seqport.text.lines import read_lines
from tests.support.paths import corpus


def scorer_of(references, *settings, **keywords):
    return Scorer(Corpus.of(["a source"] * len(references[0]), references), *settings, **keywords)


def test_bleu_worked_by_hand_with_two_reference_sets():
    # With two references all n-grams match but "b c d e", which the third one supplies.
    scorer = scorer_of([["a b c d x y"], ["z z c d e f"], ["q b c d e q"]])
    assert scorer.measure(["a b c d e f"]).scores["bleu"] == pytest.approx(100)
    scorer = scorer_of([["a b c d x y"], ["z z c d e f"]])
    assert scorer.measure(["a b c d e f"]).scores["bleu"] == pytest.approx(
        100 * math.pow(2 / 3, 1 / 4)
    )
    assert "nrefs:2" in scorer.signatures["bleu"]


@pytest.mark.parametrize(
    ("reference", "language", "tokenizer"),
    [
        ("你好吗", "zh", "zh"),
        ("你好吗", "zho_Hans", "zh"),
        ("你好吗", None, "zh"),
        ("Hallo", None, "13a"),
        ("ฉันชอบดื่มชา", "th", "char"),
        ("ខ្ញុំចូលចិត្តតែ", None, "char"),
        ("お茶が好きです", "jpn_Jpan", "char"),
    ],
)
def test_the_tokenizer_suits_the_target_language(reference, language, tokenizer):
    assert f"tok:{tokenizer}|" in scorer_of([[reference]], language).signatures["bleu"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("language", "published"), [("de", (36.58, 48.86, 64.13)), ("zh", (44.80, 61.96, 41.09))]
)
def test_the_published_wmt22_scores(language, published):
    output, a, b = (
        list(read_lines(corpus(f"wmt22-en-{language}/{name}.{language}")))
        for name in ("online-w", "reference-A", "reference-B")
    )
    one, both = (scorer_of(sets, language).measure(output).scores for sets in ([a], [a, b]))
    assert (one["bleu"], both["bleu"], one["chrf"]) == pytest.approx(published, abs=0.005)


def test_perfect_thai_scores_100():
    lines = ["ฉันชอบดื่มชา", "วันนี้อากาศดีมาก"]
    assert scorer_of([lines]).measure(lines).scores["bleu"] == pytest.approx(100)


def test_rouge_worked_by_hand_outside_ascii():
    scores = (
        scorer_of([["Кот сидит на окне."]], chosen="rouge").measure(["кот на окне спит"]).scores
    )
    assert [scores[name] for name in ("rouge1", "rouge2", "rougeL")] == pytest.approx(
        [75, 100 / 3, 75]
    )
