"""Choosing GPUs, sharing them, and refusing old ones, on the stand-in."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.backends.buffers import Binding
from tests.support import tiny
from tests.support.double import SOURCES, traced

pytestmark = pytest.mark.double


def test_one_thread_makes_every_call(bundle, monkeypatch):
    callers, run = set(), Binding.run
    monkeypatch.setattr(Binding, "run", lambda *a: (callers.add(threading.get_ident()), run(*a)))
    pair = [Translator(bundle, "cuda", threads=4, cuda_graphs=True, batch_size=1) for _ in "ab"]

    def client(number):
        pair[number % 2].translate(SOURCES, max_new_tokens=40)
        return threading.get_ident()

    with ThreadPoolExecutor(4) as pool:
        clients = set(pool.map(client, range(4)))
    assert len(callers) == 1
    assert callers.isdisjoint(clients)


def test_the_numbered_gpu_gets_every_allocation(bundle):
    trace = traced(lambda: Translator(bundle, "cuda:1").translate(SOURCES, max_new_tokens=2))
    assert {call.split()[-1] for call in trace if call.startswith("cudaMalloc ")} == {"device=1"}
    with pytest.raises(SeqportError, match=r"no cuda:2: .* sees 2 GPU"):
        Translator(bundle, "cuda:2")


def test_int8_is_refused_and_auto_falls_back(bundles):
    with pytest.raises(SeqportError, match="--precision fp16"):
        Translator(bundles("en-zh", "int8"), "cuda")
    assert Translator(bundles("en-zh", "int8")).device == "cpu"
    assert Translator(bundles("en-zh")).device == "cuda:0"


def test_a_forked_child_gets_a_clear_error(bundle):
    program = f"""
import os, sys
from seqport import SeqportError, Translator
inherited = Translator({str(bundle)!r}, "cuda")
inherited.translate([[3]], max_new_tokens=2)
if os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
for attempt in lambda: inherited.translate([[3]]), lambda: Translator({str(bundle)!r}, "cuda"):
    try:
        attempt()
    except SeqportError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (run.returncode, run.stdout.count(b"CUDA does not survive a fork")) == (0, 2), run


def test_two_gpus_share_one_engines_work(bundle, monkeypatch):
    callers, run = {}, Binding.run

    def spy(binding, options):
        if tokens := binding.views.get("tokens"):
            callers.setdefault(tokens.block.device.index, set()).add(threading.get_ident())
        run(binding, options)

    monkeypatch.setattr(Binding, "run", spy)
    with Translator(bundle, "cuda:0,1", batch_size=8) as translator:
        results = translator.translate(tiny.sources(200, 90, 70), max_new_tokens=70)
    assert (translator.device, len(results)) == ("cuda:0,1", 200)
    assert len(callers[0]) == len(callers[1]) == 1
    assert callers[0] != callers[1]


@pytest.mark.parametrize(
    ("old", "cause", "cure"),
    [
        ({"DOUBLE_DRIVER": "12040"}, "driver is for CUDA 12", "update the driver"),
        ({"DOUBLE_CARD": "70"}, "compute capability 7.0", "use a Turing card"),
    ],
)
def test_an_old_driver_or_card(cli, exported_bundles, monkeypatch, old, cause, cure):
    bundle = exported_bundles("en-zh")
    for name, value in old.items():
        monkeypatch.setenv(name, value)
    outcome = cli("check", bundle)
    assert (outcome.status, "pass on cpu" in outcome.out) == (0, True)
    [line] = outcome.err.splitlines()
    assert cause in line
    assert len(line) < 100
    assert cli("check", bundle, "--device", "cuda").refused(cause, cure)


@pytest.mark.parametrize(
    ("missing", "fix"), [("libcuda.so.1", "NVIDIA driver"), ("libcublas.so.13", "seqport[cuda]")]
)
def test_a_missing_library_is_named_with_its_fix(bundle, tmp_path, missing, fix):
    for library in Path(os.environ["LD_LIBRARY_PATH"]).resolve().glob("*.so.*"):
        if library.name == missing:
            (tmp_path / missing).write_bytes(b"")
        else:
            (tmp_path / library.name).symlink_to(library)
    run = subprocess.run(
        [sys.executable, "-m", "seqport", "check", bundle, "--device", "cuda"],
        env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    [line] = run.stderr.splitlines()
    assert run.returncode == 2
    assert f"{missing} is missing" in line
    assert fix in line
