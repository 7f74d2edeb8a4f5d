import math

import pytest

from seqport.eval.quality.metrics import Scorer
from seqport.text.lines import read_lines
from tests.support.paths import corpus


def test_bleu_worked_by_hand_with_two_reference_sets():
    # With two references all n-grams match but "b c d e", which the third one supplies.
    scorer = Scorer([["a b c d x y"], ["z z c d e f"], ["q b c d e q"]])
    assert scorer.score(["a b c d e f"]).bleu == pytest.approx(100)
    scorer = Scorer([["a b c d x y"], ["z z c d e f"]])
    assert scorer.score(["a b c d e f"]).bleu == pytest.approx(100 * math.pow(2 / 3, 1 / 4))
    assert "nrefs:2" in scorer.signatures["bleu"]


@pytest.mark.parametrize(
    ("reference", "language", "tokenizer"),
    [
        ("你好吗", "zh", "zh"),
        ("你好吗", "zho_Hans", "zh"),
        ("你好吗", None, "zh"),
        ("Hallo", None, "13a"),
    ],
)
def test_the_tokenizer_suits_the_target_language(reference, language, tokenizer):
    assert f"tok:{tokenizer}|" in Scorer([[reference]], language).signatures["bleu"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("language", "published"), [("de", (36.58, 48.86, 64.13)), ("zh", (44.80, 61.96, 41.09))]
)
def test_the_published_wmt22_scores(language, published):
    output, a, b = (
        list(read_lines(corpus(f"wmt22-en-{language}/{name}.{language}")))
        for name in ("online-w", "reference-A", "reference-B")
    )
    one, both = Scorer([a], language).score(output), Scorer([a, b], language).score(output)
    assert (one.bleu, both.bleu, one.chrf) == pytest.approx(published, abs=0.005)
