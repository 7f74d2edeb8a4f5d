import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from sacrebleu.metrics import BLEU, CHRF

from seqport import SeqportError
from seqport.eval import compare
from seqport.eval.reports import render
from tests.support.paths import EXAMPLE, REFERENCES, SAMPLE, SAMPLE_SET

HOSTILE = "</td><script>alert(1)</script> ]]> & | `x` \x1b[31m"


@pytest.fixture(scope="module")
def outputs(translator):
    return [result.text for result in translator.translate(SAMPLE)]


def test_the_same_model_in_int8_passes_without_torch(bundle, bundles, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'onnx', 'transformers']));"
        "from seqport.cli import main; sys.exit(main())"
    )
    arguments = "compare", bundle, bundles("en-zh", "int8"), *SAMPLE_SET, "--report", tmp_path
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == 0
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert report["new"]["bytes"] < report["old"]["bytes"] / 2
    assert report["new"]["lines_per_second"] > 0


def test_a_drop_in_one_group_fails_and_is_placed(cli, bundle, outputs, tmp_path):
    groups = ["law" if i % 3 == 0 else "chat" for i in range(len(SAMPLE))]
    worse = [
        text[:2] if group == "law" else text for text, group in zip(outputs, groups, strict=True)
    ]
    rows = [("domain", "en", "zh"), *zip(groups, SAMPLE, REFERENCES, strict=True)]
    (tmp_path / "set.tsv").write_text(
        "".join("\t".join(row) + "\n" for row in rows), encoding="utf-8"
    )
    (tmp_path / "new.txt").write_text("\n".join(worse), encoding="utf-8")
    flags = "--tsv", tmp_path / "set.tsv", "--group-column", "domain", "--report", tmp_path / "r"
    assert cli("compare", tmp_path / "new.txt", bundle, *flags).status == 0
    outcome = cli("compare", bundle, tmp_path / "new.txt", *flags)
    report = json.loads((tmp_path / "r/report.json").read_bytes())
    assert (outcome.status, report["passed"]) == (1, False)
    old, new = (BLEU(tokenize="zh").corpus_score(o, [REFERENCES]).score for o in (outputs, worse))
    change = report["changes"]["bleu"]
    assert change["low"] < change["value"] == pytest.approx(new - old)
    assert change["high"] < 0
    law, chat = report["by_group"]
    assert (law["name"], law["lines"], chat["old"]) == ("law", 50, chat["new"])
    assert law["new"]["chrf"] == pytest.approx(
        CHRF().corpus_score(worse[::3], [REFERENCES[::3]]).score
    )
    assert sum(each["lines"] for each in report["by_length"]) == 150
    worst = report["lost"][0]
    index = worst["line"] - 2  # after the header
    assert (worst["source"], worst["old_text"], worst["new_text"]) == (
        SAMPLE[index],
        outputs[index],
        worse[index],
    )
    for name in "report.html", "report.md", "junit.xml":
        page = (tmp_path / "r" / name).read_text(encoding="utf-8")
        assert "law" in page
        assert worst["reference"] in page
    assert (tmp_path / "r/old.txt").read_text(encoding="utf-8").splitlines() == outputs


def test_a_function_can_be_the_metric(outputs):
    def keeps_the_stop(source, output, references):
        return output[-1:] == references[0][-1:]

    without_stops = [text[:-1] + "," for text in outputs]
    assert not compare(outputs, without_stops, SAMPLE, [REFERENCES], metric=keeps_the_stop).passed
    assert compare(without_stops, outputs, SAMPLE, [REFERENCES], metric=keeps_the_stop).passed
    with pytest.raises(SeqportError, match="gives nan for line 1"):
        compare(outputs, outputs, SAMPLE, [REFERENCES], metric=lambda *_: float("nan"))


def test_what_cannot_be_compared(cli, bundle, outputs, tmp_path):
    (tmp_path / "short").write_text("\n".join(outputs[:-1]), encoding="utf-8")
    assert cli("compare", bundle, tmp_path / "short", *SAMPLE_SET).refused(149, 150)
    assert cli("compare", bundle, tmp_path / "gone", *SAMPLE_SET).refused("no such bundle")
    swapped = "--source", EXAMPLE / "sample.ref1.zh", "--reference", EXAMPLE / "sample.en"
    outcome = cli("compare", bundle, bundle, *swapped)
    assert (outcome.status, "swapped" in outcome.out) == (1, True)
    assert not compare(outputs[:9], outputs[:9], SAMPLE[:9], [REFERENCES[:9]], strict=True).passed


def test_sentences_and_groups_stay_text(outputs, tmp_path):
    sources = [f"{line} {HOSTILE}" for line in SAMPLE]
    found = compare(outputs, [HOSTILE] * 150, sources, [REFERENCES], groups=[HOSTILE] * 150)
    render.write_reports(found, tmp_path)
    html, markdown = (
        (tmp_path / f"report.{k}").read_text(encoding="utf-8") for k in ("html", "md")
    )
    assert "<script" not in html
    assert all(line.startswith("    ") for line in markdown.splitlines() if "<script>" in line)
    assert "</td><script>" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert "\x1b" not in render.render(found, "terminal.txt")


def saved(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\n \n\n", "zh\n{}", "zh\n{}\n", "\n{}"])
def test_a_blank_line_hides_no_drop_under_a_header(cli, outputs, tmp_path, form):
    rows = ["en\tzh", *map("\t".join, zip(SAMPLE, REFERENCES, strict=True))]
    old = saved(tmp_path / "old", [form.format("\n".join(REFERENCES))])
    flags = "--tsv", saved(tmp_path / "set", rows), "--header", "--report", tmp_path
    assert cli("compare", old, saved(tmp_path / "new", outputs), *flags).status == 1
    assert (tmp_path / "old.txt").read_text(encoding="utf-8").splitlines() == REFERENCES


def test_outputs_that_fit_in_two_ways_are_refused():
    sources = ["", "a", "b"]  # as under a header
    assert compare(["", "A", "B"], ["A", "", ""], sources).new.outputs == ("A", "")
    with pytest.raises(SeqportError, match="remove any blank line after its 2 outputs"):
        compare(["", "B", ""], ["A", "B"], sources)


def test_old_outputs_that_are_out_of_step_pass_nothing():
    late = ["开头", *REFERENCES[:-1]]
    late[::12] = REFERENCES[::12]  # so that the score is not near zero
    found = compare(late, REFERENCES, SAMPLE, [REFERENCES])
    assert (found.old.scores["bleu"].value > 1, found.passed) == (True, False)
    assert "out of step" in found.checks[-1].detail


@pytest.mark.parametrize("key", ["source", "reference", "customer"])
def test_half_a_surrogate_pair_names_its_row(cli, tmp_path, key):
    row = {"source": "Go.", "reference": "走。", "customer": "acme", "unused": "\ud83d"}
    table = saved(tmp_path / "set", map(json.dumps, [row, row | {key: "a \ud83d"}]))
    sides = [saved(tmp_path / "outputs", ["走", "走"])] * 2
    flags = "--jsonl", table, "--group-column", "customer", "--report", tmp_path
    assert cli("compare", *sides, *flags).refused(table, "line 2", "surrogate")


def test_decomposed_accents_score_and_group_alike():
    composed, decomposed = (
        "Das Café öffnet früh am Tag",
        "Das Cafe\u0301 o\u0308ffnet fru\u0308h am Tag",
    )
    texts = [composed, decomposed]
    found = compare(texts, texts[::-1], ["a", "b"], [[composed] * 2], groups=texts)
    assert (found.new.scores["chrf"].value, len(found.by_group)) == (100, 1)
