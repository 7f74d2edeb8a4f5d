"""The body of `Linear` in version 1 of the operators, which bundles of format 3 hold."""

import numpy as np

from seqport.export.builder import RUNTIME_DOMAIN
from seqport.export.int8.functions import QUAD

_ONE, _REMAINDER_RANGE = np.float32(1), 126


def linear(
    op, x, weight, scales, bias, gain, shift, residual, mask, *, inputs, norm, epsilon, rounding
):
    if norm == "rms":
        x = op.RMSNormalization(x, gain, epsilon=epsilon)
    elif norm == "layer":
        x = op.LayerNormalization(x, gain, shift, epsilon=epsilon)
    elif gain is not None:
        x = op.Mul(x, gain)
    # A scale of zero divides to some integer, which is multiplied back to zero.
    if rounding == "positive":  # clipping at zero does a ReLU's work
        scale, zero = op.Mul(op.Relu(op.ReduceMax(x, [-1])), _ONE / 255), np.uint8(0)
        quantized = op.QuantizeLinear(x, scale, axis=-1, block_size=inputs)
    elif rounding in ("rows", "split"):
        scale, zero = op.Mul(op.ReduceMax(op.Abs(x), [-1]), _ONE / 127), np.uint8(128)
        quantized = op.QuantizeLinear(x := op.Div(x, scale), _ONE, zero)
    else:
        scale, zero = _ONE, np.uint8(128)
        quantized = op.QuantizeLinear(x, _ONE, zero)
    # ONNX Runtime folds this into a constant when it opens the graph.
    padded = op.Reshape(op.Transpose(weight, perm=[1, 3, 0, 2]), [inputs + -inputs % QUAD, -1])
    matrix = op.Slice(padded, [0, 0], op.Concat([inputs], op.Shape(scales), axis=0))
    y = op.MatMulIntegerToFloat(quantized, matrix, scale, scales, zero, domain=RUNTIME_DOMAIN)
    if rounding == "split":  # a second product, of what the first rounding left over
        remainders = op.QuantizeLinear(op.Sub(x, op.Round(x)), _ONE / _REMAINDER_RANGE, zero)
        operands = remainders, matrix, op.Mul(scale, _ONE / _REMAINDER_RANGE), scales, zero
        y = op.Add(y, op.MatMulIntegerToFloat(*operands, domain=RUNTIME_DOMAIN))
    for term in bias, residual:
        y = y if term is None else op.Add(y, term)
    return [y]
