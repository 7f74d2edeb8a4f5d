"""The Go module and the Java library: installed as their READMEs say, and against Python."""

import os
import re
import shutil
import zipfile

import pytest

import seqport
from tests.support.bindings import JNA, installed, jar
from tests.support.embedding import output
from tests.support.paths import ROOT, SAMPLE

pytestmark = pytest.mark.embed

GO, JAVA = ROOT / "embed/go", ROOT / "embed/java"
FLAGGED, REPEATING = "I like 𠮷野家 😀.", "ha ha ha ha ha ha ha ha ha ha ha ha"
# Each binding's own test has the same options under these names.
CASES = {
    "beams": (SAMPLE[0], {"beams": 4, "n_best": 3}),
    "length_penalty": (SAMPLE[0], {"beams": 4, "length_penalty": 0.0}),
    "max_new_tokens": (SAMPLE[0], {"max_new_tokens": 2}),
    "min_new_tokens": ("I like tea.", {"min_new_tokens": 12}),
    "no_repeat_ngram_size": (REPEATING, {"no_repeat_ngram_size": 1}),
    "repetition_penalty": (REPEATING, {"repetition_penalty": 3.0}),
    "languages": (SAMPLE[0], {"source_lang": "en", "target_lang": "zh"}),
    "truncate": ("tea " * 1100, {"raw": True, "truncate": True, "max_new_tokens": 2}),
    "raw": ("I like tea. Where is the station?", {"raw": True}),
    "protect": ("I like tea.", {"protect": ["coffee", "tea"]}),
    "no_protect": (FLAGGED, {"protect": False}),
    "no_checks": ("It costs $1,472.", {"checks": False}),
}


def spaced(items):
    return f"[{' '.join(map(str, items))}]"


@pytest.fixture(scope="module")
def cases(translator, tmp_path_factory):
    """A line for each call: its options' name, its text, and Python's result and score."""
    calls = [("defaults", text, {}) for text in [FLAGGED, *SAMPLE[:96]]]
    calls += [(name, text, options) for name, (text, options) in CASES.items()]
    lines = []
    for name, text, options in calls:
        [result] = translator.translate([text], **options)
        if name not in ("defaults", "languages"):
            assert [result] != translator.translate([text]), f"{name} must change its result"
        described = "|".join(
            [
                result.text,
                spaced(code for code in result.all_warnings if code != "truncated"),
                str(result.truncated).lower(),
                spaced(result.token_ids),
                spaced(other.text for other in result.alternatives),
            ]
        )
        lines.append(f"{name}\t{text}\t{described}\t{result.score}")
    path = tmp_path_factory.mktemp("bindings") / "cases.tsv"
    path.write_text("\n".join(lines), encoding="utf-8")
    return path


@pytest.mark.parametrize(("language", "program"), [("go", "main.go"), ("java", "Hello.java")])
def test_the_readme_works_outside_the_clone(bundle, translator, once, tmp_path, language, program):
    clone, project = tmp_path / "clone", tmp_path / "project"
    shutil.copytree(GO, clone / "embed/go")
    (clone / "build").mkdir()
    [archive] = ROOT.glob(f"build/seqport-{seqport.__version__}-*.tar.gz")
    for built in archive, jar(once):
        (clone / "build" / built.name).symlink_to(built)
    readme = (ROOT / "embed" / language / "README.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", readme, re.MULTILINE | re.DOTALL))
    project.mkdir()
    (project / program).write_text(blocks[language])

    environment = {"SEQPORT": clone, "BUNDLE": bundle, "LD_LIBRARY_PATH": "", "LC_ALL": "C.UTF-8"}
    printed = output("sh", "-ec", blocks["sh"], cwd=project, GOPROXY="off", **environment)
    [expected] = translator.translate(["Where is the station?"], beams=4)
    assert printed == f"{expected.text} []\n"


def test_go(bundle, cases):
    assert output("gofmt", "-l", GO) == ""
    output("go", "vet", cwd=GO, **installed())
    inputs = {"SEQPORT_BUNDLE": bundle, "SEQPORT_CASES": cases}
    output("go", "test", "-race", "-count=1", "-timeout=2m", cwd=GO, **installed(), **inputs)


def test_java(bundle, cases, once, tmp_path):
    sources = *JAVA.glob("src/seqport/*.java"), JAVA / "test/TranslatorTest.java"
    strict = "-encoding", "UTF-8", "-Xlint:all", "-Werror"
    output("javac", *strict, "-cp", JNA, "-d", tmp_path, *sources)
    classes = os.pathsep.join(map(str, [jar(once), JNA, tmp_path]))
    ascii_only = "-Dfile.encoding=US-ASCII", "-Djna.encoding=US-ASCII"
    test = "java", *ascii_only, "-cp", classes, "TranslatorTest", bundle, cases
    assert output("timeout", 120, *test, cwd=tmp_path, **installed()) == "passed\n"


def test_the_jar_has_its_version_and_licence(once):
    assert jar(once).name == f"seqport-{seqport.__version__}.jar"
    with zipfile.ZipFile(jar(once)) as contents:
        assert contents.read("META-INF/LICENSE") == (ROOT / "LICENSE").read_bytes()
