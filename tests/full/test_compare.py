"""How often `compare` is right, on subsets of a real test set."""

import random

import pytest
from sacrebleu.metrics import BLEU

from seqport import Translator
from seqport.eval import compare
from tests.support import bundles as altering
from tests.support.corpora import lines

pytestmark = pytest.mark.full


def test_it_finds_a_real_drop_and_not_int8(bundle, bundles, tmp_path):
    sources, references = lines("tatoeba-en-zh/test.en"), lines("tatoeba-en-zh/test.zh")
    with altering.editing(worse := altering.copy(bundle, tmp_path), "decoder.onnx") as graph:
        altering.rewrite_weight(
            graph, "decoder.layers.2.cross_mha.linear.weight", lambda weight: weight * 0.47
        )
    old, *others = (
        [result.text for result in Translator(each).translate(sources, raw=True)]
        for each in (bundle, worse, bundles("en-zh", "int8"))
    )
    before, after = (
        BLEU(tokenize="zh").corpus_score(o, [references]).score for o in (old, others[0])
    )
    assert 4.5 < before - after < 5.5
    failures = [0, 0]
    for seed in range(20):
        chosen = random.Random(seed).sample(range(len(sources)), 300)
        for place, new in enumerate(others):
            *given, expected = (
                [each[i] for i in chosen] for each in (old, new, sources, references)
            )
            failures[place] += not compare(*given, [expected]).passed
    print(f"{before - after:.2f} BLEU worse fails {failures[0]} times, and int8 {failures[1]}")
    assert failures[0] >= 19
    assert failures[1] <= 1


@pytest.mark.parametrize(
    ("name", "source", "reference"),
    [
        ("en-zh", "tatoeba-en-zh/test.en", "tatoeba-en-zh/test.zh"),
        ("t5-small", "wmt22-en-de/source.en", "wmt22-en-de/reference-A.de"),
    ],
)
def test_it_finds_a_ruined_group_and_not_int8(bundles, name, source, reference):
    sources, references = lines(source)[:600], lines(reference)[:600]
    old, copy = (
        [result.text for result in Translator(bundles(name, precision)).translate(sources)]
        for precision in ("fp32", "int8")
    )
    groups, failures = [str(i // 20) for i in range(200)], [0, 0]
    for seed in range(20):
        chosen = random.Random(seed).sample(range(len(sources)), len(groups))
        texts, expected, before, honest = (
            [each[i] for i in chosen] for each in (sources, references, old, copy)
        )
        ruined = compare(before, texts[:20] + honest[20:], texts, [expected], groups=groups)
        failures[0] += "groups" in ruined.verdict
        failures[1] += not compare(before, honest, texts, [expected], groups=groups).passed
    print(f"{name}: a ruined group fails {failures[0]} times, and int8 {failures[1]}")
    assert failures[0] >= 19
    assert failures[1] <= 1
