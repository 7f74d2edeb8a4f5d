"""`hf://`, with the real client and a stand-in hub."""

import hashlib
import json
import pickle
import re
import shlex
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from huggingface_hub import constants

from seqport import SeqportError, Translator
from seqport.pipeline import export
from seqport.serve.service import Service
from seqport.serve.settings import ServerSettings
from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, FIXTURES
from tests.support.serving import ask, server
from tests.support.stand_in_hub import TOKEN, stand_in_hub

ADDRESS = "hf://acme/tiny"
FP32, INT8 = FIXTURES / "formats/4/fp32", FIXTURES / "formats/4/int8"
# The two vocabularies are equal, and the cache keeps equal files once.
FILES = sorted(path.name for path in FP32.iterdir() if path.name != "target.model")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with stand_in_hub(tmp_path / "home", monkeypatch) as hub:
        hub.first_commit = hub.push("acme/tiny", FP32)
        yield hub


@pytest.fixture
def altered(tmp_path):
    return altering.copy(FP32, tmp_path)


def hash_of(bundle):
    return hashlib.sha256((bundle / "manifest.json").read_bytes()).hexdigest()


def opened_hash(address=ADDRESS):
    with Translator(address, "cpu") as translator:
        return translator.bundle.sha256


def cached(name):
    [path] = Path(constants.HF_HUB_CACHE).glob(f"*/snapshots/*/{name}")
    return path


def test_only_listed_files_are_fetched_and_only_once(hub, cli, altered):
    (altered / "model.safetensors").write_bytes(b"the checkpoint lies beside the bundle")
    hub.push("acme/tiny", altered)
    expected = cli("translate", FP32, stdin=b"Go home.")
    assert expected.status == 0
    assert cli("translate", ADDRESS, stdin=b"Go home.") == expected
    assert hub.downloads == FILES
    hub.requests.clear()
    assert "cases pass" in cli("check", ADDRESS).out
    assert hub.requests == [("HEAD", "main", "manifest.json", None)]
    assert cli("translate", ADDRESS, "-o", cached("weights.bin")).refused("a file of the bundle")


@pytest.mark.exhaustive
def test_the_weights_may_be_linked_from_another_folder_than_the_graphs(hub, cli, tmp_path):
    """The client keeps a large file in a store that repositories share."""
    opened_hash()
    blob = cached("weights.bin").resolve()
    blob.symlink_to(blob.rename(tmp_path / "shared"))
    assert "cases pass" in cli("check", ADDRESS).out
    assert cli("translate", ADDRESS, "--alignment", "--format=jsonl", stdin=b"Go.").status == 0


@pytest.mark.exhaustive
def test_a_revision_is_a_branch_or_a_commit(hub):
    hub.push("acme/tiny", INT8, "refs/pr/1")
    assert opened_hash(f"{ADDRESS}@refs/pr/1") == hash_of(INT8)
    assert opened_hash(f"{ADDRESS}@{hub.first_commit}") == hash_of(FP32)
    hub.requests.clear()
    assert opened_hash(f"{ADDRESS}@{hub.first_commit}") == hash_of(FP32)
    assert hub.requests == []


@pytest.mark.exhaustive
def test_a_push_during_the_download_does_not_mix_two_commits(hub):
    hub.after_request = lambda: hub.push("acme/tiny", INT8)
    assert opened_hash() == hash_of(FP32)


def test_inspect_fetches_only_the_manifest(hub, cli):
    assert json.loads(cli("inspect", ADDRESS, "--json").out)["sha256"] == hash_of(FP32)
    assert hub.downloads == ["manifest.json"]


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (401, "RepoNotFound", "private"),
        (403, "GatedRepo", "gated"),
        (403, "Forbidden", "refused access"),
        (500, "Broken", "HTTP 500"),
    ],
)
def test_the_token_is_sent_and_never_shown(hub, cli, monkeypatch, status, code, cause):
    hub.refusals["acme/tiny"] = status, code
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    outcome = cli("check", ADDRESS, "--verbose")
    assert outcome.refused(ADDRESS, cause)
    assert "hf_wrong" not in outcome.err
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert cli("inspect", ADDRESS).status == 0
    assert hub.requests[-1] == ("GET", hub.first_commit, "manifest.json", f"Bearer {TOKEN}")


