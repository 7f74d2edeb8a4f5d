"""Each example, built against the installed library as its first lines say."""

import os
import re
import shutil
import subprocess

import pytest

import seqport
from tests.support.embedding import BUILD, output, run
from tests.support.paths import ROOT
from tests.support.serving import ask

pytestmark = pytest.mark.embed

EXAMPLES, PREFIX = ROOT / "embed/examples", BUILD / "prefix"
QUESTION, ANSWER = "Where is the station?", "车站在哪里？\n"


@pytest.fixture(autouse=True)
def lib(monkeypatch, tmp_path):
    [folder] = (path.parent for path in PREFIX.rglob("libseqport.so"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(folder / "pkgconfig"))
    monkeypatch.chdir(tmp_path)
    return folder


def test_c(bundle):
    strict = "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"
    output("cmake", EXAMPLES / "c", f"-DCMAKE_PREFIX_PATH={PREFIX}", strict)
    output("cmake", "--build", ".")
    assert output("./translate", bundle, QUESTION) == ANSWER


def test_go(bundle):
    assert output("gofmt", "-l", EXAMPLES / "go") == ""
    output("go", "build", "-o", "service", EXAMPLES / "go/main.go")
    with subprocess.Popen(
        ["./service", bundle, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True
    ) as service:
        try:
            url = service.stdout.readline().strip()
            assert ask(url, QUESTION.encode()) == (200, ANSWER)
            assert ask(url, b"caf\xe9") == (400, "input 1: not valid UTF-8\n")
        finally:
            service.terminate()


def test_java(bundle):
    jna = os.environ.get("JNA_JAR", "/usr/share/java/jna.jar")
    assert output("java", "-cp", jna, EXAMPLES / "java/Translate.java", bundle, QUESTION) == ANSWER


def test_rust(bundle, lib):
    output("rustc", "--edition", "2021", "-Dwarnings", EXAMPLES / "rust/translate.rs", "-L", lib)
    assert output("./translate", bundle, QUESTION) == ANSWER


def test_node(bundle):
    shutil.copy(EXAMPLES / "node/translate.mjs", ".")
    output("npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "koffi@2")
    assert output("node", "translate.mjs", bundle, QUESTION) == ANSWER


def test_the_package_works_elsewhere_with_the_build_tree_hidden(bundle, tmp_path):
    [archive] = BUILD.parent.glob(f"seqport-{seqport.__version__}-*.tar.gz")
    output("tar", "-xf", archive, "--strip-components", 1)
    names = " ".join(path.name for path in (tmp_path / "licences").iterdir())
    assert all(
        n in names for n in ("onnxruntime", "sentencepiece", "pcre2", "openssl", "hwy", "json")
    )
    [lib] = (path.parent for path in tmp_path.rglob("libseqport.so"))
    needed = re.findall(r"NEEDED +(\S+)", output("objdump", "-p", lib / "libseqport.so"))
    assert all(re.match(r"lib(c|m|dl|pthread)\.so|ld-linux", name) for name in needed), needed
    output("cmake", "-S", EXAMPLES / "c", "-B", "c", f"-DCMAKE_PREFIX_PATH={tmp_path}")
    output("cmake", "--build", "c")
    output(
        "go", "build", "-o", "service", EXAMPLES / "go/main.go", PKG_CONFIG_PATH=lib / "pkgconfig"
    )
    for path in (
        each for each in tmp_path.rglob("*") if each.parts[len(tmp_path.parts)] in ("bin", "lib")
    ):
        assert not (path.is_symlink() and os.path.isabs(os.readlink(path)))
        assert path.is_dir() or str(BUILD.parent).encode() not in path.read_bytes()
    hide = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', BUILD.parent
    isolated = (*hide, "env", "-i") if run(*hide, "true").returncode == 0 else ("env", "-i")
    assert output(*isolated, "bin/seqport-translate", bundle, text=QUESTION) == ANSWER
    assert output(*isolated, "c/translate", bundle, QUESTION) == ANSWER
