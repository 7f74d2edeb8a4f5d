"""The real driver and the real CUDA provider, over libraries that record calls and compute nothing.

Each claim is a function, so that it can also be seen to fail on a driver broken on purpose.
"""

import ctypes
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from seqport import SeqportError, Translator
from seqport.bundle.manifest import Manifest
from seqport.model import make_model
from seqport.pipeline import export
from seqport.runtime.backends import graphs, loading, sessions
from seqport.runtime.backends.buffers import Binding, View
from seqport.runtime.backends.cuda import capture, provider
from seqport.runtime.backends.cuda.stream import Stream, stream_of
from seqport.serve.service import Service
from seqport.serve.settings import ServerSettings
from tests.support import bundles as altering
from tests.support import tiny
from tests.support.engines import backend_of

pytestmark = pytest.mark.double

SOURCES = [[3, 4, 5], [6, 7], [8]]
BEAMS = 2
SHAPE_ARITHMETIC = {"Shape", "Squeeze", "Unsqueeze", "Reshape", "Concat", "Mul", "Div", "Slice"}
each_bundle = pytest.mark.parametrize(
    ("model", "precision"), [(m, p) for m in ("en-zh", "t5") for p in ("fp32", "fp16")]
)


def double():
    library = ctypes.CDLL("libcudart.so.13")
    library.double_trace.restype = ctypes.c_char_p
    library.double_held.restype = library.double_peak.restype = ctypes.c_size_t
    return library


def traced(action):
    double().double_start()
    action()
    return double().double_trace().decode().splitlines()


def warm_state(bundle, beams=BEAMS, **settings):
    translator = Translator(bundle, "cuda", **settings)
    state = backend_of(translator).start(SOURCES, beams, 32)
    state.call = translator.workers.call
    state.call(state.encode)
    for _ in range(2):
        step(state)
    return state


def step(state, token=1):
    tokens, k = np.full((len(SOURCES), state.beams), token), 2 * state.beams - (state.beams == 1)
    state.call(lambda: state.step(tokens, np.zeros_like(tokens), k))


def warm_step(bundle, **settings):
    state = warm_state(bundle, **settings)
    return traced(lambda: step(state))


def copies(trace):
    found = (re.match(r"cudaMemcpy\w* (\w+) (\d+)", call) for call in trace)
    return [(match[1], int(match[2])) for match in found if match]


def only_shapes_are_on_the_cpu(bundle, monkeypatch):
    def recording():
        options = sessions.session_options()
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        return options

    monkeypatch.setattr(loading, "session_options", recording)
    opened = backend_of(Translator(bundle, "cuda", cuda_graphs=False)).graphs
    for session in opened.encoder, opened.decoder:
        placed = [
            (part.ep_name, node)
            for part in session.get_provider_graph_assignment_info()
            for node in part.get_nodes()
        ]
        on_cpu = [node for provider, node in placed if provider != sessions.CUDA_PROVIDER]
        assert len(on_cpu) < len(placed)
        for node in on_cpu:
            assert node.op_type in SHAPE_ARITHMETIC, "arithmetic on the CPU"
            assert not re.search(r"layers|emb|generator", node.name), "arithmetic on the CPU"


def a_warm_step_allocates_nothing(bundle):
    trace = warm_step(bundle, cuda_graphs=False)
    assert not [call for call in trace if "Malloc" in call], "an allocation"


def a_warm_step_copies_only_its_two_packets(bundle):
    trace = warm_step(bundle, cuda_graphs=False)
    assert any(call.startswith("kernel") for call in trace)
    assert not [call for call in trace if call.startswith("BAD")]
    moved = [(way, size) for way, size in copies(trace) if way != "D2D" or size > 256]
    assert [way for way, _ in moved] == ["H2D", "D2H"], "another copy"
    assert all(size < 1024 for _, size in moved), "another copy"


def bytes_moved_ignore_the_model(narrow, wide):
    crossing = [
        [c for c in copies(warm_step(b, cuda_graphs=False)) if c[0] != "D2D"]
        for b in (narrow, wide)
    ]
    assert crossing[0] == crossing[1], "traffic grows"


def new_tokens_reach_the_device(bundle, **settings):
    state = warm_state(bundle, **settings)
    view = state._bound_step(4, 1).binding.views["tokens"]
    assert view.block.device.kind == "cuda", "stale tokens"
    for token in 5, 6:
        step(state, token)  # the double's device memory can be read from here
        held = ctypes.c_int64.from_address(view.block.address + view.offset).value
        assert held == token, "stale tokens"


def a_captured_step_is_one_launch(bundle):
    calls = [call.split()[0] for call in warm_step(bundle)]
    copy, launch, wait = "cudaMemcpyAsync", "cudaGraphLaunch", "cudaStreamSynchronize"
    assert calls == [copy, launch, copy, wait], "more launches"


