import dataclasses
import functools
import http.server
import json
import shutil
import subprocess
import sys
import tarfile
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch
from sacrebleu.dataset import DATASETS, PlainTextDataset
from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest

from seqport import Translator
from seqport.eval import evaluate
from seqport.eval.parity import eager
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Scorer
from seqport.eval.quality.significance import bootstrap
from seqport.eval.reports import render
from seqport.eval.reports.report import Check, Difference
from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, REFERENCES, SAMPLE, SAMPLE_SET, TINY

HOSTILE = '</td><script>alert(1)</script> ]]> & | `x` [a](b) @all \x1b[31m\x00 "q"'


def saved(path, lines, start="", between="\n", end="\n"):
    path.write_bytes((start + between.join(lines) + end).encode())
    return path


@pytest.fixture
def scores(cli, bundle, tmp_path):
    def run(*flags):
        outcome = cli("eval", bundle, "--no-eager", "--report", tmp_path / "report", *flags)
        assert outcome.status == 0, outcome
        report = json.loads((tmp_path / "report/report.json").read_text(encoding="utf-8"))
        return report["lines"], report["bundle"]["bleu"], report["bundle"]["chrf"]

    return run


@pytest.mark.parametrize(
    "form",
    [
        {"start": "\ufeff"},
        {"between": "\r\n", "end": "\r\n"},
        {"end": ""},
        {"end": "\n\n \n"},
        {"between": "\n\n"},
    ],
)
def test_files_score_alike_however_they_were_saved(scores, translator, tmp_path, form):
    outputs = [result.text for result in translator.translate(SAMPLE, raw=True)]
    expected = BLEU(tokenize="zh").corpus_score(outputs, [REFERENCES]).score
    source = saved(tmp_path / "source", SAMPLE, **form)
    reference = saved(tmp_path / "reference", REFERENCES, **(form if "between" in form else {}))
    assert scores("--source", source, "--reference", reference)[:2] == (
        150,
        pytest.approx(expected),
    )
    table = saved(tmp_path / "tsv", map("\t".join, zip(SAMPLE, REFERENCES, strict=True)), **form)
    assert scores("--tsv", table)[:2] == (150, pytest.approx(expected))


def test_bad_test_sets_are_refused(cli, bundle, tmp_path):
    source, short = saved(tmp_path / "source", SAMPLE), saved(tmp_path / "short", REFERENCES[:-1])
    assert cli("eval", bundle, "--source", source, "--reference", short).refused(149, 150)
    assert cli("eval", bundle, "--tsv", source).refused("line 1", "no tab")
    assert cli("eval", bundle, "--tsv", saved(tmp_path / "empty", [])).refused("empty")
    assert cli("eval", bundle, "--source", source).refused("--reference")
    assert cli("eval", bundle, "--test-set", "wmt99").refused("wmt99")
    assert cli("eval", bundle, *SAMPLE_SET, "--model", TINY).refused("--heads")
    long = saved(tmp_path / "long", ["a\tb", "", "word " * 2000 + "\tb"])
    assert cli("eval", bundle, "--tsv", long).refused(long, "line 3")


