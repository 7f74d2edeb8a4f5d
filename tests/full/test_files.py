"""Other projects' files, read back by independent parsers, and a long job that is killed."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from babel.messages import Catalog
from babel.messages.pofile import write_po
from lxml import etree, html
from markdown_it import MarkdownIt

from seqport import Translator
from seqport.runtime import choose_format
from tests.support.corpora import lines
from tests.support.paths import corpus
from tests.support.scripted import translate_file_with

pytestmark = pytest.mark.full


def without_targets(text):
    return re.sub(r"\s*<target>.*?</target>", "", text.replace(' trgLang="en"', ""), flags=re.S)


def english_sources(text):
    """Bolt's sources are keys, and its targets are the English."""
    pair = r"<source>[^<]*</source>\s*<target>(.*?)</target>"
    return without_targets(re.sub(pair, r"<source>\1</source>", text, flags=re.S))


def of_page(text):
    nodes = [node for node in html.fromstring(text).iter() if isinstance(node.tag, str)]
    changing = "alt", "title", "placeholder", "lang"
    return sorted(
        repr(
            (
                n.tag,
                n.tag in ("code", "style") and n.text,
                [a for a in n.items() if a[0] not in changing],
            )
        )
        for n in nodes
    )


def of_catalogue(text):
    def walk(value):
        if isinstance(value, dict):
            return {k: v if k[0] == "@" else walk(v) for k, v in value.items() if k != "@@locale"}
        return sorted(
            re.findall(r"\{\{\w+\}\}|</?\w+>", value) or set(re.findall(r"\{[a-z]\w*[,}]", value))
        )

    return walk(json.loads(text))


def of_xliff(text):
    """Each segment's source, and the placeholders of its last text."""
    segments = etree.fromstring(text.encode()).iter("{*}segment")
    return [(s[0].text, sorted(re.findall(r"%\w+%", s[-1].text or ""))) for s in segments]


KEPT = {
    "bolt-messages.en.xlf": of_xliff,
    "excalidraw-README.md": lambda text: of_page(MarkdownIt().render(text)),
    "excalidraw-en.json": of_catalogue,
    "flutter-gallery-intl_en.arb": of_catalogue,
    "hf-course-carbon.srt": lambda text: re.findall(r"(\d+\n.*-->.*\n)\S", text),
    "mdn-letter.html": of_page,
}


@pytest.fixture(scope="module")
def t5(bundles):
    return Translator(bundles("t5-small", "int8"), "cpu")


def document(name):
    text = corpus(f"documents/{name}").read_text(encoding="utf-8")
    return english_sources(text) if name.endswith(".xlf") else text


@pytest.mark.parametrize("name", KEPT)
def test_only_the_text_changes(t5, tmp_path, name):
    (source := tmp_path / name).write_text(text := document(name), encoding="utf-8")
    assert t5.translate_file(source, tmp_path / "out").segments > 40
    output = (tmp_path / "out").read_text(encoding="utf-8")
    assert (" und " in output, KEPT[name](output)) == (True, KEPT[name](text))


@pytest.mark.parametrize("name", KEPT)
def test_a_model_that_copies_keeps_all_content(bundles, name):
    text, kind = document(name), choose_format(corpus(f"documents/{name}"), None)
    output = translate_file_with(Translator(bundles("byt5"), "cpu"), str, text, kind, None)
    if kind == "xliff":
        segments = etree.fromstring(output.encode()).iter("{*}segment")
        assert [s[0].text for s in segments if s[0].text != s[-1].text] == []
        output = re.sub(r' state="translated" subState="\S+"', "", without_targets(output))
    assert output == text


def test_translated_entries_stay(t5, tmp_path):
    t5.translate_file(source := corpus("documents/bolt-messages.en.xlf"), tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == source.read_bytes()


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
def test_msgfmt_accepts_a_translated_catalogue(t5, tmp_path):
    catalog = Catalog()
    for line in lines("wmt22-en-de/source.en")[::10]:
        text = re.sub(
            r"\b[A-Z][a-z]+\b(?=\W*$)", "%s", re.sub(r"\d+", "%d", line.replace("%", "%%"))
        )
        catalog.add(f"{text}\n", flags=["c-format"])
    with (tmp_path / "a.pot").open("wb") as stream:
        write_po(stream, catalog)
    assert t5.translate_file(tmp_path / "a.pot", tmp_path / "de.po").segments > 150
    command = "msgfmt", "--check-format", "--use-fuzzy", "--statistics", "-o", os.devnull, "de.po"
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "untranslated" in done.stderr) == (0, False), done.stderr


def start(bundle, folder, source, target):
    command = sys.executable, "-m", "seqport", "translate", bundle, "-i", source, "-o", target
    return subprocess.Popen([*command, "--resume", "-q"], cwd=folder)


def test_a_long_job_that_is_killed_three_times(bundles, tmp_path):
    sources = lines("tatoeba-en-zh/train.en")[:19000] + lines("wmt22-en-de/source.en")[:1000]
    (tmp_path / "in").write_text("\n".join(sorted(sources, key=lambda text: text[::-1])))
    bundle, journal = bundles("t5-small", "int8"), tmp_path / ".out.partial/journal.jsonl"
    for saved in 3000, 9000, 15000:
        with start(bundle, tmp_path, "in", "out") as process:
            while not (journal.exists() and journal.read_bytes().count(b"\n") > saved):
                assert process.poll() is None
                time.sleep(0.2)
            process.kill()
    assert [start(bundle, tmp_path, "in", target).wait() for target in ("out", "whole")] == [0, 0]
    assert (tmp_path / "out").read_bytes() == (tmp_path / "whole").read_bytes()
    assert not list(tmp_path.glob(".*"))


def test_a_jobs_memory_does_not_grow_with_its_lines(bundles, tmp_path):
    """The same lines are repeated, since the largest batch sets the peak."""

    def peak(copies):
        """From /proc, since the peak that `wait` gives begins at the parent's size."""
        (tmp_path / "in").write_text("\n".join(lines("tatoeba-en-zh/train.en", 2000) * copies))
        process, peaks = start(bundles("en-zh", "int8"), tmp_path, "in", "out"), []
        while process.poll() is None:
            peaks += re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            time.sleep(0.05)
        assert process.returncode == 0
        return int(peaks[-1])

    assert peak(20) < 1.15 * peak(2)