@each_bundle
def test_the_driver(bundles, monkeypatch, model, precision):
    bundle = bundles(model, precision)
    a_warm_step_allocates_nothing(bundle)
    a_warm_step_copies_only_its_two_packets(bundle)
    bytes_moved_ignore_the_model(bundles("ids", precision), bundle)
    new_tokens_reach_the_device(bundle)
    new_tokens_reach_the_device(bundle, cuda_graphs=False)
    a_captured_step_is_one_launch(bundle)
    only_shapes_are_on_the_cpu(bundle, monkeypatch)


@pytest.mark.parametrize(
    ("model", "beams", "most"), [("base", 1, 120), ("base", 4, 119), ("t5", 1, 122), ("t5", 4, 121)]
)
def test_the_launches_of_an_uncaptured_step(once, model, beams, most):
    """The count follows from the layers, their biases and the vocabulary, and not the widths."""

    def make(folder):
        if model == "base":
            torch.manual_seed(0)
            weights = tiny.randomize(make_model(32000, 32000, 64, 8, 64)).state_dict()
            safetensors.torch.save_file(weights, source := folder / "base.safetensors")
            flags = {"heads": 8, "start_id": 1, "end_id": 2}
        else:
            source, flags = "google-t5/t5-small", {"target_lang": "de"}
        export(source, folder / "bundle", precision="fp16", device="cpu", **flags)
        return folder / "bundle"

    trace = warm_step(once(f"launches-{model}", make), beams=beams, cuda_graphs=False)
    assert (
        100 < sum(bool(re.search("kernel|emm|Matmul|D2D|Memset", call)) for call in trace) <= most
    )


def test_caught_operators_on_the_cpu(bundles, monkeypatch, tmp_path):
    """A driver that lets an int8 bundle through, though CUDA lacks its operators."""
    monkeypatch.setattr(provider, "find_gpus", lambda *_: [sessions.Device("cuda")])
    quantized = shutil.copytree(bundles("en-zh", "int8"), tmp_path / "bundle")
    shutil.copy(bundles("en-zh") / "rearrange.onnx", quantized)
    manifest = Manifest.read(quantized)
    manifest.files["rearrange.onnx"] = None
    altering.reseal(quantized, manifest)
    with pytest.raises(AssertionError, match="arithmetic on the CPU"):
        only_shapes_are_on_the_cpu(quantized, monkeypatch)


def test_caught_allocating_each_step(bundle, monkeypatch):
    monkeypatch.setattr(Stream, "wait", lambda stream: stream.allocate(64))
    with pytest.raises(AssertionError, match="an allocation"):
        a_warm_step_allocates_nothing(bundle)


def test_caught_copying_the_cache(bundle, monkeypatch):
    def apart(session, inputs, outputs):
        for name, view in outputs.items():
            if name.startswith("next_"):
                outputs[name] = View(
                    stream_of(view.block.device).allocate(2**20), view.dtype, view.shape
                )
        return Binding(session, inputs, outputs)

    monkeypatch.setattr(graphs, "Binding", apart)
    with pytest.raises(AssertionError, match="another copy"):
        a_warm_step_copies_only_its_two_packets(bundle)


def test_caught_downloading_the_logits(bundles, monkeypatch):
    def with_logits(session, inputs, outputs):
        binding = Binding(session, inputs, outputs)
        if "top_ids" in outputs:
            binding.raw.bind_output("logits", "cpu")
        return binding

    narrow, wide = bundles("ids"), bundles("en-zh")
    monkeypatch.setattr(graphs, "Binding", with_logits)
    with pytest.raises(AssertionError, match="another copy"):
        a_warm_step_copies_only_its_two_packets(wide)
    with pytest.raises(AssertionError, match="traffic grows"):
        bytes_moved_ignore_the_model(narrow, wide)


@pytest.mark.parametrize("fault", ["bound on the host", "never uploaded"])
def test_caught_stale_tokens(bundle, monkeypatch, fault):
    if fault == "never uploaded":
        monkeypatch.setattr(Stream, "upload", lambda *_: None)
    else:
        monkeypatch.setattr(capture.DeviceStep, "_place_packets", graphs.Step._place_packets)
        monkeypatch.setattr(capture.DeviceStep, "run", lambda step: None)
    with pytest.raises(AssertionError, match="stale tokens"):
        new_tokens_reach_the_device(bundle)


def test_caught_never_capturing(bundle, monkeypatch):
    monkeypatch.setattr(loading, "Recorder", lambda _: capture.Recorder(False))
    with pytest.raises(AssertionError, match="more launches"):
        a_captured_step_is_one_launch(bundle)


@pytest.mark.parametrize(("tf32", "expected"), [(False, "0"), (True, "1")])
def test_tf32_is_off_unless_asked_for(bundle, tf32, expected):
    decoder = backend_of(Translator(bundle, "cuda", tf32=tf32)).graphs.decoder
    assert decoder.get_provider_options()[sessions.CUDA_PROVIDER]["use_tf32"] == expected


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


