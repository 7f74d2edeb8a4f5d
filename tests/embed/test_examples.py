"""The examples in C, Rust and Node, built against the installed library as they say."""

import os
import re
import shutil

import pytest

import seqport
from tests.support import bundles as altering
from tests.support.embedding import BUILD, output, run
from tests.support.paths import ROOT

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


@pytest.fixture
def shows_warnings(bundle, translator, tmp_path):
    def check(*command):
        text = "I like tea 😀."
        [expected] = translator.translate([text])
        done = run(*command, bundle, text)
        assert done.stdout.decode() == f"{expected.text}\n"
        assert done.stderr.decode() == f"warning: {' '.join(expected.warnings)}\n"
        brief = altering.copy(bundle, tmp_path)
        with altering.editing_manifest(brief) as manifest:
            manifest["search"] = {"max_new_tokens": 2}
        assert run(*command, brief, QUESTION).stderr.endswith(b"warning: truncated\n")

    return check


def test_c(bundle, shows_warnings):
    strict = "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"
    output("cmake", EXAMPLES / "c", f"-DCMAKE_PREFIX_PATH={PREFIX}", strict)
    output("cmake", "--build", ".")
    assert output("./translate", bundle, QUESTION) == ANSWER
    shows_warnings("./translate")


def test_rust(bundle, lib, shows_warnings):
    output("rustc", "--edition", "2021", "-Dwarnings", EXAMPLES / "rust/translate.rs", "-L", lib)
    assert output("./translate", bundle, QUESTION) == ANSWER
    shows_warnings("./translate")


def test_node(bundle, shows_warnings):
    shutil.copy(EXAMPLES / "node/translate.mjs", ".")
    output("npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "koffi@2")
    assert output("node", "translate.mjs", bundle, QUESTION) == ANSWER
    shows_warnings("node", "translate.mjs")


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
    for path in (
        each for each in tmp_path.rglob("*") if each.parts[len(tmp_path.parts)] in ("bin", "lib")
    ):
        assert not (path.is_symlink() and os.path.isabs(os.readlink(path)))
        assert path.is_dir() or str(BUILD.parent).encode() not in path.read_bytes()
    hide = "unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', BUILD.parent
    isolated = (*hide, "env", "-i") if run(*hide, "true").returncode == 0 else ("env", "-i")
    assert output(*isolated, "bin/seqport-translate", bundle, text=QUESTION) == ANSWER
    assert output(*isolated, "c/translate", bundle, QUESTION) == ANSWER
