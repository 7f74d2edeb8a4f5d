"""The shortcuts of the eager side leave it an oracle, and no stage vanishes."""

import numpy as np
import pytest
import torch

from seqport import SearchOptions, SeqportError, Translator
from seqport.eval import evaluate
from seqport.eval.parity import eager
from seqport.model import onednn
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from tests.support import bundles as altering
from tests.support.paths import REFERENCES, SAMPLE, SAMPLE_SET


@pytest.mark.parametrize(
    "changes",
    [{}, {"min_new_tokens": 7, "forced_first_id": 9, "no_repeat_ngram_size": 2}, {"beams": 2}],
)
def test_a_wrong_guess_of_the_lengths_changes_nothing(checkpoints, changes):
    oracle = load_checkpoint(checkpoints("bart"), ImportOptions()).oracle
    sources = [[], *map(oracle.text.tokenize, SAMPLE[:5])]
    options = SearchOptions(max_new_tokens=12, **changes)
    alone = [[], *(oracle.generate([source], options)[0] for source in sources[1:])]
    assert max(map(len, alone)) > 6
    done = []
    found = eager.search_and_score(oracle, sources, options, [1, 1, 30, 1, 12, 1], done.append)
    assert ([line.ids for line in found], sum(done)) == (alone, 5)
    for line, uncached in zip(found, eager.score(oracle, sources, alone), strict=True):
        np.testing.assert_allclose(line.log_probs, uncached.log_probs, atol=1e-4)


@torch.no_grad()
def test_onednn_multiplies_as_pytorch_does(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    torch.manual_seed(0)
    x = torch.randn(512, 3, 2).permute(2, 1, 0)
    for layer in torch.nn.Linear(512, 300), torch.nn.Linear(512, 300, bias=False):
        with onednn.linear_on_onednn():
            found = layer(x)
        torch.testing.assert_close(found, layer(x), atol=1e-5, rtol=0)


def test_parity_on_a_sample_and_quality_on_all(translator, monkeypatch):
    whole = evaluate(translator, SAMPLE, [REFERENCES], eager=False)
    searched, search = [], eager.search_and_score
    monkeypatch.setattr(eager, "search_and_score", lambda *a: searched.extend(a[1]) or search(*a))
    report = evaluate(translator, SAMPLE, [REFERENCES], parity_lines=10, cache=False)
    assert searched == [translator.codec.encode(text).ids for text in SAMPLE[::15]]
    assert (report.passed, report.lines, report.parity.lines) == (True, 150, 10)
    assert report.bundle.bleu == whole.bundle.bleu
    sample = evaluate(translator, SAMPLE[::15], [REFERENCES[::15]], eager=False).bundle
    assert report.eager.bleu == report.sample.bleu == sample.bleu != whole.bundle.bleu
    for given in {"parity_lines": 0}, {"parity_lines": 5, "eager": False}:
        with pytest.raises(SeqportError, match="--parity-lines"):
            evaluate(translator, SAMPLE, [REFERENCES], **given)


def probes_of(bundle, **changes):
    translator = Translator(bundle, "cpu")
    options = translator.options.replace(max_new_tokens=4, **changes)
    report = evaluate(translator, SAMPLE[:2], [SAMPLE[:2]], options=options, min_bleu=0)
    [check] = [check for check in report.checks if check.stage == "probes"]
    return check.result


def test_the_probes_run_or_are_shown_as_skipped(bundles, tmp_path):
    bundle = bundles("en-zh", "int8")
    assert probes_of(bundle, source_lang="en", target_lang="zh") == "pass"
    with altering.editing_manifest(unseen := altering.copy(bundle, tmp_path)) as data:
        data["parity"] = {"cuda": data["parity"]["cpu"]}
    assert probes_of(unseen) == "skip"
    assert probes_of(bundles("nllb", "int8"), source_lang="fr", target_lang="zh") == "skip"


def test_a_checkpoint_on_another_machine(cli, bundle, tmp_path):
    with altering.editing_manifest(copy := altering.copy(bundle, tmp_path)) as data:
        data["model"]["location"] = str(tmp_path / "colleague/model")
    assert cli("eval", copy, *SAMPLE_SET).refused("colleague/model", "--model", "--no-eager")
