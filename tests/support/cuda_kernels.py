"""Cases for the CUDA kernels, which run both under emulation and on a GPU."""

import numpy as np
import onnx_ir as ir
import onnxruntime

from seqport.export.builder import KERNEL_DOMAIN, Builder
from seqport.export.functions import define_functions
from seqport.runtime.backends.cuda import provider

HALF, FLOAT, INT64 = ir.DataType.FLOAT16, ir.DataType.FLOAT, ir.DataType.INT64
ATTENTIONS = [
    {"rows": 1, "queries": 1, "length": 1, "heads": 1, "size": 8, "writes": True},
    {"rows": 3, "queries": 4, "length": 150, "heads": 2, "size": 64, "writes": True},
    {"rows": 2, "queries": 3, "length": 33, "heads": 3, "size": 24, "writes": True},
    {"rows": 2, "queries": 2, "length": 600, "heads": 2, "size": 8, "writes": False},
    {"rows": 1, "queries": 2, "length": 21, "heads": 2, "size": 256, "writes": False},
    {"rows": 2, "queries": 1, "length": 70, "heads": 1, "size": 128, "writes": True},
    {"rows": 16, "queries": 4, "length": 140, "heads": 8, "size": 32, "writes": True},  # one warp
    {"rows": 3, "queries": 4, "length": 150, "heads": 2, "size": 64, "writes": True, "cap": 2.0},
    {"rows": 2, "queries": 1, "length": 40, "heads": 3, "size": 8, "writes": False, "cap": 50.0},
]
LINEARS = [
    {"rows": 1, "inputs": 8, "columns": 8, "terms": ()},
    {"rows": 3, "inputs": 520, "columns": 40, "terms": ("bias",)},
    {"rows": 1, "inputs": 4104, "columns": 32, "terms": ("bias", "floor")},
    {"rows": 17, "inputs": 512, "columns": 520, "terms": ()},  # from here on, by cuBLAS
    {"rows": 17, "inputs": 512, "columns": 520, "terms": ("floor",)},
    {"rows": 17, "inputs": 512, "columns": 520, "terms": ("bias",)},
]
NORMS = [
    {"width": 8, "norm": "rms", "has_bias": False, "outputs": 2},
    {"width": 512, "norm": "layer", "has_bias": True, "outputs": 1},
    {"width": 520, "norm": "layer", "has_bias": False, "outputs": 2},
    {"width": 8192, "norm": "rms", "has_bias": True, "outputs": 2},
]
RANKINGS = [
    {"rows": 1, "vocabulary": 8, "k": 1},
    {"rows": 2, "vocabulary": 96, "k": 96},
    {"rows": 3, "vocabulary": 9000, "k": 1, "has_bias": False},
    {"rows": 2, "vocabulary": 32128, "k": 16},
    {"rows": 128, "vocabulary": 4104, "k": 2},  # so many rows get smaller blocks
    {"rows": 1, "vocabulary": 9000, "k": 1500},  # more than a block has threads
    {"rows": 2, "vocabulary": 5000, "k": 3000},  # more than shared memory holds
    {"rows": 1, "vocabulary": 3000, "k": 3000},
    {"rows": 1, "vocabulary": 5000, "k": 8, "spread": 0, "has_bias": False},  # all are equal
]


def _run(name, operands, has_kernels, outputs=1, **attributes):
    from seqport_kernels import LIBRARY

    feed = {key: x for key, x in operands.items() if x is not None and key != "weight"}
    inputs = {
        key: ir.val(key, ir.DataType.from_numpy(array.dtype), [None] * array.ndim)
        for key, array in feed.items()
    }
    graph = ir.Graph(list(inputs.values()), [], nodes=[], opset_imports={"": 24}, name="test")
    types = [HALF] * (3 if "slots" in feed else outputs)
    if name == "HalfRank":
        types = [INT64, FLOAT, FLOAT, FLOAT]
    made = getattr(Builder(graph, "test"), name)(
        *(inputs.get(key, x) for key, x in operands.items()),
        domain=KERNEL_DOMAIN,
        outputs=len(types),
        **attributes,
    )
    for value, dtype in zip(made if len(types) > 1 else [made], types, strict=True):
        value.dtype = dtype
        graph.outputs.append(value)
    define_functions(model := ir.Model(graph, ir_version=10))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if has_kernels:
        provider.find_gpus("cuda", "fp16")  # which loads CUDA's libraries
        provider.load_compiler()
        options.register_custom_ops_library(str(LIBRARY))
    providers = ["CUDAExecutionProvider" if has_kernels else "CPUExecutionProvider"]
    content = ir.to_proto(model).SerializeToString()
    return onnxruntime.InferenceSession(content, options, providers, enable_fallback=0).run(
        None, feed
    )


