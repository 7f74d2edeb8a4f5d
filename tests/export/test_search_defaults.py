"""Export stores the search that it is given, and verifies the bundle with it."""

import pytest

from seqport import CheckFailed, Translator
from seqport.pipeline import export
from seqport.runtime.search.constraints import Constraints
from tests.support.paths import FIXTURES, SAMPLE

STORED = FIXTURES / "formats/1"


def test_the_flags_become_the_bundles_defaults(cli, tmp_path):
    flags = "--beams", 3, "--min-new-tokens", 6, "--max-new-tokens", 9, "--suppressed-ids", "7,8"
    outcome = cli("export", STORED / "model", "-o", tmp_path, *flags)
    shown = "beams 3, max_new_tokens 9, min_new_tokens 6, suppressed_ids (7, 8)"
    assert (outcome.status, f"\nsearch  {shown}\n" in outcome.out) == (0, True), outcome
    asked = {"beams": 3, "min_new_tokens": 6, "max_new_tokens": 9, "suppressed_ids": (7, 8)}
    expected = Translator(STORED / "fp32", "cpu").translate(SAMPLE[:8], raw=True, **asked)
    found = Translator(tmp_path, "cpu").translate(SAMPLE[:8], raw=True)
    assert [each.token_ids for each in found] == [each.token_ids for each in expected]


def test_a_search_that_ignores_them_is_not_published(tmp_path, monkeypatch):
    [first, *_] = (
        Translator(STORED / "fp32", "cpu").translate(["Where is the station?"])[0].token_ids
    )
    monkeypatch.setattr(Constraints, "_banned", lambda *_: None)
    monkeypatch.setattr("seqport.pipeline._one_call_graphs", lambda _: [])  # which would differ too
    with pytest.raises(CheckFailed, match="the search is not eager's"):
        export(STORED / "model", tmp_path / "bundle", suppressed_ids=[first], max_new_tokens=6)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--beams", 0], "beams"),
        (["--max-new-tokens", 99999], "limit"),
        (["--suppressed-ids", 99999], "outside"),
        (["--top-k", 5], "without sample"),
    ],
)
def test_a_search_that_the_model_cannot_do_is_refused(cli, tmp_path, flags, cause):
    assert cli("export", STORED / "model", "-o", tmp_path / "bundle", *flags).refused(cause)
