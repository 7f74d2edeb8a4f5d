"""The checks in `eval` and `compare`, and `compare` without references."""

import json
import math
from xml.etree import ElementTree

import pytest

from seqport import SeqportError
from seqport.bundle.manifest import Manifest, Usual
from seqport.eval import compare, evaluate
from seqport.eval.quality.significance import binomial_tail
from seqport.eval.reports import render
from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, REFERENCES, SAMPLE, SAMPLE_SET

HOSTILE = "</td><script>alert(1)</script> ]]> & | `x` \x1b[31m"
TRAFFIC = "--source", EXAMPLE / "sample.en"
SOURCES = [f"The train leaves from platform {n} this evening." for n in range(100, 300)]
GOOD = [f"Der Zug fährt heute Abend von Gleis {n} ab." for n in range(100, 300)]
WRONG_NUMBER = "Der Zug fährt heute Abend von Gleis 987 ab."
LOOP = "Der Zug fährt heute ab, " * 12
OVERCONFIDENT = Usual(score=0.0, length_ratio=20.0)  # then every output is far too short


def spoiled(lines, text=WRONG_NUMBER):
    return [text if index in lines else good for index, good in enumerate(GOOD)]


def altered(bundle, folder, **changes):
    altering.reseal(copy := altering.copy(bundle, folder), Manifest.read(bundle), **changes)
    return copy


def read_report(folder):
    return json.loads((folder / "report.json").read_bytes())


@pytest.mark.parametrize(("least", "trials"), [(0, 0), (7, 7), (9, 12), (1040, 2000)])
def test_the_binomial_tail_against_whole_numbers(least, trials):
    ways = sum(math.comb(trials, k) * 19 ** (trials - k) for k in range(least, trials + 1))
    assert binomial_tail(least, trials, 0.05) == pytest.approx(ways / 20**trials, rel=1e-9)
    ways = sum(math.comb(trials, k) for k in range(least, trials + 1))
    assert binomial_tail(least, trials, 0.5) == pytest.approx(ways / 2**trials, rel=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "p_value", "passes"),
    [
        ((), (), 1, True),
        (range(50), range(50), 1, True),
        (range(30), (), 1, True),
        ((), range(6), 1 / 64, True),
        ((), range(7), 1 / 128, False),
        (range(50), range(57), 1 / 128, False),  # the lines that both flag say nothing
        (range(3), range(3, 12), (220 + 66 + 12 + 1) / 4096, True),
    ],
)
def test_without_references_only_a_significant_rise_fails(old, new, p_value, passes):
    found = compare(spoiled(old), spoiled(new), SOURCES)
    assert (found.passed, found.flagged.p_value) == (passes, pytest.approx(p_value))
    assert found.old.line_warnings.counts["number_changed"] == len(old)
    assert found.new.line_warnings.lines["number_changed"] == [index + 1 for index in new]
    assert {line.line - 1 for line in found.changed} == set(old) ^ set(new)


def test_every_report_has_the_counts_and_the_lines_and_keeps_them_text(tmp_path):
    sources = [f"{SOURCES[0]} {HOSTILE}", *SOURCES[1:]]
    new = [HOSTILE, *spoiled(range(10, 19))[1:]]
    groups = [HOSTILE if 10 <= index < 20 else "fine" for index in range(200)]
    found = compare([f"{GOOD[0]} {HOSTILE}", *GOOD[1:]], new, sources, [], groups=groups)
    render.write_reports(found, tmp_path)
    report, terminal = read_report(tmp_path), render.render(found, "terminal.txt")
    assert report["new"]["line_warnings"]["counts"]["number_changed"] == 10
    assert "low_score" not in report["new"]["line_warnings"]["counts"]  # a file has no scores
    assert report["changed"][1] == {
        "line": 11,
        "source": SOURCES[10],
        "old_text": GOOD[10],
        "new_text": WRONG_NUMBER,
        "old_warnings": [],
        "new_warnings": ["number_changed"],
    }
    assert report["by_group"][0]["new"] == {"unflagged": 10}
    assert ["number_changed", "0", "10"] in map(str.split, terminal.splitlines())
    html, markdown = ((tmp_path / f"report.{k}").read_text("utf-8") for k in ("html", "md"))
    assert "| number\\_changed | 0 | 10 |" in markdown
    assert '<th>number_changed<td class="number">0<td class="number">10' in html
    junit = ElementTree.parse(tmp_path / "junit.xml")
    assert junit.find(".//property[@name='warnings.new.number_changed']").get("value") == "10"
    assert all(SOURCES[10] in text for text in (terminal, html, markdown))
    assert "</td><script>" in junit.find(".//failure").text
    assert "<script" not in html
    assert all(line.startswith("    ") for line in markdown.splitlines() if "<script>" in line)
    assert "\x1b" not in terminal


def test_with_references_a_rise_fails_only_a_strict_gate():
    given = {"sources": SOURCES, "references": [GOOD], "max_drop": 50}
    found = compare(GOOD, spoiled(range(8)), **given)
    assert (found.passed, found.new.line_warnings.counts["number_changed"]) == (True, 8)
    assert not compare(GOOD, spoiled(range(8)), strict=True, **given).passed
    assert compare(GOOD, spoiled(range(2)), strict=True, **given).passed


