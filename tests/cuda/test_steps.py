"""The real driver and the real CUDA provider, over libraries that record calls and compute nothing.

Each claim is a function, so that it can also be seen to fail on a driver broken on purpose.
"""

import ctypes
import re
import shutil
import weakref
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.model import make_model
from seqport.pipeline import export
from seqport.runtime.backends import graphs, loading, sessions
from seqport.runtime.backends.buffers import Binding, HostBlock, View
from seqport.runtime.backends.cuda import capture, driver, provider
from seqport.runtime.backends.cuda.state import CudaState
from seqport.runtime.backends.cuda.step import DeviceStep
from seqport.runtime.backends.cuda.stream import Stream, stream_of
from seqport.serve.service import Service
from seqport.serve.settings import ServerSettings
from tests.support import bundles as altering
from tests.support import tiny
from tests.support.double import SOURCES, double, traced, without_self_test
from tests.support.engines import backend_of
from tests.support.serving import eventually

pytestmark = pytest.mark.double

BEAMS = 2
SHAPE_ARITHMETIC = {"Shape", "Squeeze", "Unsqueeze", "Reshape", "Concat", "Mul", "Div", "Slice"}
each_bundle = pytest.mark.parametrize(
    ("model", "precision"), [(m, p) for m in ("en-zh", "t5") for p in ("fp32", "fp16")]
)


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
    ("model", "beams", "stock", "fused"),
    [("base", 1, 120, 82), ("base", 4, 119, 82), ("t5", 1, 122, 85), ("t5", 4, 121, 84)],
)
def test_the_launches_of_an_uncaptured_step(once, model, beams, stock, fused):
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
        return without_self_test(folder / "bundle", folder / "untested")

    for kernels, most in (False, stock), (True, fused):
        settings = {"beams": beams, "cuda_graphs": False, "kernels": kernels}
        trace = warm_step(once(f"launches-{model}", make), **settings)
        launches = sum(bool(re.search("kernel|emm|Matmul|D2D|Memset", call)) for call in trace)
        assert 0.8 * most < launches <= most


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
        monkeypatch.setattr(DeviceStep, "_place_packets", graphs.Step._place_packets)
        monkeypatch.setattr(CudaState, "_run", lambda *_, **__: None)
    with pytest.raises(AssertionError, match="stale tokens"):
        new_tokens_reach_the_device(bundle)


def test_caught_never_capturing(bundle, monkeypatch):
    monkeypatch.setattr(capture.Recorder, "is_due", lambda _: False)
    with pytest.raises(AssertionError, match="more launches"):
        a_captured_step_is_one_launch(bundle)


@pytest.mark.parametrize(("tf32", "expected"), [(False, "0"), (True, "1")])
def test_tf32_is_off_unless_asked_for(bundle, tf32, expected):
    decoder = backend_of(Translator(bundle, "cuda", tf32=tf32)).graphs.decoder
    assert decoder.get_provider_options()[sessions.CUDA_PROVIDER]["use_tf32"] == expected


def test_merging_batches_stays_on_the_device(bundle):
    translator = Translator(bundle, "cuda")
    first, second = (backend_of(translator).start(s, BEAMS, 32) for s in (SOURCES, [[5] * 100]))
    translator.workers.call(lambda: (first.encode(), second.encode()))
    trace = traced(lambda: translator.workers.call(lambda: first.merge(second)))
    assert {way for way, _ in copies(trace)} == {"H2D"}
    # Indices, and the ids and mask of 4 rows of 128; one token's memory alone takes 3,072 bytes.
    assert max(size for _, size in copies(trace)) <= 4 * 128 * (8 + 1)


@each_bundle
def test_a_warm_sentence_launches_only_graphs(bundles, model, precision):
    translate = partial(Translator(bundles(model, precision), "cuda").translate, SOURCES[:1])
    translate(max_new_tokens=9)
    calls = [call.split()[0] for call in traced(partial(translate, max_new_tokens=9))]
    assert calls.count("cudaGraphLaunch") == 1 + 9  # the encoder, and each step once
    assert "kernel" not in calls


def test_a_spoiled_capture_is_tried_again(bundle):
    """As when the host program waits for the whole device, on another thread."""
    double().double_spoil(2)  # the encoder's, and the first step's
    translate = partial(Translator(bundle, "cuda").translate, SOURCES[:1], max_new_tokens=1)
    translate()
    assert "cudaGraphLaunch" not in traced(translate)
    for _ in range(capture.FIRST_PAUSE):
        translate()
    assert traced(translate).count("cudaGraphLaunch") == 2


def test_host_arrays_are_kept_until_the_next_wait(bundle):
    def uploads():
        stream, host = stream_of(sessions.Device("cuda")), HostBlock(np.zeros(8))
        block, array = stream.allocate(64), weakref.ref(host.array)
        stream.upload(block.address, host)
        del host
        is_kept = array() is not None
        stream.wait()
        return is_kept, array()

    assert Translator(bundle, "cuda").workers.call(uploads) == (True, None)


@pytest.mark.parametrize("call", ["cudaMalloc", "cudaFree", "a host copy"])
def test_caught_during_a_capture(bundle, faults, call):
    def capture_it():
        stream = stream_of(sessions.Device("cuda"))
        block, kept = stream.allocate(64), []
        address = int(driver.checked(driver.bindings().cuMemAlloc(64)))
        actions = {
            "cudaMalloc": lambda: kept.append(stream.allocate(64)),
            "cudaFree": lambda: driver.bindings().cuMemFree(address),
            "a host copy": lambda: stream.upload(block.address, HostBlock(np.zeros(8))),
        }
        try:
            stream.capture(actions[call])
        except driver.CudaError as error:
            return str(error)

    refusal = Translator(bundle, "cuda").workers.call(capture_it)
    assert faults() == [f"during a capture: {call}"]
    assert refusal == ("it would use the host's memory" if call == "a host copy" else None)


def test_a_block_that_is_dropped_during_a_capture_is_freed_after_it(bundle):
    def capture_it():
        stream = stream_of(sessions.Device("cuda"))
        blocks = [stream.allocate(12345)]
        stream.capture(blocks.clear)

    translator = Translator(bundle, "cuda")
    held = double().double_held()
    translator.workers.call(capture_it)
    assert eventually(lambda: double().double_held() <= held)


def test_a_server_is_warm_before_it_is_ready(bundle):
    service = Service([bundle], ServerSettings(search={"max_new_tokens": 20}), device="cuda")
    served = service.catalog.named(None)
    for count in 1, 3, 20:
        sources = tiny.sources(count, 90, 50)
        trace = traced(partial(served.translator.translate, sources, served.options))
        assert "cudaGraphLaunch" in trace
        assert not [call for call in trace if "Capture" in call]
    service.close()