def test_merging_batches_stays_on_the_device(bundle):
    translator = Translator(bundle, "cuda")
    first, second = (backend_of(translator).start(s, BEAMS, 32) for s in (SOURCES, [[5] * 100]))
    translator.workers.call(lambda: (first.encode(), second.encode()))
    trace = traced(lambda: translator.workers.call(lambda: first.merge(second)))
    assert not [call for call in trace if call.startswith("BAD")]
    assert {way for way, _ in copies(trace)} == {"H2D"}
    # Indices, and the ids and mask of 4 rows of 128; one token's memory alone takes 3,072 bytes.
    assert max(size for _, size in copies(trace)) <= 4 * 128 * (8 + 1)


def in_a_new_process(function, *arguments):
    """Arenas outlive their sessions, and what they hold would hide a test's allocations."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def translate_on_a_full_gpu(bundle, largest_allocation, sources):
    translator = Translator(bundle, "cuda")
    translator.translate(SOURCES, max_new_tokens=2)
    double().double_limit(ctypes.c_size_t(largest_allocation))
    return len(translator.translate(sources, max_new_tokens=2))


def test_a_full_gpu_halves_the_batch_then_fails_clearly(bundle):
    sources = tiny.sources(200, 90)  # the memory of 256 rows takes 24 MiB
    assert in_a_new_process(translate_on_a_full_gpu, bundle, 4 * 2**20, sources) == 200
    with pytest.raises(SeqportError, match="cuda:0 has not enough memory for one sentence"):
        in_a_new_process(translate_on_a_full_gpu, bundle, 2**10, [[5] * 900])


def peak_megabytes(bundle, limit):
    translator = Translator(bundle, "cuda", gpu_memory_mb=limit)
    for count, longest, beams in (500, 20, 1), (40, 300, 1), (200, 60, 3), (500, 20, 4):
        sources = tiny.sources(count, 90, longest)
        assert len(translator.translate(sources, beams=beams, max_new_tokens=40)) == count
    return double().double_peak() / 2**20


@pytest.mark.parametrize("limit", [48, 200])
def test_the_memory_limit_holds(bundle, limit):
    limited, free = (in_a_new_process(peak_megabytes, bundle, n) for n in (limit, None))
    assert limited <= limit < free
    with pytest.raises(SeqportError, match="limit above"):
        Translator(bundle, "cuda", gpu_memory_mb=8)


def bytes_held(bundle):
    """When open, after a large batch, after running out of memory, and when closed."""
    translator = Translator(bundle, "cuda")
    held = [double().double_held()]
    translator.translate(tiny.sources(256, 90), beams=4, max_new_tokens=40)
    held.append(double().double_held())
    double().double_limit(ctypes.c_size_t(2**16))
    with pytest.raises(SeqportError, match="not enough memory"):
        translator.translate([[5] * 900])
    held.append(double().double_held())
    double().double_limit(ctypes.c_size_t(2**40))
    translator.translate(SOURCES, max_new_tokens=2)
    translator.close()
    return *held, double().double_held()


def test_running_out_of_memory_and_closing_really_free(bundle):
    opened, busy, released, closed = in_a_new_process(bytes_held, bundle)
    assert busy > opened + 200 * 2**20
    assert released < opened + 2**20
    assert closed == 0


def test_two_gpus_share_one_engines_work(bundle, monkeypatch):
    callers, run = {}, Binding.run

    def spy(binding, options):
        if tokens := binding.views.get("tokens"):
            callers.setdefault(tokens.block.device.index, set()).add(threading.get_ident())
        run(binding, options)

    monkeypatch.setattr(Binding, "run", spy)
    with Translator(bundle, "cuda:0,1", batch_size=8) as translator:
        sources, results = tiny.sources(200, 90, 70), []
        trace = traced(lambda: results.extend(translator.translate(sources, max_new_tokens=70)))
    assert (translator.device, len(results)) == ("cuda:0,1", 200)
    assert len(callers[0]) == len(callers[1]) == 1
    assert callers[0] != callers[1]
    assert not [call for call in trace if "BAD" in call]  # such as a call during another's capture


def test_a_server_is_warm_before_it_is_ready(bundle):
    service = Service([bundle], ServerSettings(search={"max_new_tokens": 20}), device="cuda")
    served = service.catalog.named(None)
    for count in 1, 3, 20:
        sources = tiny.sources(count, 90, 50)
        trace = traced(partial(served.translator.translate, sources, served.options))
        assert "cudaGraphLaunch" in trace
        assert not [call for call in trace if "Capture" in call]
    service.close()


@pytest.mark.parametrize(
    ("old", "cause", "cure"),
    [
        ({"DOUBLE_DRIVER": "12040"}, "driver is for CUDA 12", "update the driver"),
        ({"DOUBLE_CARD": "70"}, "compute capability 7.0", "use a Turing card"),
    ],
)
def test_an_old_driver_or_card(cli, bundle, monkeypatch, old, cause, cure):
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
        (tmp_path / library.name).write_bytes(
            b"" if library.name == missing else library.read_bytes()
        )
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
