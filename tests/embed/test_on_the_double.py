"""The C library on the real CUDA provider, over the stand-in for the CUDA libraries."""

import dataclasses
import re
from functools import partial

import pytest

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.runtime.diagnostics import platform_in_use
from tests.support import bundles as altering
from tests.support import tiny
from tests.support.double import faults, without_self_test  # noqa: F401
from tests.support.embedding import TOOL, run
from tests.support.paths import ROOT
from tests.support.shapes import SHAPES, export_shape

pytestmark = pytest.mark.embed

DOUBLE = ROOT / "build/cuda-double"


def on_the_double(*arguments, **settings):
    [library] = DOUBLE.glob("packages/onnxruntime/capi/libonnxruntime.so.1.*")
    return run(TOOL, *arguments, SEQPORT_ONNXRUNTIME=library, LD_LIBRARY_PATH=DOUBLE, **settings)


def as_lines(sources):
    return "".join(" ".join(map(str, ids)) + "\n" for ids in sources)


@pytest.mark.parametrize(
    ("precision", "kernels", "writer"),
    [("fp32", "", "TensorScatter"), ("fp16", "off", "TensorScatter"), ("fp16", "", " attend")],
)
def test_the_cache_stays_on_the_numbered_gpu(bundles, tmp_path, precision, kernels, writer):
    bundle = without_self_test(bundles("en-zh", precision), tmp_path)
    flags = "--device", "cuda:1", "--beams", 2, "--max-new-tokens", 40
    text = "Go.\nStop now.\n"
    done = on_the_double(bundle, *flags, text=text, DOUBLE_TRACE=1, SEQPORT_KERNELS=kernels)
    assert (done.returncode, done.stdout.count(b"\n")) == (0, 2), done.stderr[-500:]
    trace = done.stderr.decode()
    assert trace.count(writer) == 40 * 6  # three layers, with two writes or two attentions
    assert set(re.findall(r"cudaMalloc \d\d+ (\S+)", trace)) == {"device=1"}
    assert max(map(int, re.findall(r"(?:D2H|D2D) (\d+)", trace))) <= 512  # no cache, no logits


def test_cuda_is_an_error_without_a_gpu(bundle):
    done = run(TOOL, bundle, "--device", "cuda")
    assert (done.returncode, b"cannot use CUDA" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("old", "cure"),
    [({"DOUBLE_DRIVER": 12040}, b"update the driver"), ({"DOUBLE_CARD": 70}, b"Turing")],
)
def test_an_old_driver_or_card(bundle, old, cure):
    done = on_the_double(bundle, text="Go.\n", **old)
    assert b"device: cpu (cannot use CUDA: the " in done.stderr
    assert done.stdout == run(TOOL, bundle, "--device", "cpu", text="Go.\n").stdout
    done = on_the_double(bundle, "--device", "cuda", **old)
    assert (done.returncode, cure in done.stderr, len(done.stderr) < 200) == (2, True, True)


def test_a_full_gpu_halves_the_batch_then_fails_clearly(bundle, tmp_path):
    command = without_self_test(bundle, tmp_path), "--ids", "--max-new-tokens", 2
    line = as_lines([[5] * 900])
    done = on_the_double(*command, text=line * 8, DOUBLE_TRACE=1, DOUBLE_LIMIT=2**24)
    assert max(map(int, re.findall(rb"cudaMalloc (\d+)", done.stderr))) > 2**24
    assert (done.returncode, done.stdout.count(b"\n")) == (0, 8)
    assert on_the_double(*command, text=line, DOUBLE_LIMIT=2**21).returncode == 2


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_that_fails_the_self_test_is_not_used(bundles, precision):
    """The double computes nothing, so it really is wrong."""
    bundle = bundles("en-zh", precision)
    done = on_the_double(bundle, text="Go.\n", DOUBLE_TRACE=1)
    assert b"device: cpu (self-test case 1 fails on cuda:0" in done.stderr
    assert done.stdout == run(TOOL, bundle, "--device", "cpu", text="Go.\n").stdout
    done = on_the_double(bundle, "--device", "cuda", text="Go.\n")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"self-test case 1 fails on cuda:0" in done.stderr
    assert on_the_double(bundle, "--check").returncode == 1


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_c_describes_a_platform_as_python_does(bundles, tmp_path, precision):
    """With cases that no driver passes, a bundle opens only where it was verified."""
    copy = altering.copy(bundles("en-zh", precision), tmp_path)
    cases = (copy / "selftest.json").read_text(encoding="utf-8")
    manifest = Manifest.read(copy)
    (copy / "selftest.json").write_text(cases.replace('"score": -', '"score": 1'), encoding="utf-8")
    here = platform_in_use(Translator(bundles("en-zh", precision), "cpu"))
    for platform, status in (here, 0), (dataclasses.replace(here, hardware="sve"), 1):
        altering.reseal(copy, manifest, platforms=(platform,))
        done = run(TOOL, copy, "--device", "cpu", text="Go.\n")
        assert (done.returncode, b"self-test" in done.stderr) == (status, bool(status))


@pytest.mark.parametrize(
    "name",
    ["nllb-600m", *(pytest.param(n, marks=pytest.mark.full) for n in SHAPES if n != "nllb-600m")],
)
def test_large_models_fit_the_kernels(once, name):
    bundle = once(f"shape-{name}", partial(export_shape, name))
    for count, longest, beams in (200, 30, 4), (20, 1024, 4):
        flags = "--device", "cuda", "--ids", "--beams", beams, "--max-new-tokens", 40
        done = on_the_double(bundle, *flags, text=as_lines(tiny.sources(count, 90, longest)))
        assert (done.returncode, done.stdout.count(b"\n")) == (0, count), done.stderr[-500:]


def test_a_tensor_past_32_bits_is_never_launched(bundle, tmp_path):
    """The manifest claims so many heads that only one source of 900 tokens fits at a time."""
    copy = without_self_test(bundle, tmp_path)
    manifest = Manifest.read(copy)
    altering.reseal(copy, manifest, widths=dataclasses.replace(manifest.widths, heads=2500))
    command = copy, "--device", "cuda", "--ids", "--max-new-tokens", 1
    done = on_the_double(*command, text=as_lines([[5] * 900] * 2), DOUBLE_TRACE=1)
    assert (done.returncode, done.stdout.count(b"\n")) == (0, 2)
    assert (b" x 900 x " in done.stderr, b" x 1800 x " in done.stderr) == (True, False)
    done = on_the_double(*command, text=as_lines([[5] * 1000]))
    assert (done.returncode, b"CUDA's kernels can count" in done.stderr) == (2, True)


@pytest.mark.parametrize("damage", [('"score":', '"mark":'), ('"beams": 1', '"beams": 0')])
def test_a_case_that_cannot_run_is_blamed_on_its_file(bundle, tmp_path, damage):
    file = altering.copy(bundle, tmp_path) / "selftest.json"
    file.write_text(file.read_text(encoding="utf-8").replace(*damage), encoding="utf-8")
    altering.reseal(file.parent, Manifest.read(bundle), platforms=())
    done = run(TOOL, file.parent, "--device", "cpu", text="Go.\n")
    assert (done.returncode, b"selftest.json: " in done.stderr) == (2, True)
