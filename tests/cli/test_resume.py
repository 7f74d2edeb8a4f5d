"""An interrupted job goes on, and leaves nothing behind."""

import signal
import subprocess
import sys
import time

import pytest

from seqport import SeqportError
from seqport.bundle.files import replacing_folder
from seqport.runtime.documents.files.journal import Journal
from tests.support.paths import FIXTURES, SAMPLE

JOURNAL = ".out.partial/journal.jsonl"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "in").write_text("\n".join(SAMPLE[:20]), encoding="utf-8")
    return tmp_path / "in"


@pytest.fixture
def interrupted(cli, monkeypatch):
    """Run a command, and press Ctrl-C once it has finished some segments."""

    def run(*arguments, after=3):
        append = Journal.append

        def append_or_stop(journal, row):
            if journal.count == after:
                raise KeyboardInterrupt
            append(journal, row)

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "append", append_or_stop)
            outcome = cli(*arguments)
        assert (outcome.status, "--resume goes on" in outcome.err) == (130, True)

    return run


@pytest.mark.exhaustive
def test_signals_and_kills(cli, bundles, tmp_path):
    (tmp_path / "in").write_text("\n".join(SAMPLE * 30), encoding="utf-8")
    command = "translate", bundles("en-zh", "int8"), "-i", tmp_path / "in", "--batch-size", 8
    command += "--threads", 1, "-o", tmp_path / "out"
    journal, saved = tmp_path / JOURNAL, 200
    for number, flags in (signal.SIGTERM, []), (signal.SIGKILL, ["--resume"]):
        words = [sys.executable, "-m", "seqport", *map(str, command), *flags]
        with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
            while not (journal.exists() and journal.read_bytes().count(b"\n") > saved):
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(number)
        saved = journal.read_bytes().count(b"\n")
        assert not (tmp_path / "out").exists()
    outcome = cli(*command, "--resume")
    assert f"resuming after {saved - 1:,} lines" in outcome.err
    assert (tmp_path / "out").read_text(encoding="utf-8") == cli(*command[:-2]).out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize("ending", [b'["half a li', b"\0" * 30 + b"\n", b'["\xe6\n'])
def test_seeds_and_warnings_carry_over_a_torn_line(cli, interrupted, bundle, source, ending):
    command = "translate", bundle, "-i", source, "--sample", "--seed", 1, "--temperature", 2
    command += "--max-new-tokens", 5, "--strict"
    interrupted(*command, "-o", source.with_name("out"))
    with (source.parent / JOURNAL).open("ab") as stream:
        stream.write(ending)
    resumed, whole = cli(*command, "-o", source.with_name("out"), "--resume"), cli(*command)
    assert source.with_name("out").read_text(encoding="utf-8") == whole.out
    assert (resumed.status, resumed.err.replace("resuming after 3 lines\n", "")) == (1, whole.err)


def test_a_whole_file_resumes_too(cli, interrupted, bundle, tmp_path):
    command = "translate", bundle, "-i", FIXTURES / "files/guide.md"
    interrupted(*command, "-o", tmp_path / "out")
    assert "after 3 segments" in cli(*command, "-o", tmp_path / "out", "--resume").err
    assert (tmp_path / "out").read_text(encoding="utf-8") == cli(*command).out


def test_a_job_that_has_changed_is_refused_and_kept(cli, interrupted, bundle, bundles, source):
    (terms := source.with_name("terms.tsv")).write_text("tea\t茶\n", encoding="utf-8")
    flags = "-i", source, "-o", source.with_name("out"), "--glossary", terms, "--resume"
    interrupted("translate", bundle, *flags)
    assert cli("translate", bundle, *flags, "--beams", 2).refused("the options")
    assert cli("translate", bundles("en-zh", "int8"), *flags).refused("the bundle")
    for path, cause in (source, "the input"), (terms, "the options"):
        content = path.read_bytes()
        path.write_bytes(content + b"bread\tx")
        assert cli("translate", bundle, *flags).refused(cause)
        path.write_bytes(content)
    assert "resuming after 3 lines" in cli("translate", bundle, *flags).err


def test_only_files_can_resume(cli, bundle, source):
    assert cli("translate", bundle, "-i", source, "--resume").refused("-i and -o")
    assert cli("translate", bundle, "-o", source, "--resume", stdin=b"Go.").refused("-i and -o")


def test_two_jobs_do_not_share_an_output(translator, source, monkeypatch):
    def start_another(journal, row):
        translator.translate_file(source, source.with_name("out"))

    monkeypatch.setattr(Journal, "append", start_another)
    with pytest.raises(SeqportError, match="another job"):
        translator.translate_file(source, source.with_name("out"))


@pytest.mark.parametrize(("number", "is_left"), [(signal.SIGKILL, True), (signal.SIGHUP, False)])
def test_the_next_run_removes_a_scratch_folder(tmp_path, number, is_left):
    code = (
        "import sys, pathlib, seqport.bundle.files as f; from seqport.cli.console import console\n"
        "with console(), f.replacing_folder(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "bundle"], **pipes) as process:
        process.stdout.readline()
        with replacing_folder(tmp_path / "bundle"):
            pass
        assert len(list(tmp_path.iterdir())) == 2  # one that is in use stays
        process.send_signal(number)
        process.wait()
    assert len(list(tmp_path.iterdir())) == 1 + is_left
    with replacing_folder(tmp_path / "bundle"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
