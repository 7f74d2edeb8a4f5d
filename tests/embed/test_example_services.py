"""The example HTTP services, in Go and in Java, which answer alike."""

import contextlib
import os
import select
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import bundles as altering
from tests.support.bindings import JNA, installed, jar
from tests.support.embedding import output
from tests.support.paths import ROOT, SAMPLE
from tests.support.serving import ask, connect, eventually, head

pytestmark = pytest.mark.embed

EXAMPLES = ROOT / "embed/examples"
BOOKS = " ".join(f"I have {count} books." for count in range(2000)).encode()


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "service"
    assert output("gofmt", "-l", EXAMPLES / "go") == ""
    output("go", "build", "-o", program, cwd=EXAMPLES / "go", **installed())

    def start(bundle, max_queue=1024, timeout_ms=600_000):
        limits = f"-max-queue={max_queue}", f"-timeout={timeout_ms}ms"
        return serving(program, *limits, bundle, "127.0.0.1:0")

    return start


@pytest.fixture(scope="module")
def java(tmp_path_factory, once):
    folder = tmp_path_factory.mktemp("java")
    classes = "-cp", os.pathsep.join(map(str, [jar(once), JNA, folder]))
    output("javac", "-Xlint:all", "-Werror", *classes, "-d", folder, EXAMPLES / "java/Service.java")

    def start(bundle, max_queue=1024, timeout_ms=600_000):
        limits = f"-DmaxQueue={max_queue}", f"-DtimeoutMs={timeout_ms}"
        return serving("java", *classes, *limits, "Service", bundle, "127.0.0.1", "0")

    return start


@pytest.fixture(params=["go", "java"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def endless(bundle, tmp_path):
    """With this bundle, `BOOKS` would outlast any test."""
    copy = altering.copy(bundle, tmp_path)
    with altering.editing_manifest(copy) as manifest:
        manifest["search"] = {"beams": 16, "min_new_tokens": 1000, "max_new_tokens": 1000}
    return copy


@contextlib.contextmanager
def serving(*command):
    environment = os.environ | installed()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


@contextlib.contextmanager
def queue_filled(url):
    """Two clients send `BOOKS` to a queue of one. They stay until the end of the block."""
    with connect(url) as first, connect(url) as second:
        for client in first, second:
            client.sendall(head("/", len(BOOKS)) + BOOKS)
        [refused], _, _ = select.select([first, second], [], [], 60)
        assert refused.recv(12) == b"HTTP/1.1 429"
        yield


def test_answers_are_pythons_and_bad_requests_are_refused(service, bundle, translator):
    texts = ['He said "no".\nShe left \\ early.', "I like 𠮷野家 😀.", "", *SAMPLE[:32]]
    expected = [
        (200, {"text": each.text, "warnings": list(each.warnings), "truncated": False})
        for each in translator.translate(texts)
    ]
    assert expected[1][1]["warnings"]
    with service(bundle) as url, ThreadPoolExecutor(16) as clients:
        assert list(clients.map(lambda text: ask(url, text.encode()), texts)) == expected
        assert ask(url, b"caf\xe9") == (400, {"error": "input 1: not valid UTF-8"})
        assert ask(url, b"Go.\0 Stay.") == (400, {"error": "input 1: contains a NUL"})
        assert ask(url, b"a" * 65537) == (413, {"error": "the body is over 65536 bytes"})
        assert ask(url) == (405, {"error": "POST the text to translate"})


def test_a_cut_output_is_flagged(service, bundle, tmp_path):
    brief = altering.copy(bundle, tmp_path)
    with altering.editing_manifest(brief) as manifest:
        manifest["search"] = {"max_new_tokens": 2}
    with service(brief) as url:
        status, answer = ask(url, b"Where is the station?")
    assert (status, answer["truncated"]) == (200, True)


def test_a_request_past_its_deadline_gets_503(service, endless):
    with service(endless, timeout_ms=50) as url:
        assert ask(url, BOOKS)[0] == 503


def test_a_full_queue_gets_429(service, endless):
    with service(endless, max_queue=1) as url, queue_filled(url):
        assert ask(url, b"Go.")[0] == 429


def test_go_cancels_the_call_of_a_client_that_leaves(go, endless):
    with go(endless, max_queue=1) as url:
        with queue_filled(url):
            pass
        assert eventually(lambda: ask(url, b"")[0] == 200)
