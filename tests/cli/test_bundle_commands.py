import json

import pytest

from seqport.runtime.backends.cuda import provider
from seqport.runtime.backends.sessions import DeviceUnavailable
from tests.support import bundles as altering
from tests.support.paths import SAMPLE


def test_a_line_out_for_each_line_in(cli, bundle, translator):
    first, second = (result.text for result in translator.translate(SAMPLE[:2]))
    outcome = cli("translate", bundle, stdin=f"\ufeff{SAMPLE[0]}\r\n\r\n{SAMPLE[1]}".encode())
    assert (outcome.status, outcome.out) == (0, f"{first}\n\n{second}\n")


def test_jsonl_rows_and_the_warning_for_a_cut_one(cli, bundle, translator):
    flags = "--format", "jsonl", "--max-new-tokens", 2, "--beams", 3
    outcome = cli("translate", bundle, *flags, stdin=SAMPLE[0].encode())
    [expected] = translator.translate(SAMPLE[:1], max_new_tokens=2, beams=3)
    assert json.loads(outcome.out) == vars(expected) | {"alternatives": [], "warnings": []}
    assert "line 1: the output was truncated" in outcome.err


def test_a_bundle_without_a_vocabulary_works_in_ids(cli, bundles):
    outcome = cli(
        "translate", bundles("ids"), "--max-new-tokens", 1, stdin=b"3 7 1 9 4\n5 2 10 0 0\n"
    )
    assert outcome.out == "3\n3\n"  # the likeliest first tokens of expected.json
    assert cli("translate", bundles("ids"), stdin=b"hello").refused("line 1", "takes ids")


def test_a_long_line_is_named_and_the_old_output_survives(cli, bundle, tmp_path):
    (tmp_path / "in").write_text("Hello.\n" + "word " * 2000)
    (tmp_path / "out").write_text("old")
    files = "-i", tmp_path / "in", "-o", tmp_path / "out"
    assert cli("translate", bundle, *files, "--raw").refused(tmp_path / "in", "line 2", "1024")
    assert (tmp_path / "out").read_text() == "old"
    assert "line 2: the source was truncated" in cli("translate", bundle, *files, "--truncate").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-i", "absent.txt"], "absent.txt"),
        (["-o", "."], "directory"),
        (["--beams", "0"], "beams"),
        (["--beams", "many"], "--beams"),
        (["--threads", "0"], "threads"),
        (["--device", "tpu"], "tpu"),
        (["--device", "cuda:99"], "cannot use cuda:99"),
        (["--early-stopping", "maybe"], "maybe"),
    ],
)
def test_bad_flags_get_one_line(cli, bundle, flags, cause):
    assert cli("translate", bundle, *flags, stdin=b"Hello.").refused(cause)


def test_without_a_gpu_cuda_is_an_error_and_auto_says_so(cli, bundle, monkeypatch):
    def no_gpu(*_):
        raise DeviceUnavailable("no driver; install one")

    monkeypatch.setattr(provider, "find_gpus", no_gpu)
    assert cli("translate", bundle, "--device", "cuda").refused("no driver; install one")
    assert cli("translate", bundle) == (0, "", "device: cpu (no driver)\n")


def test_int8_says_no_word_of_cuda_unless_it_was_asked_for(cli, bundles):
    bundle = bundles("en-zh", "int8")
    for command in ["translate"], ["translate", "--verbose"], ["check"]:
        outcome = cli(*command, bundle, stdin=b"Hi")
        said = (outcome.out + outcome.err).replace(str(bundle), "")
        assert (outcome.status, "device: cpu" in said, "cuda" in said.lower()) == (0, True, False)
    assert cli("translate", bundle, "--device", "cuda").refused("CUDA", "--precision fp16")


def test_inspect_and_check(cli, bundle):
    shown = cli("inspect", bundle).out
    assert all(fact in shown for fact in ("en -> zh", "fp32", "3,000", "decoder.onnx"))
    outcome = cli("check", bundle, "--device", "cpu")
    assert outcome.status == 0
    assert "8 cases pass on cpu" in outcome.out


def test_check_finds_a_flipped_byte(cli, bundle, tmp_path):
    path = altering.copy(bundle, tmp_path) / "weights.bin"
    content = path.read_bytes()
    path.write_bytes(bytes([content[0] ^ 1]) + content[1:])
    assert cli("check", path.parent).refused("weights.bin", "SHA-256")


def test_check_finds_wrong_arithmetic(cli, bundle, tmp_path):
    broken = altering.copy(bundle, tmp_path)
    with altering.editing(broken, "decoder.onnx") as graph:
        altering.rewrite_weight(graph, "decoder.layers.2.ffn.norm.weight", lambda w: w * 1.05)
    outcome = cli("check", broken)
    assert outcome.status == 1
    assert "self-test case 1 fails" in outcome.err


@pytest.mark.parametrize("name", ["weights.bin", "decoder.onnx", "source.model", "manifest.json"])
def test_a_cut_or_missing_file_is_named(cli, bundle, tmp_path, name):
    path = altering.copy(bundle, tmp_path) / name
    path.write_bytes(path.read_bytes()[:-9])
    assert cli("translate", path.parent).refused(name)
    path.unlink()
    assert cli("translate", path.parent).refused(name)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 5}, "version 5 is newer"),
        ({"precision": "int3"}, "precision"),
        ({"search": {"typical_p": 0.5}, "requires": ["typical_p"]}, "typical_p"),
        ({"requires": "beams"}, "requires"),
        ({"search": None}, "search"),
        ({"language_table": {"source": {}, "target": {}}}, "language_table"),
        ({"limits": None}, "limits"),
        ({"special_ids": {"start": 4000, "end": [3]}}, "id 4000"),
        ({"files": {"../outside": {"bytes": 1, "sha256": ""}}}, "inside the bundle"),
        ({"source_vocabulary": {"kind": "words", "size": 9, "file": "../words"}}, "../words"),
    ],
)
def test_a_damaged_manifest_is_refused(cli, bundle, tmp_path, change, cause):
    path = altering.copy(bundle, tmp_path) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert cli("translate", path.parent).refused("manifest.json", cause)
