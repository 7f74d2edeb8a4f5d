"""Ordinary mistakes that would give a gate which can never fail."""

import dataclasses
import json
import shutil

import peft
import pytest
import safetensors.torch
import torch

from seqport import SeqportError, Translator
from seqport.bundle.manifest import Manifest
from seqport.eval import evaluate
from tests.support import bundles as altering
from tests.support import fine_tunes
from tests.support.paths import EXAMPLE, REFERENCES, SAMPLE, SAMPLE_SET


def moved_to(bundle, location, folder):
    """A copy of a bundle that was made from a checkpoint which the test may change."""
    manifest, copy = Manifest.read(bundle), altering.copy(bundle, folder)
    altering.reseal(
        copy, manifest, model=dataclasses.replace(manifest.model, location=str(location))
    )
    return copy


def test_a_checkpoint_that_has_changed_since_export(bundles, tmp_path, cli):
    model = shutil.copytree(EXAMPLE, tmp_path / "model")
    bundle = moved_to(bundles("en-zh", "int8"), model, tmp_path)
    weights, noise = safetensors.torch.load_file(model / "model.safetensors"), torch.Generator()
    for tensor in weights.values():
        tensor *= 1 + 0.06 * torch.randn(tensor.shape, generator=noise)
    safetensors.torch.save_file(weights, model / "model.safetensors")
    assert cli("eval", bundle, *SAMPLE_SET).refused(model, "has changed since")
    assert "decoder " in cli("eval", bundle, *SAMPLE_SET, "--model", model).out


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_that_appears_later_is_no_cache_hit(bundles, tiny_t5, tmp_path):
    model = shutil.copytree(tiny_t5, tmp_path / "model")
    translator = Translator(moved_to(bundles("t5"), model, tmp_path), "cpu")
    given = {"options": translator.options.replace(max_new_tokens=8), "min_bleu": 0}
    assert evaluate(translator, SAMPLE[:4], [SAMPLE[:4]], **given).passed
    lora = peft.LoraConfig(r=2, target_modules=["wo"])
    fine_tunes.adapted(fine_tunes.load(tiny_t5)[0], lora).save_pretrained(model)
    with pytest.raises(SeqportError, match="has changed since"):
        evaluate(translator, SAMPLE[:4], [SAMPLE[:4]], **given)
    report = evaluate(translator, SAMPLE[:4], [SAMPLE[:4]], model=model, **given)
    assert not {check.stage: check.passed for check in report.checks}["decoder"]


@pytest.mark.parametrize(
    ("sources", "references", "cause"),
    [
        (REFERENCES, SAMPLE, "swapped: the references are English"),
        (REFERENCES[:3], SAMPLE[:3], "swapped"),
        (SAMPLE[1:], REFERENCES[:-1], "out of step by one line"),
        (SAMPLE, REFERENCES[::-1], "near zero"),
        (SAMPLE[:3], ["Guten Tag."] * 3, "cannot be a baseline"),
    ],
)
def test_a_score_near_zero_is_never_stored(translator, tmp_path, sources, references, cause):
    path = tmp_path / "baseline.json"
    report = evaluate(
        translator, sources, [references], eager=False, baseline=path, update_baseline=True
    )
    assert (report.failed_stage, path.exists()) == ("floor", False)
    assert cause in report.checks[-1].detail


def test_ids_and_credits_are_not_scored(translator):
    ids = [str(i) for i in range(len(SAMPLE))]
    credits = [f"CC-BY 2.0 (France) Attribution: sentence #{i}" for i in ids]
    for sources, references, cause in (
        (ids, [SAMPLE], "sources look like ids"),
        (SAMPLE, [REFERENCES, ids], "reference set 2"),
        (SAMPLE, [REFERENCES, credits], "reference set 2"),
    ):
        with pytest.raises(SeqportError, match=cause):
            evaluate(translator, sources, references, eager=False)


@pytest.fixture
def baseline(tmp_path):
    path = shutil.copy(EXAMPLE / "baseline-fp32.json", tmp_path / "baseline.json")
    return path, [*SAMPLE_SET, "--no-eager", "--baseline", path]


def test_an_update_does_not_store_a_drop_unless_it_is_accepted(cli, bundle, baseline):
    (path, flags), cut = baseline, ["--max-new-tokens", 4, "--update-baseline"]
    before = path.read_bytes()
    outcome = cli("eval", bundle, *flags, *cut)
    assert (outcome.status, path.read_bytes()) == (1, before)
    assert f"baseline    {json.loads(before)['bleu']:.2f}" in outcome.out
    assert "--accept-drop" in outcome.err
    assert cli("eval", bundle, *flags, *cut, "--accept-drop").status == 0
    assert json.loads(path.read_bytes())["bleu"] < json.loads(before)["bleu"] - 10


@pytest.mark.parametrize("score", [float("nan"), 0.0])
def test_a_baseline_whose_score_was_edited_is_refused(cli, bundle, baseline, score):
    path, flags = baseline
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"bleu": score}))
    assert cli("eval", bundle, *flags).refused(path, "damaged")


def test_other_metrics_gate_against_a_baseline(translator, tmp_path):
    def length(source, output, references):
        return min(len(output) / len(references[0]), 1)

    given = {"eager": False, "baseline": tmp_path / "baseline.json", "metric": ["rouge", length]}
    assert evaluate(translator, SAMPLE, [REFERENCES], update_baseline=True, **given).passed
    assert evaluate(translator, SAMPLE, [REFERENCES], **given).passed
    short = {"options": translator.options.replace(max_new_tokens=6), "update_baseline": True}
    report = evaluate(translator, SAMPLE, [REFERENCES], **given | short | {"metric": length})
    assert (report.failed_stage, report.ranked_by) == ("baseline", "length")
    with pytest.raises(SeqportError, match="made with no <lambda>"):
        evaluate(translator, SAMPLE, [REFERENCES], **given | {"metric": lambda *_: 1})


def test_a_long_source_is_cut_on_request(translator):
    sources, references = [*SAMPLE[:3], "word " * 2000], [[*REFERENCES[:3], "词"]]
    options = translator.options.replace(max_new_tokens=8)
    report = evaluate(translator, sources, references, options=options, truncate=True)
    assert report.passed
    assert "truncated sources: 1, first on line 4" in report.warnings
