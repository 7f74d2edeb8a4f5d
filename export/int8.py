"""Rewrite: matrix products in 8 bits, with a scale for each output channel and each input row.

One scale for a whole activation tensor would let a sentence's neighbours change its translation.
"""

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from seqport.export.builder import RUNTIME_DOMAIN, Builder, beside, replace

_SIGNED = np.float32(1 / 127), np.uint8(128)  # the step and zero of a row scaled into -1..1
_UNSIGNED = np.float32(1 / 255), np.uint8(0)


def quantize(graph: ir.Graph) -> None:
    for node in list(graph):
        if node.op_type in ("MatMul", "Gemm"):
            replace(node.outputs[0], _product(node))
        elif node.op_type == "Gather" and str(node.name).endswith("emb.lut/Gather"):
            replace(node.outputs[0], _lookup(node))


def _product(node: ir.Node) -> ir.Value:
    """Products of one input each quantize it; eliminating common subexpressions merges that."""
    op, (x, weight, *bias) = beside(node), node.inputs
    assert x is not None
    rows, magnitude, (step, zero) = _quantize_rows(op, x)
    by_rows = node.op_type == "Gemm"
    matrix, scales = _quantize_weight(weight, axis=1 if by_rows else 0)
    if by_rows:  # the generator, whose matrix may also be the embedding table
        zeros = np.zeros(scales.size, np.int8)
        inputs = rows, step, zero, op.constant(matrix, "weight"), scales.ravel(), zeros
        y = op.Mul(op.QGemm(*inputs, transB=1, domain=RUNTIME_DOMAIN), magnitude)
    else:
        scales = step * scales.ravel()
        y = op.MatMulIntegerToFloat(
            rows, op.constant(matrix, "weight"), magnitude, scales, zero, domain=RUNTIME_DOMAIN
        )
    return op.Add(y, *bias) if bias else y


def _lookup(node: ir.Node) -> ir.Value:
    op, (table, ids) = beside(node), node.inputs
    matrix, scales = _quantize_weight(table, axis=1)
    rows = op.Cast(op.Gather(op.constant(matrix, "weight"), ids), to=ir.DataType.FLOAT)
    return op.Mul(rows, op.Gather(scales, ids))


def _quantize_rows(
    op: Builder, x: ir.Value
) -> tuple[ir.Value, ir.Value, tuple[np.float32, np.uint8]]:
    producer = x.producer()
    if producer is not None and producer.op_type == "Relu":  # clipping at zero does its work
        x, grid = producer.inputs[0], _UNSIGNED  # type: ignore[assignment]
        magnitude = op.Relu(op.ReduceMax(x, [-1]))
    else:
        grid, magnitude = _SIGNED, op.ReduceMax(op.Abs(x), [-1])
    # A magnitude of zero divides to some integer, which is multiplied back to zero.
    return op.QuantizeLinear(op.Div(x, magnitude), *grid), magnitude, grid


def _quantize_weight(
    weight: ir.Value | None, axis: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    assert weight is not None
    assert weight.const_value is not None
    array = weight.const_value.numpy()
    scales = np.maximum(np.abs(array).max(axis, keepdims=True), np.float32(1e-30)) / 127
    return np.rint(array / scales).astype(np.int8), scales
