"""What people give in place of a bundle."""

import bz2
import gzip
import lzma
import shutil

import pytest
import torch

from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, FIXTURES, SAMPLE_SET, TINY

BUNDLE = FIXTURES / "formats/4/fp32"


@pytest.fixture
def refused(cli):
    def check(path, *causes):
        assert cli("compare", path, BUNDLE, *SAMPLE_SET).refused(path, *causes)
        return all(cli(name, path).refused(path, *causes) for name in ("translate", "inspect"))

    return check


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive(refused, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "bundle", kind, BUNDLE)
    assert refused(archive, f"an archive ({kind})", "unpack it")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(("kind", "module"), [("gzip", gzip), ("bzip2", bz2), ("xz", lzma)])
def test_a_compressed_file_with_no_suffix(refused, tmp_path, kind, module):
    (tmp_path / "bundle").write_bytes(module.compress(b"content"))
    assert refused(tmp_path / "bundle", f"an archive ({kind})")


def test_a_checkpoint(refused, tmp_path):
    (folder := tmp_path / "transformers").mkdir()
    (folder / "config.json").write_text("{}")
    torch.save({}, folder / "pytorch_model.bin")
    torch.save({}, tmp_path / "new.pt")
    torch.save({}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    for path in EXAMPLE, TINY, folder, tmp_path / "new.pt", tmp_path / "old.pt":
        assert refused(path, "a checkpoint, not a bundle", f"seqport export {path} -o")


def test_one_file_of_a_bundle(refused, tmp_path):
    assert refused(BUNDLE / "manifest.json", "a manifest", f"give its folder, {BUNDLE}")
    assert refused(BUNDLE / "encoder.onnx", "one ONNX graph", f"give its folder, {BUNDLE}")
    assert refused(shutil.copy(BUNDLE / "encoder.onnx", tmp_path), "a lone ONNX graph")


def test_a_pointer_to_an_archive(refused, tmp_path):
    (tmp_path / "bundle.zip").write_bytes(altering.LFS_POINTER)
    assert refused(tmp_path / "bundle.zip", "a Git LFS pointer", "git lfs pull")


def test_a_bare_hub_id_is_told_from_a_mistyped_folder(cli, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert refused("acme/en-de", "write hf://acme/en-de")
    (tmp_path / "acme").mkdir()
    assert "hf://" not in cli("check", "acme/en-de").err


def test_portuguese_outputs_are_not_a_checkpoint(cli, tmp_path):
    (outputs := tmp_path / "out.pt").write_text("x" * 256 + "mustard\n")
    assert cli("compare", outputs, outputs, "--source", outputs).status == 0
    assert cli("check", outputs).refused("not a bundle (a bundle is a folder)")