def test_a_token_that_no_header_can_hold_is_not_in_a_traceback(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\vx")
    with pytest.raises(SeqportError, match="HF_TOKEN") as failure:
        Translator(ADDRESS)
    assert TOKEN not in "".join(traceback.format_exception(failure.value))


def test_what_is_missing_is_named(hub, cli, altered):
    assert cli("check", "hf://acme/other").refused("hf://acme/other: no such repository")
    assert cli("check", f"{ADDRESS}@v9").refused("no such revision as v9")
    hub.push("acme/checkpoint", EXAMPLE)
    assert cli("check", "hf://acme/checkpoint").refused("not a bundle", "export acme/checkpoint")
    assert hub.downloads == []
    (altered / "decoder.onnx").unlink()
    hub.push("acme/tiny", altered)
    assert cli("check", ADDRESS).refused(ADDRESS, "decoder.onnx is missing")


def test_nothing_else_is_taken_for_an_address(hub, cli):
    for text in "", "tiny", "datasets/acme/tiny", "acme/tiny@", "acme/..", "acme/tiny@../../x":
        assert cli("check", f"hf://{text}").refused("hf://OWNER/NAME[@REVISION]")
    assert cli("check", "hf://acme/ti--ny").refused("not a valid name")
    for command in "check", "serve":
        assert cli(command, "acme/tiny").refused("no such folder", "write hf://acme/tiny")
    with pytest.raises(SeqportError, match="must be a string"):
        Translator(Path(ADDRESS))
    assert hub.requests == []


@pytest.mark.parametrize("name", ["../outside", "/outside", "..\\outside", "C:outside", ".."])
def test_a_listed_name_cannot_leave_the_folder(hub, cli, altered, name):
    with altering.editing_manifest(altered) as data:
        data["files"][name] = {"bytes": 1, "sha256": ""}
    hub.push("acme/tiny", altered)
    assert cli("check", ADDRESS).refused(f"{ADDRESS}/manifest.json", "inside the bundle")
    assert hub.downloads == ["manifest.json"]


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("weights.bin", lambda data: data[::-1]),
        ("decoder.onnx", lambda data: data[:-1]),
        ("manifest.json", lambda data: data[:300]),
    ],
)
def test_a_damaged_file_is_named_with_its_cure(hub, name, damage):
    opened_hash()
    cached(name).write_bytes(damage(cached(name).read_bytes()))
    with pytest.raises(SeqportError, match=f"^{ADDRESS}/{name}: damaged") as failure:
        opened_hash()
    cure = f"`hf download acme/tiny {name} --revision {hub.first_commit} --force-download`"
    assert cure in str(failure.value)
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


