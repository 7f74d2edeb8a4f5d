"""Pipes, redirections, and files that must not be lost."""

import os

import pytest

from seqport import Translator
from seqport.text.lines import LineReader
from tests.support import bundles as altering
from tests.support.paths import SAMPLE
from tests.support.shell import BROKEN_STREAMS, SEQPORT, converse, in_shell

TRANSLATE = 'seqport translate "$1" --device cpu'


@pytest.fixture(scope="module")
def answer(translator):
    return translator.translate(["Hi"])[0].text + "\n"


def test_a_co_process_gets_what_a_file_gets(bundle, translator):
    """With a seed, a line's draws depend on its number, so the numbering must run on."""
    lines = [SAMPLE[0], "", SAMPLE[0], SAMPLE[0], SAMPLE[1]]
    command = [*SEQPORT, "translate", bundle, "--sample", "--seed=1", "--temperature=2", "-q"]
    expected = [r.text for r in translator.translate(lines, sample=True, seed=1, temperature=2)]
    assert converse(command, lines) == expected
    assert len(set(expected)) == len(lines)


def test_lines_that_are_waiting_share_a_batch(bundle):
    translator, sizes, (reading, writing) = Translator(bundle, "cpu", workers=1), [], os.pipe()
    translator.observe_batches(sizes.append)
    lines = LineReader(reading, "a pipe")
    results = translator.translate_iter(lines, is_ready=lines.is_ready)
    for count in 1, 40, 2:
        sizes.clear()
        os.write(writing, "".join(f"{line}\n" for line in SAMPLE[:count]).encode())
        assert all(next(results).text for _ in range(count))
        assert max(sizes) == count
    os.close(writing)
    assert list(results) == []
    os.close(reading)


@pytest.mark.parametrize("output", ["/dev/stdout >> log", "/dev/fd/7 7>> log", "link >> log"])
def test_a_descriptor_is_appended_to(bundle, answer, tmp_path, output):
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    assert in_shell(f"{TRANSLATE} -o {output}", bundle, cwd=tmp_path, text="Hi").returncode == 0
    assert (tmp_path / "log").read_text("utf-8") == "earlier\n" + answer


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("-i text -o text", "text is also the input"),
        ("-i text -o link", "link is also the input"),
        ("-o text < text", "text is also the input"),
        ("-i text >> text", "standard output is also the input"),
        ("-i text -o bundle/weights.bin", "weights.bin is a file of the bundle"),
        ("-i text -o bundle/../bundle/manifest.json", "manifest.json is a file of the bundle"),
    ],
)
def test_an_input_is_never_the_output(bundle, tmp_path, files, cause):
    copy = altering.copy(bundle, tmp_path)
    (tmp_path / "text").write_text("Hi\n")
    (tmp_path / "link").symlink_to("text")
    done = in_shell(f"{TRANSLATE} {files}", copy, cwd=tmp_path)
    [line] = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True), line
    assert (tmp_path / "text").read_text() == "Hi\n"
    Translator(copy, "cpu")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        *((f"{TRANSLATE} {redirection}", cause) for redirection, cause in BROKEN_STREAMS),
        (f"{TRANSLATE} -o /dev/stdout >&-", "/dev/stdout: it is closed"),
        (f"{TRANSLATE} -o /dev/full", "/dev/full: No space left"),
        ('seqport inspect "$1" >/dev/full', "standard output: No space left"),
        ("seqport eval --help >&-", "standard output: it is closed"),
    ],
)
def test_a_broken_stream_is_named_in_one_line(bundle, line, cause):
    done = in_shell(line, bundle, text="Hi")
    [error] = done.stderr.splitlines()
    assert (done.returncode, cause in error) == (2, True), error


def test_streams_that_are_not_needed_may_be_closed(bundle, answer, tmp_path):
    (tmp_path / "in").write_text("Hi")
    line = 'seqport translate "$1" -i in -o out <&- >&- 2>&- && seqport translate absent 2>&-'
    done = in_shell(line, bundle, cwd=tmp_path)
    assert (done.returncode, done.stdout, (tmp_path / "out").read_text("utf-8")) == (2, "", answer)


def test_a_reader_that_leaves_ends_it_quietly(bundle, answer):
    done = in_shell(f"yes Hi | ({TRANSLATE} --batch-size 2; echo $? >&2) | head -1", bundle)
    assert (done.stdout, done.stderr) == (answer, "141\n")


def test_carriage_returns(cli, bundle):
    assert cli("translate", bundle, stdin=b"a\rb\rc\n").refused("standard input", "CR alone")
    stray = cli("translate", bundle, stdin=b"Hi.\nGo\rhome.\n")
    assert (stray.status, stray.out.count("\n")) == (0, 2)
    assert "warning: standard input, line 2: a CR" in stray.err
