"""The wheels in dist/, on Python for Windows under Wine, give the text that Linux gives."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from seqport import Translator
from tests.support import wine
from tests.support.paths import SAMPLE
from tests.support.serving import ask
from tests.support.wine import windows_path

pytestmark = pytest.mark.full

# Read as text, Windows would end a file at the Ctrl-Z.
LINES = [*SAMPLE[:20], "", "Stop\x1a here.", "I like the café. Where is the station?"]
TEXT = "".join(f"{line}\r\n" for line in LINES).encode()
SEQPORT = "-m", "seqport"
NO_DISPLAY = "Failed to create DXGI factory.\n"  # ONNX Runtime prints it as it looks for GPUs


@pytest.fixture(scope="module")
def place(once, dist):
    """Where and how to run Wine. On drive Z, a path such as /proc/cpuinfo would lead to Linux's."""

    def make(folder):
        wine.FOLDER.parent.mkdir(exist_ok=True)
        with FileLock(wine.FOLDER.with_suffix(".lock")):
            wine.prepare()
        wheels = *dist.glob("seqport-*.whl"), *dist.glob("*win_amd64.whl")
        wine.install(folder / "packages", "--no-deps", *wheels)
        return folder / "packages"

    packages = once("wine", make)
    with wine.running():
        yield {"env": wine.environment(packages), "cwd": wine.FOLDER / "prefix/drive_c"}


def in_wine(*arguments):
    words = (windows_path(each) if isinstance(each, Path) else each for each in arguments)
    return ["wine", wine.PYTHON / "python.exe", *words]


@pytest.fixture(scope="module")
def python(place):
    def run(*arguments, text=b"", status=0):
        command = in_wine(*arguments)
        done = subprocess.run(command, input=text, capture_output=True, timeout=300, **place)
        assert done.returncode == status, done.stderr.decode(errors="replace")
        return done

    return run


@pytest.fixture(scope="module")
def parent(python, bundle):
    script = Path(__file__).with_name("windows_parent.py")
    return lambda scenario, text=TEXT: json.loads(
        python(script, scenario, bundle, text=text).stdout
    )


@pytest.fixture(scope="module")
def expected(translator):
    text = "".join(f"{result.text}\n" for result in translator.translate(LINES))
    assert not text.isascii()
    return text


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "原文.txt").write_bytes(TEXT)
    return path


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_check(python, bundles, precision):
    done = python(*SEQPORT, "check", bundles("en-zh", precision), "--threads=2")
    assert done.stdout.endswith(b"cases pass on cpu\n")


def test_the_kernels_on_several_threads(python, bundles, source):
    bundle = bundles("en-zh", "int8")
    assert re.search(rb"kernels +avx", python(*SEQPORT, "check", bundle).stdout)
    text = "".join(f"{result.text}\n" for result in Translator(bundle, "cpu").translate(LINES))
    flags = "-i", source, "--threads=4", "--workers=1"
    assert python(*SEQPORT, "translate", bundle, *flags).stdout == text.encode()


def test_from_a_file(python, bundle, source, expected):
    assert python(*SEQPORT, "translate", bundle, "-i", source).stdout == expected.encode()


def test_to_a_new_file_and_over_an_old_one(python, bundle, source, expected, tmp_path):
    (old := tmp_path / "old.txt").write_text("longer than its replacement\n" * 100)
    for target in (new := tmp_path / "译文.txt"), old:
        python(*SEQPORT, "translate", bundle, "-i", source, "-o", target)
        assert target.read_bytes() == expected.encode()
    assert set(tmp_path.iterdir()) == {source, new, old}


def test_the_input_is_not_overwritten_and_the_error_is_utf_8(python, bundle, source):
    done = python(*SEQPORT, "translate", bundle, "-i", source, "-o", source, status=2)
    assert done.stderr.decode().endswith("原文.txt is also the input; write to another file\n")
    assert source.read_bytes() == TEXT


@pytest.mark.parametrize("scenario", ["all_at_once", "line_by_line"])
def test_from_a_pipe(parent, expected, scenario):
    assert parent(scenario) == [expected, 0]


def test_lines_that_are_waiting_share_a_batch(parent):
    assert parent("largest_batch", "".join(f"{line}\n" for line in SAMPLE[:20]).encode()) == 20


def test_a_reader_that_leaves_ends_it_quietly(parent):
    said, status = parent("reader_leaves")
    assert (said.removeprefix(NO_DISPLAY), status) == ("", 141)


def test_a_request_to_the_server(place, bundle, expected):
    command = in_wine(*SEQPORT, "serve", bundle, "--host=127.0.0.1", "--port=0", "--device=cpu")
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, encoding="utf-8", **pipes, **place) as server:
        try:
            first = next((line for line in server.stdout if line != NO_DISPLAY), "")
            assert first.startswith("serving on http://127.0.0.1:"), first
            url = f"{first.split()[-1]}/translate"
            answer = ask(url, q=LINES[-1], source="en", target="zh")
            assert answer == (200, {"translatedText": expected.splitlines()[-1]})
            server.send_signal(signal.SIGINT)  # Wine makes it a Ctrl-C
            assert (server.wait(60), server.stdout.read()) == (130, "")
        finally:
            server.kill()
