"""int8's fused operators, as model-local functions. docs/kernels.md lists their signatures.

A stock ONNX Runtime runs these bodies. They are also the specification of the kernels.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from seqport.export.builder import RUNTIME_DOMAIN, Builder
from seqport.export.caps import attend, soft_cap
from seqport.export.ranking import rank

PROBABILITY_RANGE = 255  # one query's quantized attention weights add up to this
ROTATION = 64  # inputs in a block of the Hadamard transform
HADAMARD = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 6)
PANEL_COLUMNS, QUAD, _COLUMN_BLOCK = 16, 4, 64
KEY_ZERO, VALUE_ZERO = np.uint8(128), np.int8(0)
_ONE = np.float32(1)
_SEVEN_BIT_RMS = 21  # a third of 63, so that few Gaussian values need the eighth bit

Value = ir.Value
Absent = Value | None


def in_panels(matrix: NDArray[np.int8]) -> NDArray[np.int8]:
    """[inputs, columns] -> [columns / 16, inputs / 4, 16, 4], filled up with zeros."""
    padded = np.pad(matrix, ((0, -matrix.shape[0] % QUAD), (0, -matrix.shape[1] % _COLUMN_BLOCK)))
    tiles = padded.reshape(len(padded) // QUAD, QUAD, -1, PANEL_COLUMNS)
    return np.ascontiguousarray(tiles.transpose(2, 0, 3, 1))


def linear(
    op: Builder,
    x: Value,
    weight: Value,
    scales: Value,
    bias: Absent = None,
    gain: Absent = None,
    shift: Absent = None,
    residual: Absent = None,
    mask: Absent = None,  # a row where it is false may come out as anything finite
    *,
    inputs: int,
    norm: str,
    epsilon: float,
    activation: str,
    gated: int,
    rotation: int,
    rounding: str,
) -> list[Value]:
    if gated:
        x, gate = op.Split(x, axis=-1, num_outputs=2, outputs=2)
    x = ACTIVATIONS[activation](op, x)
    if gated:
        x = op.Mul(x, gate)
    if norm == "rms":
        x = op.RMSNormalization(x, gain, epsilon=epsilon)
    elif norm == "layer":
        x = op.LayerNormalization(x, gain, shift, epsilon=epsilon)
    elif gain is not None:
        x = op.Mul(x, gain)
    if rotation:
        if spare := -inputs % rotation:
            x, inputs = op.Pad(x, [0, spare], None, [-1]), inputs + spare
        x = op.Reshape(op.MatMul(op.Reshape(x, [-1, rotation]), HADAMARD), op.Shape(x))
    # A peak of zero divides to some integer, which is multiplied back to zero.
    if rounding == "positive":  # clipping at zero does a ReLU's work
        peaks, unit, zero = op.Relu(op.ReduceMax(x, [-1])), _ONE / 255, np.uint8(0)
    else:
        peaks, unit, zero = op.ReduceMax(op.Abs(x), [-1]), _ONE / 127, np.uint8(128)
    if rounding == "seven_bit":
        factor = np.float32(127 / _SEVEN_BIT_RMS / inputs**0.5)
        peaks = op.Max(peaks, op.Mul(op.ReduceL2(x, [-1]), factor))
    quantized = op.QuantizeLinear(op.Div(x, peaks), unit, zero)
    # ONNX Runtime folds these into constants when it opens the graph.
    padded = op.Reshape(op.Transpose(weight, perm=[1, 3, 0, 2]), [inputs + -inputs % QUAD, -1])
    matrix = op.Slice(padded, [0, 0], op.Concat([inputs], op.Shape(scales), axis=0))
    operands = quantized, matrix, peaks, op.Mul(scales, unit), zero
    y = op.MatMulIntegerToFloat(*operands, domain=RUNTIME_DOMAIN)
    for term in bias, residual:
        y = y if term is None else op.Add(y, term)
    return [y]


ACTIVATIONS: dict[str, Callable[[Builder, Value], Value]] = {
    "none": lambda op, x: x,
    "relu": lambda op, x: op.Relu(x),
    "gelu": lambda op, x: op.Gelu(x),
    "gelu_tanh": lambda op, x: op.Gelu(x, approximate="tanh"),
    "silu": lambda op, x: op.Mul(x, op.Sigmoid(x)),
}


def ranked_linear(
    op: Builder, *operands: Any, vocabulary: int, cap: float = 0, **attributes: Any
) -> list[Value]:
    x, weight, *projection, k, wanted_ids = operands[:8]
    if operands[8:]:  # only the kernel reads a screen; its row-major weight is panels of one column
        weight = op.Reshape(weight, [vocabulary, -1, 1, QUAD])
    [logits] = linear(op, x, weight, *projection, **attributes)
    return rank(op, soft_cap(op, logits, cap), k, wanted_ids, blocks_of=vocabulary)


def float_attention(op: Builder, *operands: Value, heads: int, cap: float = 0) -> list[Value]:
    queries, keys, values, bias = operands
    return [attend(op, queries, keys, values, bias, heads, cap)]


def int8_attention(
    op: Builder,
    queries: Value,
    keys: Value,
    values: Value,
    bias: Value,
    score_scale: Value,  # for each head, or for all
    value_scales: Value,
    new_keys: Absent = None,
    new_values: Absent = None,
    slots: Absent = None,
    *,
    heads: int,
    cap: float = 0,
) -> list[Value]:
    if new_keys is not None and new_values is not None:
        keys = op.TensorScatter(keys, by_head(op, new_keys, KEY_ZERO, heads), slots, axis=2)
        values = op.TensorScatter(values, by_head(op, new_values, VALUE_ZERO, heads), slots, axis=2)
    weights = int8_weights(op, queries, keys, bias, score_scale, heads, cap)
    # Rounding the running total keeps the sum, where a long source's small weights would vanish.
    totals = op.QuantizeLinear(op.CumSum(weights, -1), _ONE / PROBABILITY_RANGE, np.uint8(0))
    quantized = op.Sub(totals, op.Pad(totals, [0, 0, 0, 1, 0, 0, 0, -1]))
    mixed = op.Cast(op.MatMulInteger(quantized, values), to=ir.DataType.FLOAT)
    joined = op.Reshape(op.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
    return [op.Mul(joined, value_scales), *([] if slots is None else [keys, values])]


def int8_weights(
    op: Builder, queries: Any, keys: Any, bias: Any, scale: Any, heads: int, cap: float
) -> Value:
    """The keys' zero point adds the same to all of a query's scores, which only a cap notices."""
    queries = op.Reshape(op.QuantizeLinear(queries, _ONE, np.int8(0)), [0, 0, heads, -1])
    zero = [KEY_ZERO] if cap else []
    sums = op.MatMulInteger(keys, op.Transpose(queries, perm=[0, 2, 3, 1]), *zero)
    scores = op.Mul(op.Cast(sums, to=ir.DataType.FLOAT), op.Reshape(scale, [-1, 1, 1]))
    return op.Softmax(op.Add(op.Transpose(soft_cap(op, scores, cap), perm=[0, 1, 3, 2]), bias))


def int8_memory(op: Builder, keys: Value, values: Value, *, heads: int) -> list[Value]:
    return [by_head(op, keys, KEY_ZERO, heads), by_head(op, values, VALUE_ZERO, heads)]


def by_head(op: Builder, x: Value, zero: np.integer, heads: int) -> Value:
    """[batch, length, width] floats -> [batch, heads, length, size] bytes"""
    rounded = op.QuantizeLinear(x, _ONE, zero)
    return op.Transpose(op.Reshape(rounded, [0, 0, heads, -1]), perm=[0, 2, 1, 3])
