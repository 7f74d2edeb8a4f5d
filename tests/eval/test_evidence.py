"""A report says what it tested, and a history keeps the runs."""

import hashlib
import html
import json
import re
import shutil
from datetime import UTC, datetime
from importlib import metadata
from xml.etree import ElementTree

import pytest

from seqport import Glossary
from seqport.eval import compare, evaluate
from seqport.eval.reports import render
from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, FIXTURES, REFERENCES, SAMPLE, SAMPLE_SET

FORMS = "report.json", "junit.xml", "report.md", "report.html"


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_all_four_forms_say_what_was_tested(cli, bundles, tmp_path):
    bundle, today = bundles("en-zh", "int8"), datetime.now(UTC).date()
    flags = "--no-eager", "--beams", 2, "--max-drop", 0.25, "--report", tmp_path
    assert cli("eval", bundle, *SAMPLE_SET, *flags).status == 0
    tested = json.loads((tmp_path / "report.json").read_bytes())["tested"]
    assert tested["bundle_sha256"] == sha256(bundle / "manifest.json")
    assert (datetime.fromisoformat(tested["date"]).date() - today).days in (0, 1)
    assert (tested["search"]["beams"], tested["gate"]["max_drop"]) == (2, 0.25)
    kernels = re.search(r"^kernels +(\S+)", cli("check", bundle).out, re.MULTILINE)[1]
    assert (tested["kernels"] or "none").split()[0] == kernels
    baseline = json.loads((EXAMPLE / "baseline-fp32.json").read_bytes())
    facts = [
        *(tested[name] for name in ("bundle_sha256", "checkpoint_sha256", "date")),
        *(baseline["conditions"]["test_set_sha256"], str(EXAMPLE), "cpu", "kernels", "0.25"),
        *(metadata.version(name) for name in ("onnxruntime", "sacrebleu", "torch")),
    ]
    for name in FORMS:
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert [fact for fact in facts if fact not in page] == [], name


def test_a_comparison_names_each_side(cli, bundle, tmp_path):
    (old := tmp_path / "old").write_text("\n".join(REFERENCES), encoding="utf-8")
    cli("compare", old, bundle, *SAMPLE_SET, "--no-protect", "--report", tmp_path)
    report = json.loads((tmp_path / "report.json").read_bytes())
    before, after = report["old"]["tested"], report["new"]["tested"]
    assert (before["bundle_sha256"], before["outputs_sha256"]) == (None, sha256(old))
    assert after["bundle_sha256"] == sha256(bundle / "manifest.json")
    assert after["text"] == {"split_sentences": True, "protect": False, "checks": True}
    for name in FORMS:
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert (sha256(old) in page, after["bundle_sha256"] in page) == (True, True)


def test_a_glossary_object_can_be_reported(translator, tmp_path):
    found = compare(translator, translator, SAMPLE[:2], glossary=Glossary({"tea": "茶"}))
    render.write_reports(found, tmp_path)
    assert json.loads((tmp_path / "report.json").read_bytes())["new"]["tested"]["text"]["glossary"]


def test_a_skipped_stage_is_not_shown_as_passed(cli, bundle, tmp_path):
    outcome = cli("eval", bundle, *SAMPLE_SET, "--no-eager", "--report", tmp_path)
    assert 'style="width: 75.0%"' in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "parity     skip  the eager model was not run" in outcome.out
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert suite.get("skipped") == "1"
    assert suite.find("testcase[@name='parity']/skipped") is not None


def charted(report):
    """Each chart's points, as (height above the others, text of the tooltip, whether it passed)."""
    page = render.render(report, "report.html")
    point = r'<circle cx="\S+" cy="(\S+)" r="\S+" fill="var\(--(\w+)\)"><title>([\d.]+):'
    return {
        html.unescape(label): [
            (-float(y), float(value), colour != "bad")
            for y, colour, value in re.findall(point, svg)
        ]
        for label, svg in re.findall(r"<figcaption>(.*?)<(.*?)</svg>", page, re.DOTALL)
    }


def test_the_history_is_charted_for_one_test_set(translator, tmp_path):
    path = tmp_path / "new folder/history.jsonl"

    def run(tokens, lines=150, **settings):
        options = translator.options.replace(max_new_tokens=tokens)
        given = {"options": options, "eager": False, "history": path, **settings}
        return evaluate(translator, SAMPLE[:lines], [REFERENCES[:lines]], **given)

    first, _ = run(8), run(40, lines=20)
    compare(REFERENCES, REFERENCES, SAMPLE, [REFERENCES], history=path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    before = path.read_bytes()
    failed, by_characters, last = run(4, min_bleu=30), run(40, tokenize="char"), run(40)
    assert path.read_bytes().startswith(before)
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines()]
    assert [line["command"] for line in lines] == ["eval", "eval", "compare", *["eval"] * 3]

    charts = charted(last)
    assert [(value, passed) for _, value, passed in charts["BLEU"]] == [
        (round(each.bundle.bleu, 2), each.passed) for each in (first, failed, last)
    ]
    assert sorted(charts["BLEU"]) == sorted(charts["BLEU"], key=lambda point: point[1])
    assert charts["chrF"][2][1] == round(by_characters.bundle.chrf, 2)
    assert (failed.passed, len(charts["Lines a second"])) == (False, 4)


def test_traffic_without_references_is_charted_from_day_to_day(tmp_path):
    for day in slice(0, 20), slice(20, 50):
        found = compare(*[REFERENCES[day]] * 2, SAMPLE[day], history=tmp_path / "history")
    assert [run.lines for run in found.history] == [20, 30]
    assert len(charted(found)["% unflagged"]) == 2


def test_only_a_history_is_appended_to(cli, bundle, tmp_path):
    flags = *SAMPLE_SET, "--no-eager", "--history"
    for content, cause in ("我是。\n", "line 1"), ('\n{"format_version": 99}', "upgrade"):
        (path := tmp_path / "precious").write_text(content, encoding="utf-8")
        assert cli("eval", bundle, *flags, path).refused(path, cause)
        assert path.read_text(encoding="utf-8") == content
    assert cli("eval", bundle, *flags, tmp_path).refused("must be a file")


def test_a_stored_history_is_charted(cli, tmp_path):
    stored = FIXTURES / "formats/3"
    path = shutil.copy(FIXTURES / "formats/4/history.jsonl", tmp_path)
    flags = "--tsv", stored / "set.tsv", "--no-eager", "--max-new-tokens", 8, "--history", path
    assert cli("eval", stored / "fp32", *flags, "--report", tmp_path).status == 0
    assert "The last 2 run(s)" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("field", ["name", "notes", "kernels", "date"])
def test_a_historys_text_stays_text(bundle, tmp_path, field):
    with altering.editing_manifest(copy := altering.copy(bundle, tmp_path)) as data:
        data["notes"] = {"name": "a"}
    path = tmp_path / "history"
    compare(copy, copy, SAMPLE[:2], history=path)
    run = json.loads(path.read_bytes())
    run["tested"][field] = {"<script>": "<script>"} if field == "notes" else "<script>\ud83d"
    path.write_text(json.dumps(run))
    render.write_reports(compare(copy, copy, SAMPLE[:2], history=path), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("&lt;script&gt;" in page, "<script" in page) == (True, False)