def on_cuda(name, operands, **attributes):
    return _run(name, operands, True, **attributes)


def attention_operands(rows, queries, length, heads, size, writes):
    """With writes, the bias is T5's: one for each head. About half the slots are hidden."""
    rng, width = np.random.default_rng(length), heads * size
    bias = rng.normal(size=(rows, heads if writes else 1, queries, length))
    bias[rng.random(bias.shape) < 0.5] = -65504
    bias[..., 0] = 0
    projected = rng.normal(size=(rows, queries, 3 * width if writes else width))
    projected[..., -width:] *= 2 / size**0.5
    operands = {
        "projected": projected.astype("e"),
        "keys": rng.normal(size=(rows, length, width)).astype("e"),
        "values": rng.normal(size=(rows, length, width)).astype("e"),
        "bias": bias.astype("e"),
    }
    if writes:
        operands["slots"] = slots = rng.integers(0, length - queries + 1, rows)
        for row, slot in enumerate(slots):
            operands["bias"][row, :, :, slot : slot + queries] = 1
    return operands


def assert_attends(case):
    """The values are compared with float64, since the body rounds its scores to fp16 on a CPU."""
    heads, cap = case["heads"], case.get("cap", 0.0)
    operands = attention_operands(**{name: n for name, n in case.items() if name != "cap"})
    attended, *caches = on_cuda("HalfAttention", operands, heads=heads, cap=cap)
    by_body, *written = _run("HalfAttention", operands, False, heads=heads, cap=cap)
    for cache, expected_cache in zip(caches, written, strict=True):
        np.testing.assert_array_equal(cache, expected_cache)
    keys, values = written or (operands["keys"], operands["values"])
    queries = operands["projected"][..., -keys.shape[2] :]
    q, k, v = (x.reshape(*x.shape[:2], heads, -1).astype("d") for x in (queries, keys, values))
    scores = np.einsum("bqhd,bkhd->bhqk", q, k)
    weights = np.exp((cap * np.tanh(scores / cap) if cap else scores) + operands["bias"])
    expected = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(3, keepdims=True), v)
    np.testing.assert_allclose(attended, expected.reshape(queries.shape), rtol=6e-4, atol=1e-5)
    np.testing.assert_allclose(attended, by_body, atol=0.02)


def assert_multiplies(case):
    rng, inputs, columns = np.random.default_rng(0), case["inputs"], case["columns"]
    operands = {
        "x": rng.normal(size=(1, case["rows"], inputs)).astype("e"),
        "weight": (rng.normal(size=(inputs, columns)) / inputs**0.5).astype("e"),
    }
    for name in "bias", "floor":
        operands[name] = rng.normal(size=columns).astype("e") if name in case["terms"] else None
    got, expected = (_run("HalfLinear", operands, fused) for fused in (True, False))
    np.testing.assert_allclose(got, expected, rtol=2e-3, atol=2e-3)


def assert_norms(case):
    rng, width = np.random.default_rng(0), case["width"]
    operands = {
        "branch": 3 * rng.normal(size=(2, 3, width)),
        "skip": 5 + rng.normal(size=(2, 3, width)),
        "gain": rng.normal(size=width),
        "shift": rng.normal(size=width) if case["norm"] == "layer" else None,
        "bias": rng.normal(size=width) if case["has_bias"] else None,
    }
    operands = {name: None if x is None else x.astype("e") for name, x in operands.items()}
    settings = {"norm": case["norm"], "epsilon": 0.5, "outputs": case["outputs"]}
    got, expected = (_run("HalfNorm", operands, fused, **settings) for fused in (True, False))
    np.testing.assert_allclose(got, expected, rtol=2e-3, atol=2e-3)


def rank_operands(rows, vocabulary, k, spread=3, has_bias=True):
    """The values are multiples of 1/64, so that sums are exact in fp16, and ties are common."""
    rng = np.random.default_rng(vocabulary)

    def values(*shape):
        return (np.round(64 * spread * rng.normal(size=shape)) / 64 + 0.0).astype("e")

    return {
        "products": values(rows, vocabulary),
        "bias": values(vocabulary) if has_bias else None,
        "k": np.array([k]),
        "wanted_ids": rng.integers(0, vocabulary, (rows, 3)),
    }


def assert_ranks(case):
    operands = rank_operands(**case)
    *exact, normalizer = on_cuda("HalfRank", operands)
    *expected, expected_normalizer = _run("HalfRank", operands, False)
    for got, wanted in zip(exact, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    np.testing.assert_allclose(normalizer, expected_normalizer, atol=1e-4)