def test_a_named_test_set_is_downloaded(scores, cli, bundle, tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        for name in "sample.en", "sample.ref1.zh":
            archive.add(EXAMPLE / name, name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setattr("sacrebleu.dataset.base.SACREBLEU_DIR", str(tmp_path / "downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in "set", "gone":
            url, pairs = (
                f"http://127.0.0.1:{server.server_port}/{name}.tar.gz",
                {"en-zh": ["sample.en", "sample.ref1.zh"]},
            )
            monkeypatch.setitem(DATASETS, name, PlainTextDataset(name, [url], langpairs=pairs))
        assert scores("--test-set", "set") == scores(*SAMPLE_SET[:4])
        assert cli("eval", bundle, "--test-set", "gone").refused("could not download", 404)
        assert cli("eval", bundle, "--test-set", "set", "--language-pair", "de-en").refused("en-zh")
        server.shutdown()


def test_the_bootstrap_is_that_of_sacrebleu(translator):
    systems = [(n, [r.text for r in translator.translate(SAMPLE, beams=n)]) for n in (1, 4)]
    _, theirs = PairedTest(systems, {"": BLEU(tokenize="zh")}, [REFERENCES], "bs")()
    scorer = Scorer(Corpus.of(SAMPLE, [REFERENCES]), "zh")
    before, after = (scorer.measure(outputs).statistics["bleu"] for _, outputs in systems)
    bleu, expected = scorer.metrics["bleu"], theirs["BLEU"][1]
    _, estimate, change = bootstrap(bleu, before, after)
    assert change.p_value == expected.p_value
    assert (estimate.high - estimate.low) / 2 == pytest.approx(expected.ci, rel=0.02)
    assert (
        bootstrap(bleu, *(np.tile(rows, (40, 1)) for rows in (before, after))).change.p_value < 0.01
    )
    assert bootstrap(bleu, before, before).change.p_value == 1


def test_a_baseline_holds_later_bundles(cli, bundle, tmp_path):
    flags = *SAMPLE_SET, "--no-eager", "--baseline", tmp_path / "baseline.json"
    assert cli("eval", bundle, *flags).refused("--update-baseline")
    assert cli("eval", bundle, *flags, "--update-baseline").status == 0
    written = (tmp_path / "baseline.json").read_bytes()
    assert cli("eval", bundle, *flags).status == 0
    assert cli("eval", bundle, *flags, "--beams", 2).refused("beams 1, not 2")
    assert cli("eval", bundle, *flags, "--tokenize", "char").refused("signature")
    assert cli("eval", bundle, *SAMPLE_SET[:4], *flags[6:]).refused("another test set")
    with altering.editing(worse := altering.copy(bundle, tmp_path), "decoder.onnx") as graph:
        altering.rewrite_weight(graph, "decoder.layers.1.ffn.w2.weight", lambda weight: -weight)
    outcome = cli("eval", worse, *flags, "--report", tmp_path / "report")
    assert outcome.status == 1
    assert "baseline   FAIL" in outcome.out
    outputs = (tmp_path / "report/outputs.txt").read_text(encoding="utf-8").splitlines()
    assert outputs == [result.text for result in Translator(worse).translate(SAMPLE, raw=True)]
    [worst, *_] = json.loads((tmp_path / "report/report.json").read_bytes())["lost"]
    assert f"source     {SAMPLE[worst['line'] - 1]}" in outcome.out
    assert f"new        {outputs[worst['line'] - 1]}" in outcome.out
    assert worst["old_score"] - worst["new_score"] > 50
    assert cli("eval", worse, *flags, "--update-baseline").status == 1
    assert cli("eval", bundle, *flags, "--update-baseline").status == 0
    assert (tmp_path / "baseline.json").read_bytes() == written


def test_only_a_baseline_is_overwritten_as_one(cli, bundle, tmp_path):
    precious = saved(tmp_path / "references", REFERENCES)
    assert cli("eval", bundle, *SAMPLE_SET, "--baseline", precious, "--update-baseline").refused(
        precious
    )
    assert precious.read_text(encoding="utf-8").splitlines() == REFERENCES


def test_a_drop_that_may_be_noise_only_warns(translator, tmp_path):
    references = [result.text for result in translator.translate(SAMPLE[:12], raw=True)]
    settings = {"eager": False, "baseline": tmp_path / "baseline.json"}
    evaluate(translator, SAMPLE[:12], [references], update_baseline=True, **settings)
    one_slip = Translator(translator.bundle.path, "cpu")
    decode = one_slip.codec.target.decode
    one_slip.codec.target.decode = lambda *args: decode(*args).replace(references[0], "不")
    report = evaluate(one_slip, SAMPLE[:12], [references], **settings)
    assert report.bundle.bleu < report.baseline.bleu - 5
    assert report.passed
    assert any("too small to decide" in warning for warning in report.warnings)
    strict = evaluate(one_slip, SAMPLE[:12], [references], strict=True, **settings)
    assert (strict.failed_stage, "too small to decide" in strict.checks[-1].detail) == (
        "strict",
        True,
    )


def test_the_floor_blames_a_source_model_that_babbles(cli, bundles, tmp_path):
    rows = [" ".join(str(3 + (i * j) % 8) for j in range(6)) for i in range(20)]
    table = saved(tmp_path / "tsv", [f"{row}\t{row}" for row in rows])
    outcome = cli("eval", bundles("ids"), "--tsv", table, "--min-bleu", 30, "--max-new-tokens", 30)
    assert outcome.status == 1
    assert "failed at floor" in outcome.out
    assert "the source model itself" in outcome.out
    assert "repeating outputs" in outcome.err
    assert "truncated outputs" in outcome.err


def test_a_row_that_is_blank_on_one_side_is_pointed_out(translator):
    report = evaluate(translator, ["Go.", "", "Stop."], [["走。", "好。", " "]], eager=False)
    assert "blank sources beside a reference: 1, first on line 2" in report.warnings
    assert "sources with no reference: 1, first on line 3" in report.warnings


def test_five_short_strings_are_too_few_for_bleu(translator):
    report = evaluate(translator, ["Go home"] * 5, [["回家"] * 5], eager=False)
    assert "too small for BLEU" in report.warnings[0]


def test_eager_outputs_are_cached_by_model_data_and_options(translator, tmp_path, monkeypatch):
    calls, search = [], eager.search_and_score
    monkeypatch.setattr(eager, "search_and_score", lambda *a: calls.append(1) or search(*a))
    monkeypatch.setenv("SEQPORT_CACHE", str(tmp_path / "cache"))
    model = shutil.copytree(EXAMPLE, tmp_path / "model")

    def searched(lines=4, **settings):
        calls.clear()
        report = evaluate(translator, SAMPLE[:lines], [REFERENCES[:lines]], model=model, **settings)
        return bool(calls), report.passed

    assert [searched(), searched(), searched(5)] == [(True, True), (False, True), (True, True)]
    assert (
        searched(options=translator.options.replace(beams=2))
        == searched(cache=False)
        == (True, True)
    )
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert searched() == (True, True)
    weights = safetensors.torch.load_file(model / "model.safetensors")
    weights["generator.linear.weight"] *= 1.1
    safetensors.torch.save_file(weights, model / "model.safetensors")
    assert searched() == (True, False)


def test_without_eager_no_torch_is_loaded(bundle):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'transformers']));"
        "from seqport.cli import main; sys.exit(main())"
    )
    flags = *SAMPLE_SET, "--no-eager", "--min-bleu", "20"
    assert subprocess.run([sys.executable, "-c", code, "eval", bundle, *flags]).returncode == 0


def test_sentences_stay_text_in_every_report(translator, tmp_path):
    report = evaluate(translator, SAMPLE[:3], [REFERENCES[:3]])
    difference = Difference(
        1, 1, 5, 6, HOSTILE, HOSTILE, 2.0, False, HOSTILE, HOSTILE, f"x\n{HOSTILE}"
    )
    report = dataclasses.replace(
        report,
        checks=(Check("self-test", False, HOSTILE),),
        parity=dataclasses.replace(report.parity, differences=(difference,)),
    )
    render.write_reports(report, tmp_path)
    html, markdown = (
        (tmp_path / f"report.{kind}").read_text(encoding="utf-8") for kind in ("html", "md")
    )
    assert "<script" not in html
    assert "<mark>x </mark>" in html
    assert all(line.startswith("    ") for line in markdown.splitlines() if "<script>" in line)
    assert (
        ElementTree.parse(tmp_path / "junit.xml")
        .find(".//failure")
        .get("message")
        .startswith(HOSTILE[:40])
    )
    assert json.loads((tmp_path / "report.json").read_bytes())["checks"][0]["detail"] == HOSTILE
    assert "\x1b" not in render.render(report, "terminal.txt")