@pytest.mark.exhaustive
def test_the_cure_for_a_damaged_file_works(hub, cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    opened_hash()
    cached("weights.bin").write_bytes(b"x")
    [cure] = re.findall("`hf (.*)`", cli("check", ADDRESS).err)
    subprocess.run([sys.executable, "-m", "huggingface_hub.cli.hf", *shlex.split(cure)], check=True)
    assert cli("check", ADDRESS).status == 0


def test_offline_mode_without_a_cache(hub, cli, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for address in ADDRESS, f"{ADDRESS}@{hub.first_commit}":
        assert cli("check", address).refused(address, "not in the cache", "HF_HUB_OFFLINE")
    assert hub.requests == []


def test_offline_mode_has_the_last_version_that_opened(hub, cli, altered, monkeypatch):
    opened_hash()
    (altered / "weights.bin").write_bytes(b"a bad upload")
    hub.push("acme/tiny", altered)
    assert cli("check", ADDRESS).refused("weights.bin: damaged")
    hub.push("acme/tiny", INT8)
    assert "int8" in cli("inspect", ADDRESS).out
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    hub.requests.clear()
    assert cli("check", ADDRESS, "--quiet")[::2] == (0, "")
    assert (opened_hash(), hub.requests) == (hash_of(FP32), [])


@pytest.mark.exhaustive
def test_an_unreachable_hub_leaves_the_cache(hub, cli):
    opened_hash()
    hub.stop()
    outcome = cli("check", ADDRESS)
    assert outcome.status == 0
    assert f"warning: using the cached copy of {ADDRESS}: cannot reach the hub" in outcome.err
    assert cli("check", "hf://acme/other").refused("cannot reach the hub", "HF_ENDPOINT")


def test_a_cache_that_cannot_be_written_is_named(hub, cli, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(FP32 / "manifest.json"))
    assert cli("check", ADDRESS).refused("cannot keep manifest.json in the cache", "HF_HUB_CACHE")


@pytest.mark.exhaustive
def test_reports_name_the_address(hub, cli, tmp_path):
    hub.push("acme/tiny", INT8, "next")
    (text := tmp_path / "text").write_text("Go home.\n")
    flags = "--source", text, "--report", tmp_path, "--max-new-tokens", 2
    cli("compare", ADDRESS, f"{ADDRESS}@next", *flags)
    report = json.loads((tmp_path / "report.json").read_bytes())
    assert (report["old"]["name"], report["new"]["name"]) == (ADDRESS, f"{ADDRESS}@next")
    cli("eval", ADDRESS, *flags, "--reference", text, "--no-eager", "--tokenize", "13a")
    for name in "report.json", "report.md", "report.html", "junit.xml":
        assert ADDRESS in (tmp_path / name).read_text(encoding="utf-8")


def test_nothing_is_uploaded(hub, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli("export", EXAMPLE, "-o", ADDRESS).refused("hf upload")
    assert cli("translate", FP32, "-o", f"{ADDRESS}/out.txt").refused("hf upload")
    with pytest.raises(SeqportError, match="hf upload"):
        export(EXAMPLE, ADDRESS)
    assert (hub.requests, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.exhaustive
def test_two_revisions_are_served_by_their_addresses(hub):
    addresses = [ADDRESS, f"{ADDRESS}@{hub.first_commit}"]
    service = Service(addresses, ServerSettings(), device="cpu")
    service.close()
    assert list(service.catalog.by_name) == addresses


@pytest.mark.exhaustive
def test_a_server_follows_its_branch_on_sighup(hub, altered):
    with altering.editing_manifest(altered) as data:
        data["notes"] = {"run": "2"}
    with server(ADDRESS) as process:
        [model] = ask(f"{process.url}/v1/models")[1]
        assert (model["name"], model["sha256"], model["notes"]) == ("tiny", hash_of(FP32), {})
        hub.push("acme/tiny", altered)
        process.send_signal(signal.SIGHUP)
        assert process.stdout.readline() == f"reloaded tiny: {hash_of(altered)}\n"
        assert ask(f"{process.url}/v1/models")[1][0]["notes"] == {"run": "2"}


@pytest.mark.exhaustive
def test_the_gate_reaches_the_eager_model(hub, cli, bundle, tmp_path):
    hub.push("acme/en-zh", bundle)
    (source := tmp_path / "source").write_text("I like tea.\n")
    (reference := tmp_path / "reference").write_text("我喜欢茶。\n", encoding="utf-8")
    outcome = cli("eval", "hf://acme/en-zh", "--source", source, "--reference", reference)
    assert (outcome.status, "eager" in outcome.out) == (0, True), outcome
    with Translator("hf://acme/en-zh", "cpu") as translator:
        assert translator.translate(["I like tea."], alignment=True)[0].alignment
        assert translator.score(["I like tea."], ["我喜欢茶。"])[0].log_probability < 0


@pytest.mark.exhaustive
def test_a_folder_opens_without_importing_the_client():
    code = "import sys, seqport.cli; seqport.Translator(sys.argv[1], 'cpu'); print(*sys.modules)"
    assert b"huggingface_hub" not in subprocess.check_output([sys.executable, "-c", code, FP32])
