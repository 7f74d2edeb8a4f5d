"""What users have stored must open in every later release. Never regenerate these samples."""

import json
import shutil

import pytest

from seqport import Translator
from tests.support.paths import FIXTURES


def each_version_of(name):
    folders = sorted(path.parent for path in FIXTURES.glob(f"formats/*/{name}"))
    return pytest.mark.parametrize("stored", folders, ids=lambda path: path.name)


@each_version_of("int8")
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_a_bundle_passes_its_own_check(cli, stored, precision):
    assert cli("check", stored / precision, "--device", "cpu").status == 0
    assert json.loads((stored / precision / "selftest.json").read_bytes())["cases"]


@pytest.mark.parametrize("form", ["careful", "low-latency"])
def test_a_form_of_int8_that_export_no_longer_writes_passes_its_own_check(cli, form):
    stored = FIXTURES / f"formats/3/{form}-int8"
    assert json.loads((stored / "manifest.json").read_bytes())["int8_form"] == form
    assert cli("check", stored, "--device", "cpu").status == 0


@each_version_of("int8")
def test_an_int8_bundle_is_compared_with_eager(cli, stored):
    first = FIXTURES / "formats/1"
    flags = "--tsv", first / "set.tsv", "--model", first / "model", "--max-new-tokens", 8
    assert cli("eval", stored / "int8", *flags).status == 0


@each_version_of("baseline.json")
def test_a_baseline_still_gates(cli, stored):
    flags = "--tsv", stored / "set.tsv", "--baseline", stored / "baseline.json", "--no-eager"
    outcome = cli("eval", stored / "fp32", *flags, "--max-new-tokens", 8)
    assert outcome.status == 0
    assert "BLEU +0.00 (p = 1), chrF +0.00 (p = 1) against baseline" in outcome.out


@each_version_of("model")
def test_a_trained_folder_still_exports(cli, stored, tmp_path):
    assert cli("export", stored / "model", "-o", tmp_path / "bundle").status == 0
    old, new = (Translator(bundle, "cpu") for bundle in (stored / "fp32", tmp_path / "bundle"))
    lines = ["I like tea.", "Go home."]
    assert [r.text for r in new.translate(lines, max_new_tokens=8)] == [
        r.text for r in old.translate(lines, max_new_tokens=8)
    ]


@each_version_of("model")
@pytest.mark.parametrize("name", ["fp32/manifest.json", "baseline.json", "model/seqport.json"])
def test_a_newer_version_is_refused(cli, stored, tmp_path, name):
    copy = shutil.copytree(stored, tmp_path / "copy")
    (copy / name).write_text(
        json.dumps(json.loads((copy / name).read_bytes()) | {"format_version": 99})
    )
    flags = (
        "--tsv",
        copy / "set.tsv",
        "--baseline",
        copy / "baseline.json",
        "--model",
        copy / "model",
    )
    assert cli("eval", copy / "fp32", *flags, "--max-new-tokens", 8).refused(
        "version 99", "upgrade"
    )
