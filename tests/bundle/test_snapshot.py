"""A bundle is verified when it opens, and its files no longer matter afterwards."""

import subprocess
import sys
import tempfile

import pytest

from seqport import SeqportError, Translator
from seqport.bundle.manifest import Manifest
from tests.support import bundles as altering
from tests.support.paths import SAMPLE

DAMAGE = {
    "zeroed": "path.open('r+b').write(bytes(path.stat().st_size))",
    "truncated": "path.write_bytes(b'')",
    "deleted": "path.unlink()",
}


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_an_open_bundle_is_untouched_by_its_files(bundles, tmp_path, precision):
    """In a process of its own, since the fault would be a SIGBUS."""
    damage = "".join(
        f"for path in list(folder.iterdir()): {statement}\nassert ask() == before\n"
        for statement in DAMAGE.values()
    )
    program = f"""
import os, pathlib, sys
from seqport import Translator
from seqport.runtime import SelfTest
folder = pathlib.Path(sys.argv[1])
translator = Translator(folder, "cpu")
ask = lambda: [result.text for result in translator.translate({SAMPLE[:20]})]
before = ask()
{damage}
SelfTest.of(translator.bundle).run(translator)
if os.fork():
    assert os.wait()[1] == 0
assert ask() == before
"""
    command = [sys.executable, "-c", program, altering.copy(bundles("en-zh", precision), tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_megabyte_of_zeros_is_refused_by_name(cli, bundle, tmp_path):
    with (altering.copy(bundle, tmp_path) / "weights.bin").open("r+b") as weights:
        weights.seek(2**21)
        weights.write(bytes(2**20))
    assert cli("translate", tmp_path / "bundle", stdin=b"Hi").refused("weights.bin", "SHA-256")


def test_every_file_is_verified(bundle, tmp_path):
    copy = altering.copy(bundle, tmp_path)
    for name in Manifest.read(copy).files:
        content = (copy / name).read_bytes()
        (copy / name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(SeqportError, match=f"{name}: damaged"):
            Translator(copy)
        (copy / name).write_bytes(content)


def test_no_temporary_folder_is_needed_and_nothing_is_left(
    bundle, translator, tmp_path, monkeypatch
):
    for folder in tmp_path, tmp_path / "absent":
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        opened = Translator(bundle, "cpu")
        assert opened.translate(SAMPLE[:3]) == translator.translate(SAMPLE[:3])
        assert not list(tmp_path.iterdir())


def test_the_files_may_be_links(bundle, translator, tmp_path):
    """As they are in a Hugging Face cache, or a Kubernetes volume."""
    for path in bundle.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert Translator(tmp_path, "cpu").translate(SAMPLE[:3]) == translator.translate(SAMPLE[:3])
