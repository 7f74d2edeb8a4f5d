"""int8's fused operators, as model-local functions. docs/kernels.md lists their signatures.

A stock ONNX Runtime runs these bodies. They are also the specification of the kernels.
"""

from typing import Any

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import RUNTIME_DOMAIN, Builder
from seqport.export.ranking import rank

SHARES = 255  # of one query's attention
FINE_STEPS = 126  # in one step of a split row
PANEL_COLUMNS, QUAD, _COLUMN_BLOCK = 16, 4, 64
KEY_ZERO, VALUE_ZERO = np.uint8(128), np.int8(0)
_ONE = np.float32(1)

Value = ir.Value
Absent = Value | None


def in_panels(matrix: Floats) -> Any:
    """[inputs, columns] -> [columns / 16, inputs / 4, 16, 4] bytes, filled up with zeros."""
    spare = (0, -matrix.shape[0] % QUAD), (0, -matrix.shape[1] % _COLUMN_BLOCK)
    padded = np.pad(matrix.astype(np.int8), spare)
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
    rounding: str,
) -> list[Value]:
    if norm == "rms":
        x = op.RMSNormalization(x, gain, epsilon=epsilon)
    elif norm == "layer":
        x = op.LayerNormalization(x, gain, shift, epsilon=epsilon)
    elif gain is not None:
        x = op.Mul(x, gain)
    # A step of zero divides to some integer, which is multiplied back to zero.
    if rounding == "positive":  # clipping at zero does a ReLU's work
        step, zero = op.Mul(op.Relu(op.ReduceMax(x, [-1])), _ONE / 255), np.uint8(0)
        levels = op.QuantizeLinear(x, step, axis=-1, block_size=inputs)
    elif rounding in ("rows", "split"):
        step, zero = op.Mul(op.ReduceMax(op.Abs(x), [-1]), _ONE / 127), np.uint8(128)
        levels = op.QuantizeLinear(x := op.Div(x, step), _ONE, zero)
    else:
        step, zero = _ONE, np.uint8(128)
        levels = op.QuantizeLinear(x, _ONE, zero)
    # ONNX Runtime folds this into a constant when it opens the graph.
    padded = op.Reshape(op.Transpose(weight, perm=[1, 3, 0, 2]), [inputs + -inputs % QUAD, -1])
    matrix = op.Slice(padded, [0, 0], op.Concat([inputs], op.Shape(scales), axis=0))
    y = op.MatMulIntegerToFloat(levels, matrix, step, scales, zero, domain=RUNTIME_DOMAIN)
    if rounding == "split":  # a second product, of what the first rounding left over
        fine = op.QuantizeLinear(op.Sub(x, op.Round(x)), _ONE / FINE_STEPS, zero)
        operands = fine, matrix, op.Mul(step, _ONE / FINE_STEPS), scales, zero
        y = op.Add(y, op.MatMulIntegerToFloat(*operands, domain=RUNTIME_DOMAIN))
    for term in bias, residual:
        y = y if term is None else op.Add(y, term)
    return [y]


def ranked_linear(op: Builder, *operands: Any, vocabulary: int, **attributes: Any) -> list[Value]:
    x, weight, *projection, k, wanted_ids = operands[:8]
    if operands[8:]:  # only the kernel reads a screen; its row-major weight is panels of one column
        weight = op.Reshape(weight, [vocabulary, -1, 1, QUAD])
    [logits] = linear(op, x, weight, *projection, **attributes)
    return rank(op, logits, k, wanted_ids, blocks_of=vocabulary)


def float_attention(op: Builder, *operands: Value, heads: int) -> list[Value]:
    return [op.Attention(*operands, q_num_heads=heads, kv_num_heads=heads, scale=1.0)]


def int8_attention(
    op: Builder,
    queries: Value,
    keys: Value,
    values: Value,
    bias: Value,
    score_step: Value,
    value_steps: Value,
    new_keys: Absent = None,
    new_values: Absent = None,
    slots: Absent = None,
    *,
    heads: int,
) -> list[Value]:
    if new_keys is not None and new_values is not None:
        keys = op.TensorScatter(keys, by_head(op, new_keys, KEY_ZERO, heads), slots, axis=2)
        values = op.TensorScatter(values, by_head(op, new_values, VALUE_ZERO, heads), slots, axis=2)
    weights = int8_weights(op, queries, keys, bias, score_step, heads)
    # Rounding the running total keeps the sum, where a long source's small weights would vanish.
    totals = op.QuantizeLinear(op.CumSum(weights, -1), _ONE / SHARES, np.uint8(0))
    shares = op.Sub(totals, op.Pad(totals, [0, 0, 0, 1, 0, 0, 0, -1]))
    mixed = op.Cast(op.MatMulInteger(shares, values), to=ir.DataType.FLOAT)
    joined = op.Reshape(op.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
    return [op.Mul(joined, value_steps), *([] if slots is None else [keys, values])]


def int8_weights(op: Builder, queries: Any, keys: Any, bias: Any, step: Any, heads: int) -> Value:
    """The keys' zero adds the same to all of a query's scores, which a softmax ignores."""
    queries = op.Reshape(op.QuantizeLinear(queries, _ONE, np.int8(0)), [0, 0, heads, -1])
    scores = op.MatMulIntegerToFloat(
        keys, op.Transpose(queries, perm=[0, 2, 3, 1]), _ONE, step, domain=RUNTIME_DOMAIN
    )
    return op.Softmax(op.Add(op.Transpose(scores, perm=[0, 1, 3, 2]), bias))


def by_head(op: Builder, x: Value, zero: np.integer, heads: int) -> Value:
    """[batch, length, width] floats -> [batch, heads, length, size] bytes"""
    rounded = op.QuantizeLinear(x, _ONE, zero)
    return op.Transpose(op.Reshape(rounded, [0, 0, heads, -1]), perm=[0, 2, 1, 3])
