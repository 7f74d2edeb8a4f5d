"""Users' notes: what export takes, and that they stay text wherever they are shown."""

import json
from xml.etree import ElementTree

import pytest

from seqport import SeqportError
from seqport.pipeline import export
from tests.support import bundles as altering
from tests.support.paths import FIXTURES

PLAIN = FIXTURES / "formats/3/fp32"
NOTES = {"licence": "CC BY 4.0 © 茶", '<b a="|">': "<script>&\n# [x](y)\x1b[2J\x9b\u202e\0]]>"}
SHOWN = '<b a="|">: <script>& # [x](y) [2J   ]]>'


@pytest.fixture
def noted(tmp_path):
    bundle = altering.copy(FIXTURES / "formats/4/fp32", tmp_path)
    with altering.editing_manifest(bundle) as data:
        data["notes"] = NOTES
    return bundle


@pytest.mark.parametrize(
    ("notes", "cause"),
    [
        (["licence"], "KEY=VALUE"),
        (["=x"], "empty"),
        (["a=1", "a=1"], "twice"),
        (["a =1"], "no space"),
        (["a\nb=1"], "printable"),
        (["k" * 65 + "=1"], "at most 64"),
        (["a=" + "茶" * 3000, "b=" + "茶" * 3000], "18,002 bytes"),
        (["a=\udcff"], "not UTF-8"),
    ],
)
def test_bad_notes_are_refused_before_the_model_is_read(cli, tmp_path, notes, cause):
    flags = [f"--note={note}" for note in notes]
    assert cli("export", tmp_path / "absent", "-o", tmp_path / "out", *flags).refused(cause)


@pytest.mark.parametrize("notes", [{"run": 7}, {1: "a"}, ["a=b"], {"a=b": "c"}, {"": "a"}])
def test_so_are_bad_notes_from_python(tmp_path, notes):
    with pytest.raises(SeqportError, match=r"^(the |a )?note"):
        export(tmp_path / "absent", tmp_path / "out", notes=notes)


@pytest.mark.parametrize(("notes", "cause"), [({"a": 1}, "$.notes"), ({"a": "\ud800"}, "UTF-8")])
def test_so_are_bad_notes_in_a_manifest(cli, noted, notes, cause):
    with altering.editing_manifest(noted) as data:
        data["notes"] = notes
    assert cli("inspect", noted).refused("manifest.json", cause)


def test_inspect_shows_them(cli, noted):
    rows = [row for row in cli("inspect", noted).out.splitlines() if row.startswith("note")]
    assert rows == ["note         licence: CC BY 4.0 © 茶", f"note         {SHOWN}"]
    as_json = cli("inspect", noted, "--json").out
    assert json.loads(as_json)["notes"] == NOTES
    assert as_json.replace("\n", "").isprintable()
    assert "\nnote" not in cli("inspect", PLAIN).out


@pytest.mark.parametrize(
    "side", ["bundle", pytest.param("old", marks=pytest.mark.exhaustive), "new"]
)
def test_every_report_shows_them_as_text(cli, noted, tmp_path, side):
    (text := tmp_path / "text").write_text("Go home.\n")
    command = {
        "bundle": ["eval", noted, "--reference", text, "--no-eager", "--tokenize", "13a"],
        "old": ["compare", noted, PLAIN],
        "new": ["compare", text, noted],
    }[side]
    outcome = cli(*command, "--source", text, "--report", tmp_path, "--max-new-tokens", 2)
    assert f" note {SHOWN}\n" in outcome.out
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (report if side == "bundle" else report[side])["tested"]["notes"] == NOTES
    markdown = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert f"\n      note licence: CC BY 4.0 © 茶\n      note {SHOWN}\n" in markdown
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("&lt;script&gt;&amp; #" in page, "<script" in page, "<b " in page) == (
        True,
        False,
        False,
    )
    properties = ElementTree.parse(tmp_path / "junit.xml").iter("property")
    assert f"notes.{side}.{SHOWN}" in [f"{p.get('name')}: {p.get('value')}" for p in properties]
