import json
import shutil
import subprocess

import pytest
import torch

from seqport.bundle.manifest import Manifest
from seqport.export import graphs
from seqport.model import layers
from seqport.runtime.backends import sessions
from tests.support import bundles as altering
from tests.support.families import FAMILIES
from tests.support.paths import EXAMPLE, TINY
from tests.support.shell import SEQPORT


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_replaces_a_bundle_and_reports(cli, bundle, tmp_path):
    target = altering.copy(bundle, tmp_path)
    notes = "--note", "run=lr=3e-4", "--note", "名=", "--note", "licence=a\nb"
    outcome = cli("export", TINY, "--heads", 4, "-o", target, "--max-source-tokens", 30, *notes)
    assert {"loading", "converting", "verifying"} < {s.split()[0] for s in outcome.err.splitlines()}
    assert outcome.status == 0
    assert [line.split()[0] for line in outcome.out.splitlines()][:2] == ["bundle", "parity"]
    assert "--start-id" in outcome.err
    assert Manifest.read(target).limits.source_tokens == 30
    stored = json.loads((target / "manifest.json").read_bytes())["notes"]
    assert stored == {"run": "lr=3e-4", "名": "", "licence": "a\nb"}
    assert list(tmp_path.iterdir()) == [target]
    assert not (target / "source.model").exists()


@pytest.mark.exhaustive
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_threads_are_bounded_and_restored(cli, tmp_path, monkeypatch, precision):
    library, seen = sessions.onnxruntime(), set()
    open_session, usual = library.InferenceSession, torch.get_num_threads()

    def watched(graph, options, *rest, **keywords):
        seen.update([options.intra_op_num_threads, torch.get_num_threads()])
        return open_session(graph, options, *rest, **keywords)

    monkeypatch.setattr(library, "InferenceSession", watched)
    flags = "--precision", precision, "--device", "cpu", "--threads", 1
    torch.set_num_threads(3)
    try:
        assert cli("export", TINY, "--heads", 4, "-o", tmp_path / "bundle", *flags).status == 0
        assert (seen, torch.get_num_threads()) == ({1}, 3)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("name", "precision"), [("marian", "fp32"), ("t5", "int8")])
def test_no_library_writes_to_standard_error(checkpoints, tmp_path, name, precision):
    model = shutil.copytree(checkpoints(name), tmp_path / "model")
    path = model / "generation_config.json"  # Transformers warns of a minimum over the maximum
    path.write_text(json.dumps(json.loads(path.read_text()) | {"min_length": 50, "max_length": 60}))
    language = FAMILIES[name][1].get("target_lang", "de")
    flags = "--precision", precision, "--target-lang", language, "--quiet"
    command = [*SEQPORT, "export", model, "-o", tmp_path / "bundle", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_wrong_graph_is_not_published(cli, bundle, tmp_path, monkeypatch):
    traceable = graphs.traceable

    def without_scaling(model, positions):
        twin = traceable(model, positions)
        next(m for m in twin.modules() if isinstance(m, layers.CrossAttention)).W_Q.weight *= 2
        return twin

    monkeypatch.setattr(graphs, "traceable", without_scaling)
    target = altering.copy(bundle, tmp_path)
    before = contents(tmp_path)
    outcome = cli("export", TINY, "--heads", 4, "-o", target)
    assert outcome.status == 1
    assert "does not match the eager model" in outcome.err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_bundle_is_kept(cli, tmp_path, name):
    (tmp_path / name).write_text("{}")
    assert cli("export", EXAMPLE, "-o", tmp_path).refused("not a bundle")
    assert cli("export", EXAMPLE, "-o", tmp_path / name).refused("not a bundle")
    assert contents(tmp_path) == {tmp_path / name: b"{}"}


def test_a_users_file_inside_a_bundle_is_kept(cli, bundle, tmp_path):
    target = altering.copy(bundle, tmp_path)
    (target / "notes.txt").touch()
    assert cli("export", EXAMPLE, "-o", target).refused("notes.txt")


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        (["absent.pt"], ["absent.pt", "no such file"]),
        (["./absent/folder"], ["no such file"]),
        (["."], ["config.json"]),
        (["cut.safetensors", "--heads", 4], ["cut.safetensors"]),
        (["cut.pt", "--heads", 4], ["cut.pt"]),
        (["empty.pt", "--heads", 4], ["empty.pt"]),
        (["text.pt", "--heads", 4], ["text.pt"]),
        (["list.pt", "--heads", 4], ["no state dict"]),
        (["other.pt", "--heads", 4], ["unknown weights: fc.weight", "missing"]),
        ([TINY], ["--heads"]),
        ([TINY, "--heads", 5], ["5 heads"]),
        ([TINY, "--heads", 4, "--end-id", 13], ["--end-id 13"]),
        ([TINY, "--heads", 4, "--source-vocab", EXAMPLE / "source.model"], ["3000", "has 11"]),
        ([TINY, "--heads", 4, "--source-vocab", "text.model"], ["not a SentencePiece model"]),
        ([TINY, "--heads", 4, "--source-vocab", "absent.txt"], ["absent.txt"]),
        ([EXAMPLE, "--heads", 8], ["trained with 4 heads"]),
        ([EXAMPLE, "--max-source-tokens", 5001], ["to 5000"]),
        ([EXAMPLE, "--threads", 0], ["threads"]),
        ([EXAMPLE, "--precision", "int4"], ["int4"]),
        ([EXAMPLE, "--precision", "int8", "--device", "cuda"], ["fp16"]),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, monkeypatch, arguments, causes):
    monkeypatch.chdir(tmp_path)
    torch.save([1, 2], "list.pt")
    torch.save({"fc.weight": torch.zeros(99)}, "other.pt")
    (tmp_path / "cut.pt").write_bytes((tmp_path / "other.pt").read_bytes()[:500])
    (tmp_path / "cut.safetensors").write_bytes(TINY.read_bytes()[:9000])
    (tmp_path / "empty.pt").touch()
    for name in "text.pt", "text.model":
        (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert cli("export", *arguments, "-o", "bundle").refused(*causes)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.json", {"model_type": "gpt2"}, "'gpt2' is not an encoder-decoder"),
        ("generation_config.json", {"penalty_alpha": 0.6}, "penalty_alpha"),
        ("generation_config.json", {"num_beams": 0}, "beams must be"),
    ],
)
def test_what_we_lack_is_refused_by_name(cli, tiny_t5, tmp_path, name, change, cause):
    path = shutil.copytree(tiny_t5, tmp_path / "model") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert cli("export", path.parent, "-o", tmp_path / "bundle").refused(cause)
