"""What a manifest leaves out, what it requires, and what every driver does with unknown keys."""

import dataclasses
import json
import re

import pytest

from seqport import Translator
from seqport.bundle import schema
from seqport.bundle.manifest import Manifest
from seqport.errors import SeqportError
from seqport.options import SearchOptions
from tests.support import bundles as altering
from tests.support.embedding import TOOL, output, run
from tests.support.paths import FIXTURES, ROOT


def in_python(bundle):
    try:
        with Translator(bundle, "cpu") as translator:
            return translator.translate(["Go home."], raw=True)[0].text
    except SeqportError as error:
        return f"error: {error}"


def in_c(bundle):
    done = run(TOOL, bundle, "--raw", "--device", "cpu", text="Go home.")
    if done.returncode:
        return f"error: {done.stderr.decode()}"
    return done.stdout.decode().removesuffix("\n")


def in_javascript(bundle):
    request = json.dumps({"bundle": str(bundle), "texts": ["Go home."], "options": {"raw": True}})
    answer = json.loads(output("node", ROOT / "embed/js/test/translate.js", text=request))
    return f"error: {answer}" if isinstance(answer, str) else answer[0]["text"]


C = pytest.param(in_c, marks=pytest.mark.embed)
JAVASCRIPT = pytest.param(in_javascript, marks=pytest.mark.js)
each_driver = pytest.mark.parametrize("translate", [in_python, C, JAVASCRIPT])


@pytest.fixture
def stored(tmp_path):
    return altering.copy(FIXTURES / "formats/4/fp32", tmp_path)


def test_every_search_option_has_a_documented_default():
    page = (ROOT / "docs/bundle.md").read_text(encoding="utf-8")
    table = page.split("| Default | Search options |")[1].split("\n\n")[0]
    documented = {}
    for row in table.splitlines()[2:]:
        default, *names = re.findall("`(.+?)`", row)
        documented |= dict.fromkeys(names, json.loads(default))
    assert documented == json.loads(json.dumps(schema.SEARCH_DEFAULTS))
    assert documented.keys() == dataclasses.asdict(SearchOptions()).keys()


@pytest.mark.parametrize(
    ("search", "requires"),
    [
        ({}, []),
        ({"beams": 3, "bad_words": [[5]], "temperature": 0.5}, ["beams", "bad_words"]),
        ({"sample": True, "temperature": 0.5}, ["sample", "temperature"]),
    ],
)
def test_only_what_differs_is_written(stored, search, requires):
    manifest = dataclasses.replace(Manifest.read(stored), search=SearchOptions(**search))
    manifest.write(stored)
    data = json.loads((stored / "manifest.json").read_bytes())
    assert (data["search"], data["requires"], data["model"]["hints"]) == (search, requires, {})
    assert Manifest.read(stored) == manifest


def test_an_absent_option_has_the_formats_default_and_not_the_classs(stored, monkeypatch):
    monkeypatch.setitem(schema.SEARCH_DEFAULTS, "beams", 7)
    assert Manifest.read(stored).search.beams == 7


@each_driver
def test_unknown_keys_are_ignored(translate, stored):
    expected = in_python(stored)
    with altering.editing_manifest(stored) as data:
        data["statistics"] = {"ratio": 0.5, "beams": 1.5, "size": [0.25]}
        table, model = data["language_table"], data["model"]
        for part in data["search"], data["limits"], data["files"]["weights.bin"], model["hints"]:
            part["later"] = 0.5
        table["later"] = data["source_vocabulary"]["later"] = 0.5
    assert translate(stored) == expected
    assert not expected.startswith("error: ")


@each_driver
def test_an_unknown_requirement_is_refused_by_name(translate, stored):
    with altering.editing_manifest(stored) as data:
        data["search"]["typical_p"] = 0.5
        data["requires"] += ["beams", "typical_p"]
    assert re.match("error: .*requires .typical_p", translate(stored))


@pytest.mark.parametrize("translate", [C, JAVASCRIPT])
def test_a_requirement_that_only_python_meets(translate, stored):
    altering.reseal(stored, Manifest.read(stored), search=SearchOptions(sample=True))
    assert re.match("error: .*requires .sample", translate(stored))


@each_driver
def test_notes_change_no_output(translate, stored):
    expected = in_python(stored)
    altering.reseal(stored, Manifest.read(stored), notes={"beams": "two\nlines", "名": "\0"})
    assert translate(stored) == expected


@each_driver
@pytest.mark.parametrize("name", ["manifest.json", "weights.bin", "source.model"])
def test_a_git_lfs_pointer_is_named(translate, stored, name):
    (stored / name).write_bytes(altering.LFS_POINTER)
    assert re.match(f"error: .*{name}: a Git LFS pointer.*git lfs pull", translate(stored))


@pytest.mark.parametrize("translate", [C, JAVASCRIPT])
def test_only_python_opens_an_address(translate):
    assert re.match(
        "error: .*hf://acme/tiny: only Python.*hf download", translate("hf://acme/tiny")
    )


@each_driver
def test_format_3_gives_the_same_text(translate):
    assert translate(FIXTURES / "formats/3/fp32") == in_python(FIXTURES / "formats/4/fp32")


@pytest.mark.parametrize("translate", [in_python, C])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_older_formats_refuse_an_unknown_option(translate, version, tmp_path):
    copy = altering.copy(FIXTURES / f"formats/{version}/fp32", tmp_path)
    with altering.editing_manifest(copy) as data:
        data["search"]["typical_p"] = 1
    assert re.match("error: .*typical_p", translate(copy))
