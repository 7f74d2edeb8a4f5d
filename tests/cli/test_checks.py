"""`translate --strict` and `--no-checks`, and what `inspect` says of the checks."""

import json

import pytest

from seqport.bundle.manifest import Manifest, Usual
from seqport.text.checks import Checker, Faults
from tests.support import bundles as altering

TEXT = b"I like tea.\nI like coffee.\nWhere is the station?\n"


@pytest.fixture(autouse=True)
def only_coffee_is_doubted(bundle, monkeypatch):
    def check(_, source, output):
        return Faults(["low_score"] if "coffee" in source else [], [])

    monkeypatch.setattr(Checker, "check", check)


def test_strict_fails_after_the_whole_output_is_written(cli, bundle, tmp_path):
    lenient = cli("translate", bundle, stdin=TEXT)
    assert (lenient.status, lenient.out.count("\n")) == (0, 3)
    strict = cli("translate", bundle, "--strict", stdin=TEXT)
    assert (strict.status, strict.out) == (1, lenient.out)
    assert "low_score on 1 line(s), first line 2" in strict.err
    assert "1 of 3" in strict.err.splitlines()[-1]
    (tmp_path / "out").write_text("old")
    assert cli("translate", bundle, "--strict", "-o", tmp_path / "out", stdin=TEXT).status == 1
    assert (tmp_path / "out").read_text(encoding="utf-8") == lenient.out


def test_strict_counts_a_cut_or_divided_line(cli, bundle):
    assert cli("translate", bundle, "--strict", stdin=b"I like tea.\n\n").status == 0
    assert cli("translate", bundle, "--strict", "--max-new-tokens=1", stdin=b"Go.").status == 1
    outcome = cli("translate", bundle, "--strict", "--format=jsonl", stdin=b"we ate, " * 600)
    assert (outcome.status, json.loads(outcome.out)["divided"]) == (1, True)


@pytest.mark.parametrize("flag", ["--no-checks", "--raw"])
def test_the_checks_can_be_turned_off(cli, bundle, flag):
    outcome = cli("translate", bundle, "--strict", flag, "--format=jsonl", stdin=TEXT)
    assert outcome.status == 0
    assert [json.loads(row)["retries"] for row in outcome.out.splitlines()] == [0, 0, 0]


def test_inspect_shows_what_is_usual_if_it_was_measured(cli, bundle, tmp_path):
    copy = altering.copy(bundle, tmp_path)
    altering.reseal(copy, Manifest.read(bundle), usual=Usual(-0.25, 1.5))
    assert "score -0.25 a token, outputs 1.5 times as long" in cli("inspect", copy).out
    altering.reseal(copy, Manifest.read(bundle), usual=None)
    assert "\nusual" not in cli("inspect", copy).out
