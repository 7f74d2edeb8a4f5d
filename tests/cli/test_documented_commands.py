"""Every `seqport` command in the README and docs/ runs, or else parses."""

import re
import shlex
import shutil

import pytest
import torch
from safetensors.torch import load_file

from seqport.cli import cli as root
from tests.support.paths import EXAMPLE, FIXTURES, ROOT, SAMPLE
from tests.support.serving import ask, server

CODE = re.compile(r"^```\w*\n(.*?)^```|^ {4}([^\n]*)", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r'^(?:\$ )?(?:echo "(.*)" \| )?(?:\S*/)?seqport (.*)', re.MULTILINE)
CANNOT_RUN = re.compile(r"google-t5/|hf://|--device cuda")  # a download, or a GPU
# Only so that they end quickly.
ADDED = {
    "train": "--epochs=1 --layers=1 --d-model=8 --d-ff=8 --source-pieces=100 --target-pieces=600"
}


def commands_in(page):
    code = "\n".join(a or b for a, b in CODE.findall(page.read_text(encoding="utf-8")))
    for text, line in COMMAND.findall(code):
        yield text, shlex.split(line.partition(" > ")[0], comments=True)


PAGES = {
    page.name: commands
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (commands := list(commands_in(page)))
}


@pytest.fixture
def reader_folder(bundle, tmp_path, monkeypatch):
    """The files that the pages assume. The default model stands in for the reader's own."""
    for name in "build/en-zh", "en-de", "bundle":
        shutil.copytree(bundle, tmp_path / name)
    (tmp_path / "examples").symlink_to(EXAMPLE.parent)
    chinese = (EXAMPLE / "sample.ref1.zh").read_text(encoding="utf-8").splitlines()
    pairs = list(map("\t".join, zip(SAMPLE, chinese, strict=True)))
    files = {"test.en": SAMPLE, "test.de": chinese, "other.de": chinese, "test.tsv": pairs}
    files = {name: lines[:6] for name, lines in files.items()}
    for name, lines in (files | {"train.en": SAMPLE, "train.zh": chinese}).items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    shutil.copy(FIXTURES / "files/page.html", tmp_path)
    (tmp_path / "posts.jsonl").write_text('{"body": "I like tea."}')
    torch.save(load_file(EXAMPLE / "model.safetensors"), tmp_path / "model.pt")
    shutil.copy(EXAMPLE / "source.model", tmp_path / "en.model")
    shutil.copy(EXAMPLE / "target.model", tmp_path / "de.model")
    monkeypatch.chdir(tmp_path)


def test_the_commands_are_found():
    found = {words[0] for commands in PAGES.values() for _, words in commands}
    assert found >= root.commands.keys()
    assert PAGES["README.md"][0] == ("I like tea.", ["translate", "build/en-zh"])


@pytest.mark.usefixtures("reader_folder")
@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=[pytest.mark.exhaustive] * (p == "exporting.md")) for p in PAGES]
)
def test_a_pages_commands_work_in_order(cli, page):
    for text, (name, *words) in PAGES[page]:
        if CANNOT_RUN.search(" ".join(words)):
            assert root.commands[name].make_context(name, words).params
        elif name == "serve":
            with server(*words) as process:  # its own --port comes last, and wins
                assert ask(f"{process.url}/health/ready")[0] == 200
        else:
            outcome = cli(name, *words, *ADDED.get(name, "").split(), stdin=text.encode())
            assert outcome.status == 0, (name, words, outcome)
            assert outcome.out or "-o" in words
