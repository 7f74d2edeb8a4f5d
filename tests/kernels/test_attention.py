"""A query's attention is the same to the bit, whatever is hidden from it or lies beside it."""

import numpy as np
import pytest

from tests.kernels.test_operators import FLOAT, HIDDEN, attention_bias, model_of, normal, run_here

pytestmark = pytest.mark.kernels

HEADS = 2
SLOT_AXES = {"FloatAttention": 1, "Int8Attention": 2}  # of the keys and values
OPERATORS = pytest.mark.parametrize("name", SLOT_AXES)
SIZES = pytest.mark.parametrize("size", [6, 40, 64])


def draw_operands(name, batch, count, slots, size, bias_heads=1):
    rng = np.random.default_rng(size)
    width = HEADS * size
    bias = attention_bias(rng, batch, bias_heads, count, slots)
    if name == "FloatAttention":
        return {
            "queries": normal(rng, batch, count, width, scale=0.3),
            "keys": normal(rng, batch, slots, width),
            "values": normal(rng, batch, slots, width),
            "bias": bias,
        }
    return {
        "queries": normal(rng, batch, count, width, scale=15),
        "keys": rng.integers(256, size=(batch, HEADS, slots, size)).astype(np.uint8),
        "values": rng.integers(-128, 128, size=(batch, HEADS, slots, size)).astype(np.int8),
        "bias": bias,
        "score_scale": np.array(2e-4, "f"),
        "value_scales": normal(rng, width),
    }


def attend(name, operands):
    from seqport_kernels import LIBRARY

    model = model_of(name, operands, operands, (FLOAT,), heads=HEADS)
    return run_here(model, {n: x.copy() for n, x in operands.items()}, LIBRARY)[0]


@OPERATORS
@SIZES
@pytest.mark.parametrize("shown", [range(5), range(21), range(3, 300, 2)])
def test_hidden_slots_change_nothing(name, size, shown):
    padded = draw_operands(name, 2, 13, 300, size)
    padded["bias"][..., np.setdiff1d(range(300), shown)] = HIDDEN
    axes = {"keys": SLOT_AXES[name], "values": SLOT_AXES[name], "bias": 3}
    tight = padded | {n: padded[n].take(shown, axis) for n, axis in axes.items()}
    np.testing.assert_array_equal(attend(name, tight), attend(name, padded))


@OPERATORS
@SIZES
@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 8, 9, 17])
def test_other_queries_change_nothing(name, size, count):
    many = draw_operands(name, 2, 40, 43, size)
    few = many | {"queries": many["queries"][:, -count:], "bias": many["bias"][:, :, -count:]}
    np.testing.assert_array_equal(attend(name, few), attend(name, many)[:, -count:])


@OPERATORS
@pytest.mark.parametrize("bias_heads", [1, HEADS])
@pytest.mark.parametrize("count", [4, 11])
def test_other_rows_change_nothing(name, count, bias_heads):
    batch = draw_operands(name, 3, count, 19, 64, bias_heads)
    last = batch | {n: batch[n][-1:] for n in ("queries", "keys", "values", "bias")}
    np.testing.assert_array_equal(attend(name, last), attend(name, batch)[-1:])


@OPERATORS
@pytest.mark.parametrize("count", [1, 4, 13])
def test_a_query_that_sees_nothing_gives_zeros(name, count):
    operands = draw_operands(name, 1, count, 19, 64)
    operands["bias"][:, :, -1] = HIDDEN
    assert not attend(name, operands)[:, -1].any()


@pytest.mark.parametrize(("query", "value"), [(-500, 127), (500, -128)])
@pytest.mark.parametrize("slots", [1, 2, 5000])
def test_the_largest_sums_do_not_overflow(slots, query, value):
    operands = draw_operands("Int8Attention", 1, 4, slots, 64)
    for name, extreme in {"queries": query, "keys": 255, "values": value, "bias": 0}.items():
        operands[name][:] = extreme
    expected = np.float32(255 * value) * operands["value_scales"]
    assert (attend("Int8Attention", operands) == expected).all()
