"""Each kernel against the body of its function, which a stock ONNX Runtime runs."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest
import torch

from seqport.export import functions
from seqport.export.builder import KERNEL_DOMAIN, Builder
from seqport.export.functions import define_functions
from seqport.export.int8.functions import in_panels
from seqport.export.int8.weights import round_columns
from tests.kernels import first_version

pytestmark = pytest.mark.kernels

FLOAT, INT64 = ir.DataType.FLOAT, ir.DataType.INT64
HIDDEN = np.float32(-1e30)


def model_of(name, operands, fed, types, **attributes):
    """One operator and its body. `fed` names the operands that are inputs, and not constants."""
    inputs = {
        n: ir.val(n, ir.DataType.from_numpy(operands[n].dtype), [None] * operands[n].ndim)
        for n in fed
    }
    graph = ir.Graph(list(inputs.values()), [], nodes=[], opset_imports={"": 24}, name="test")
    arguments = (inputs.get(n, value) for n, value in operands.items())
    made = getattr(Builder(graph, "test"), name)(
        *arguments, domain=KERNEL_DOMAIN, outputs=len(types), **attributes
    )
    for value, dtype in zip(made if len(types) > 1 else [made], types, strict=True):
        value.dtype = dtype
        graph.outputs.append(value)
    define_functions(model := ir.Model(graph, ir_version=10))
    return ir.to_proto(model).SerializeToString()


def run_here(model, feed, library=None):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if library:
        options.register_custom_ops_library(str(library))
    return onnxruntime.InferenceSession(model, options).run(None, feed)


@pytest.fixture
def run_kernel():
    """tests/full/test_arm.py overrides this, to run the same cases on another processor."""
    from seqport_kernels import LIBRARY

    return lambda model, feed: run_here(model, feed, LIBRARY)


@pytest.fixture
def both(run_kernel):
    """`both(name, operands, fed)` gives the kernel's outputs and the body's."""

    def outputs(name, operands, fed, types=(FLOAT,), **attributes):
        model = model_of(name, operands, fed, types, **attributes)
        feed = {n: operands[n] for n in fed}
        return run_kernel(model, feed), run_here(model, feed)

    return outputs


def normal(rng, *shape, scale=1):
    return (scale * rng.normal(size=shape)).astype("f")


def rounded(weight):
    return (each.numpy() for each in round_columns(torch.from_numpy(weight)))


def projection(rng, shape, columns, norm="none", rounding="rows", **more):
    attributes = {"inputs": shape[-1], "norm": norm, "epsilon": 0.01, "rounding": rounding}
    attributes |= {"activation": "none", "gated": 0, "rotation": 0} | more
    depth = shape[-1] + -shape[-1] % (attributes["rotation"] or 1)
    matrix, scales = rounded(normal(rng, depth, columns))
    factor = 20 if rounding == "fixed" else 1
    operands = {
        "x": normal(rng, *shape[:-1], shape[-1] * (1 + attributes["gated"])),
        "weight": in_panels(matrix),
        "scales": scales / np.float32(factor * (8 if attributes["rotation"] else 1)),
        "bias": normal(rng, columns) if columns % 2 else None,
        "gain": normal(rng, shape[-1], scale=factor),
        "shift": normal(rng, shape[-1]) if norm == "layer" else None,
    }
    return operands, attributes


def assert_alike(got, expected, tolerance):
    """A value at a tie may round either way, and changes its row. All other rows are the same."""
    errors = np.abs(got - expected).max(-1)
    assert errors.max() < tolerance
    assert (errors > 1e-3).mean() <= 0.1 or (errors > 1e-3).sum() <= 1


LINEAR_SIZES = pytest.mark.parametrize(
    ("shape", "columns"),
    [((1, 1, 3), 1), ((2, 3, 24), 40), ((2, 9, 272), 70), ((3, 7, 131), 83), ((2, 140, 1030), 130)],
)


def assert_linear_is_its_body(both, operands, attributes):
    rng, (batch, length, _) = np.random.default_rng(0), operands["x"].shape
    operands["residual"] = normal(rng, batch, length, len(operands["scales"]))
    operands["mask"] = mask = np.arange(length) <= rng.integers(length, size=(batch, 1))
    [got], [expected] = both("Linear", operands, ["x", "residual", "mask"], **attributes)
    if attributes["rounding"] == "split":  # with two bytes, ties are common and change little
        np.testing.assert_allclose(got[mask], expected[mask], atol=0.01, rtol=0)
    else:
        assert_alike(got[mask], expected[mask], 0.5)
    assert not got[~mask].any()


@LINEAR_SIZES
@pytest.mark.parametrize(
    ("rounding", "rotation"), [("rows", 64), ("seven_bit", 64), ("positive", 0)]
)
@pytest.mark.parametrize("norm", ["none", "rms", "layer"])
def test_linear(both, shape, columns, norm, rounding, rotation):
    rng = np.random.default_rng(columns)
    made = projection(rng, shape, columns, norm, rounding, rotation=rotation)
    assert_linear_is_its_body(both, *made)


@LINEAR_SIZES
@pytest.mark.parametrize("gated", [0, 1])
@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh", "silu"])
def test_linear_after_an_activation(both, shape, columns, activation, gated):
    rng, more = np.random.default_rng(columns), {"activation": activation, "gated": gated}
    made = projection(rng, shape, columns, rounding="seven_bit", rotation=64, **more)
    assert_linear_is_its_body(both, *made)


@LINEAR_SIZES
@pytest.mark.parametrize("rounding", ["fixed", "rows", "positive", "split"])
@pytest.mark.parametrize("norm", ["none", "rms", "layer"])
def test_linear_of_version_1(both, monkeypatch, shape, columns, norm, rounding):
    monkeypatch.setitem(functions._BODIES, "Linear", first_version.linear)
    rng = np.random.default_rng(columns)
    operands, attributes = projection(rng, shape, columns, norm, rounding)
    attributes = {name: attributes[name] for name in ("inputs", "norm", "epsilon", "rounding")}
    assert_linear_is_its_body(both, operands, attributes)


def test_the_largest_sums_do_not_saturate(both):
    rng = np.random.default_rng(0)
    operands, attributes = projection(rng, (5, 512), 64, rounding="positive")
    matrix, scales = rounded(np.ones((512, 64), "f"))
    operands |= {
        "x": np.ones((5, 512), "f"),
        "weight": in_panels(matrix),
        "scales": scales,
        "gain": None,
    }
    for [y] in both("Linear", operands, ["x"], **attributes):
        np.testing.assert_allclose(y, 512, rtol=0.01)


@pytest.mark.parametrize(
    ("rows", "vocabulary", "k"), [(1, 13, 13), (7, 1001, 1), (9, 1001, 8), (2, 700, 700)]
)
@pytest.mark.parametrize("cap", [0.0, 30.0])
def test_rank(both, rows, vocabulary, k, cap):
    rng = np.random.default_rng(k)
    operands, attributes = projection(rng, (rows, 26), vocabulary)
    operands |= {"k": np.array([k]), "wanted_ids": rng.integers(vocabulary, size=(rows, 5))}
    fed, types = ["x", "k", "wanted_ids"], (INT64, FLOAT, FLOAT, FLOAT)
    attributes["cap"] = cap
    got, expected = both("Rank", operands, fed, types, vocabulary=vocabulary, **attributes)
    np.testing.assert_array_equal(got[0], expected[0])
    for ours, theirs in zip(got[1:], expected[1:], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def attention_bias(rng, batch, heads, count, slots):
    shown = (rng.random((batch, 1, count, slots)) < 0.6) | (np.arange(slots) == 0)
    return np.where(shown, normal(rng, batch, heads, count, slots), HIDDEN)


SIZES = pytest.mark.parametrize(
    ("count", "slots", "heads", "size"),
    [(1, 4, 1, 2), (3, 12, 3, 6), (4, 36, 2, 64), (11, 20, 2, 40)],
)


@SIZES
@pytest.mark.parametrize("cap", [0.0, 2.0])
def test_float_attention(both, count, slots, heads, size, cap):
    rng = np.random.default_rng(size)
    operands = {
        n: normal(rng, 2, m, heads * size)
        for n, m in zip("qkv", (count, slots, slots), strict=True)
    }
    operands["bias"] = attention_bias(rng, 2, heads, count, slots)
    [got], [expected] = both("FloatAttention", operands, operands, heads=heads, cap=cap)
    np.testing.assert_allclose(got, expected, atol=1e-4)


def int8_attention(rng, count, slots, heads, size):
    return {
        "queries": normal(rng, 2, count, heads * size, scale=15).clip(-64, 64),
        "keys": rng.integers(256, size=(2, heads, slots, size)).astype(np.uint8),
        "values": rng.integers(-128, 128, size=(2, heads, slots, size)).astype(np.int8),
        "bias": attention_bias(rng, 2, 1, count, slots),
        "score_scale": np.array(2e-4, "f"),
        "value_scales": normal(rng, heads * size, scale=1e-4),
        "new_keys": normal(rng, 2, count, heads * size, scale=70),
        "new_values": normal(rng, 2, count, heads * size, scale=70),
        "slots": np.array([0, slots - count]),
    }


WITH_CACHE = FLOAT, ir.DataType.UINT8, ir.DataType.INT8


@SIZES
@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("by_head", [False, True])
@pytest.mark.parametrize("cap", [0.0, 1.0])
def test_int8_attention(both, count, slots, heads, size, writes, by_head, cap):
    operands = int8_attention(np.random.default_rng(size), count, slots, heads, size)
    if by_head:
        operands["score_scale"] = np.linspace(1e-4, 3e-4, heads, dtype="f")
    operands = dict(list(operands.items())[: 9 if writes else 6])
    fed, types = [n for n in operands if "scale" not in n], WITH_CACHE[: 1 + 2 * writes]
    got, expected = both("Int8Attention", operands, fed, types, heads=heads, cap=cap)
    assert_alike(got[0], expected[0], 0.1)
    for ours, theirs in zip(got[1:], expected[1:], strict=True):
        np.testing.assert_array_equal(ours, theirs)


@SIZES
def test_int8_memory(both, count, slots, heads, size):
    rng = np.random.default_rng(size)
    operands = {name: normal(rng, count, slots, heads * size, scale=70) for name in ("k", "v")}
    got, expected = both("Int8Memory", operands, operands, WITH_CACHE[1:], heads=heads)
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"slots": np.array([0, 10])}, "outside the cache"),
        ({"slots": np.array([-1, 0])}, "outside the cache"),
        ({"slots": np.array([0])}, "new keys"),
        ({"new_values": np.zeros((2, 3, 5), "f")}, "new keys"),
        ({"bias": np.zeros((2, 1, 3, 11), "f")}, "the bias"),
        ({"values": np.zeros((2, 3, 11, 6), np.int8)}, "alike"),
        ({"queries": np.zeros((2, 3, 21), "f")}, "do not fit"),
        ({"score_scale": np.zeros(2, "f")}, "scales"),
        ({"value_scales": np.zeros(3, "f")}, "scales"),
    ],
)
def test_attention_refuses(both, change, cause):
    operands = int8_attention(np.random.default_rng(0), 3, 12, 3, 6) | change
    with pytest.raises(Exception, match=cause):
        both("Int8Attention", operands, operands, WITH_CACHE, heads=3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"k": np.array([0])}, "k must"),
        ({"k": np.array([14])}, "k must"),
        ({"wanted_ids": np.array([[13], [0]])}, "outside the vocabulary"),
        ({"wanted_ids": np.array([[-1], [0]])}, "outside the vocabulary"),
        ({"wanted_ids": np.array([[0]])}, "a row for each"),
        ({"x": np.zeros((2, 9), "f")}, "does not fit"),
        ({"gain": np.zeros(7, "f")}, "gain"),
        ({"bias": np.zeros(7, "f")}, "bias"),
        ({"weight": np.zeros((4, 3, 16, 4), np.int8)}, "panels"),
        ({"weight": np.full((4, 2, 16, 4), 65, np.int8)}, "more than 128"),
    ],
)
def test_a_projection_refuses(both, change, cause):
    operands, attributes = projection(np.random.default_rng(0), (2, 8), 13)
    operands |= {"k": np.array([1]), "wanted_ids": np.array([[0], [1]])} | change
    types = INT64, FLOAT, FLOAT, FLOAT
    with pytest.raises(Exception, match=cause):
        both("Rank", operands, ["x", "k", "wanted_ids"], types, vocabulary=13, **attributes)


def test_a_bundle_passes_the_checker(bundles):
    for name in "encoder.onnx", "decoder.onnx", "aligner.onnx":
        onnx.checker.check_model(bundles("en-zh", "int8") / name)