@pytest.mark.parametrize(
    ("count", "text", "passes"),
    [
        (10, WRONG_NUMBER, True),
        (25, WRONG_NUMBER, False),
        (1, LOOP, True),
        (6, LOOP, False),
        (1, "", False),
    ],
)
def test_strict_lets_a_few_flagged_lines_pass(count, text, passes):
    outputs = spoiled(range(count), text)
    assert compare(outputs, outputs, SOURCES).passed
    assert compare(outputs, outputs, SOURCES, strict=True).passed == passes


def test_a_bundle_equals_its_own_outputs_and_its_unmeasured_copy(cli, bundle, tmp_path):
    """Its own warnings are on nearly every line, and the other side can have none of those."""
    doubting = altered(bundle, tmp_path / "a", usual=OVERCONFIDENT)
    unmeasured = altered(bundle, tmp_path / "b", usual=None)
    outputs, folder = tmp_path / "outputs", tmp_path / "r"
    cli("translate", doubting, "--raw", "-i", TRAFFIC[1], "-o", outputs)
    for old in outputs, unmeasured, doubting:
        assert cli("compare", old, doubting, *TRAFFIC, "--raw", "--report", folder).status == 0
        report = read_report(folder)
        assert report["new"]["line_warnings"]["flagged"] > 140
        text_only = old != doubting
        expected = {"only_old": 0, "only_new": 0, "p_value": 1, "text_only": text_only}
        assert (report["flagged"], report["changed"]) == (expected, [])


def test_a_bundle_that_cuts_its_outputs_fails_on_traffic(cli, bundle, tmp_path):
    search = Manifest.read(bundle).search.replace(max_new_tokens=2)
    worse, flags = altered(bundle, tmp_path, search=search), (*TRAFFIC, "--report", tmp_path / "r")
    assert cli("compare", worse, bundle, *flags).status == 0
    outcome = cli("compare", bundle, worse, *flags)
    assert (outcome.status, "failed on warnings" in outcome.out) == (1, True)
    assert read_report(tmp_path / "r")["new"]["line_warnings"]["counts"]["truncated"] > 140


def test_no_checks_turns_them_off_on_both_sides(cli, bundle, tmp_path):
    doubting = altered(bundle, tmp_path, usual=OVERCONFIDENT)
    flags = *TRAFFIC, "--no-checks", "--report", tmp_path / "r"
    assert cli("compare", EXAMPLE / "sample.ref1.zh", doubting, *flags).status == 0
    report = read_report(tmp_path / "r")
    assert all(
        "length_mismatch" not in report[s]["line_warnings"]["counts"] for s in ("old", "new")
    )


def test_what_needs_references_is_refused_without_them(cli, bundle):
    for flag in "--metric=bleu", "--max-drop=0", "--tokenize=zh":
        outcome = cli("compare", bundle, bundle, *TRAFFIC, flag)
        assert outcome.refused(flag.partition("=")[0], "needs references")
    assert cli("compare", bundle, bundle, *SAMPLE_SET, "--no-references").refused("--reference")
    with pytest.raises(SeqportError, match="reference"):
        evaluate(bundle, SAMPLE, [], eager=False)


def test_traffic_may_be_a_log(cli, tmp_path):
    rows = (json.dumps({"id": n, "text": text}) for n, text in enumerate(SOURCES))
    for name, lines in ("log", rows), ("old", GOOD), ("new", spoiled(range(9))):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    outcome = cli("compare", tmp_path / "old", tmp_path / "new", "--jsonl", tmp_path / "log")
    assert (outcome.status, "9 of 200 lines changed" in outcome.out) == (1, True)


def test_eval_counts_warnings_with_scores_and_only_strict_fails_on_them(cli, bundle, tmp_path):
    flags = *SAMPLE_SET, "--no-eager", "--report", tmp_path / "r"
    assert cli("eval", bundle, *flags, "--strict").status == 0
    doubting = altered(bundle, tmp_path, usual=OVERCONFIDENT)
    assert cli("eval", doubting, *flags, "--strict").status == 1
    outcome = cli("eval", doubting, *flags)
    counts = read_report(tmp_path / "r")["line_warnings"]["counts"]
    assert (outcome.status, counts["length_mismatch"], counts["low_score"] > 0) == (0, 150, True)
    assert ["length_mismatch", "150"] in map(str.split, outcome.out.splitlines())
    for name, row in (
        ("report.md", "| length\\_mismatch | 150 |"),
        ("report.html", '<th>length_mismatch<td class="number">150'),
        ("junit.xml", 'name="warnings.bundle.length_mismatch" value="150"'),
    ):
        assert row in (tmp_path / "r" / name).read_text(encoding="utf-8")


def test_what_is_no_translation_is_checked_only_for_loops_and_empty_outputs(bundles, tmp_path):
    bundle, ids = bundles("en-zh"), ["3 7 1 9 4"]
    other = altered(bundle, tmp_path, usual=OVERCONFIDENT, source_lang=None, target_lang=None)
    summaries = [LOOP, "", *["The train leaves."] * 198]
    of_files = compare(summaries, summaries, SOURCES, [summaries], metric="rouge")
    assert of_files.new.line_warnings.counts == {"repetition": 1, "empty_output": 1}
    for found in (
        evaluate(bundles("ids"), ids, [ids], eager=False).line_warnings,
        compare(REFERENCES, other, SAMPLE).old.line_warnings,
        compare(other, other, SAMPLE[:9], checks=True).new.line_warnings,
    ):
        assert found.counts.keys() >= {"repetition", "empty_output"}
        assert found.counts.keys().isdisjoint(
            ["low_score", "length_mismatch", "number_changed", "not_translated"]
        )
