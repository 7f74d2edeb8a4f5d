"""SIGHUP, and bundles that change on disk under a running server."""

import hashlib
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqport import SeqportError, Translator
from seqport.bundle.manifest import Manifest
from seqport.runtime import SelfTest
from seqport.serve.service import Service
from seqport.serve.settings import ServerSettings
from tests.support import bundles as altering
from tests.support.paths import SAMPLE
from tests.support.serving import SLOW, ask, eventually, metric, server


def hash_of(bundle):
    return hashlib.sha256((bundle / "manifest.json").read_bytes()).hexdigest()


def served_hash(process):
    [model] = ask(f"{process.url}/v1/models")[1]
    label = f'seqport_bundle_info{{model="{model["name"]}",sha256="{model["sha256"]}"}}'
    assert label in ask(f"{process.url}/metrics")[1]
    return model["sha256"]


def reload(process):
    """Return the server's line about it."""
    process.send_signal(signal.SIGHUP)
    return process.stdout.readline()


def tokens(process, line):
    status, answer = ask(f"{process.url}/v1/generate", input=line, split_sentences=False)
    assert status == 200, answer
    return answer["results"][0]["token_ids"]


def test_copying_over_and_reloading_under_traffic_fails_no_request(bundles, tmp_path):
    old, new, lines = bundles("en-zh"), bundles("t5"), SAMPLE[:8]
    expected = [
        [result.token_ids for result in Translator(b, "cpu").translate(lines, max_new_tokens=12)]
        for b in (old, new)
    ]
    stop, versions = threading.Event(), []

    def client(number):
        while not stop.is_set():
            got = tokens(process, lines[number])
            versions.append([each[number] for each in expected].index(got))

    def await_more(version):
        count = versions.count(version)
        assert eventually(lambda: versions.count(version) > count + 16)

    folder = altering.copy(old, tmp_path)
    with server(folder, "--max-new-tokens=12") as process, ThreadPoolExecutor(8) as pool:
        clients = pool.map(client, range(8))
        try:
            await_more(0)
            shutil.copytree(new, folder, dirs_exist_ok=True)
            await_more(0)
            assert (served_hash(process), set(versions)) == (hash_of(old), {0})
            assert reload(process) == f"reloaded bundle: {hash_of(new)}\n"
            await_more(1)
            assert served_hash(process) == hash_of(new)
        finally:
            stop.set()
        list(clients)


def test_an_accepted_request_finishes_on_the_old_bundle(bundles, translator, tmp_path):
    (link := tmp_path / "current").symlink_to(bundles("en-zh"))
    setup = f"""
import os, time
from seqport.runtime.backends.backend import DecoderState
step = DecoderState.step
def held(state, *arguments):
    while state.vocabulary > 1000 and not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.005)
    return step(state, *arguments)
DecoderState.step = held
"""
    with server(link, setup=setup) as process, ThreadPoolExecutor() as pool:
        accepted = pool.submit(ask, f"{process.url}/v1/generate", input="Hi", model="en-zh", **SLOW)
        assert eventually(lambda: metric(process.url, "queue_lines"))
        link.unlink()
        link.symlink_to(bundles("t5"))
        assert reload(process).startswith("reloaded en-zh: ")
        [new] = Translator(bundles("t5"), "cpu").translate(["Hi"])
        assert tokens(process, "Hi") == new.token_ids
        (tmp_path / "go").touch()
        [old] = translator.translate(["Hi"], **SLOW["options"])
        assert accepted.result()[1]["results"][0]["token_ids"] == old.token_ids


def wrong_arithmetic(bundle):
    with altering.editing(bundle, "decoder.onnx") as graph:
        altering.rewrite_weight(graph, "decoder.layers.2.ffn.norm.weight", lambda w: w * 1.05)


def no_cases(bundle):
    manifest = Manifest.read(bundle)
    SelfTest(()).write(bundle)
    altering.reseal(bundle, manifest)


def half_copied(bundle):
    (bundle / "weights.bin").write_bytes(bytes((bundle / "weights.bin").stat().st_size))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (wrong_arithmetic, "self-test case 1 fails"),
        (no_cases, "no cases"),
        (half_copied, "weights.bin: damaged"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_bad_bundle_is_refused_and_the_old_one_serves(
    bundle, translator, tmp_path, damage, cause
):
    with server(folder := altering.copy(bundle, tmp_path)) as process:
        damage(folder)
        line = reload(process)
        assert line.startswith("warning: bundle was not reloaded")
        assert cause in line
        assert served_hash(process) == hash_of(bundle)
        assert tokens(process, SAMPLE[0]) == translator.translate(SAMPLE[:1])[0].token_ids
        assert metric(process.url, 'reloads_total{model="bundle",outcome="refused"') == 1


def test_a_bundle_that_does_not_open_closes_those_before_it(bundle, tmp_path):
    before = set(threading.enumerate())
    with pytest.raises(SeqportError, match="no such folder") as failure:
        Service([bundle, tmp_path / "absent"], ServerSettings(), device="cpu")
    assert set(threading.enumerate()) <= before, failure
