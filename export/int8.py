"""Rewrite: matrix products in 8 bits, with a scale for each output channel and each input row.

One scale for a whole activation tensor would let a sentence's neighbours change its translation.
"""

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from seqport.export.builder import (
    RUNTIME_DOMAIN,
    Builder,
    array_of,
    beside,
    first_input,
    replace,
    scope_of,
)
from seqport.export.samples import Samples

log = logging.getLogger(__name__)

SENSITIVE = 0.025  # a product's relative error; about twice the usual
_PRODUCTS = "MatMul", "Gemm"
_SIGNED = np.float32(1 / 127), np.uint8(128)  # the step and zero of a row scaled into -1..1
_UNSIGNED = np.float32(1 / 255), np.uint8(0)


def quantize(models: Mapping[str, ir.Model], samples: Samples) -> None:
    sensitive = _sensitive_products(models, samples)
    if sensitive:
        log.info(
            "keeping in fp32, since int8 would harm them: %s", ", ".join(map(scope_of, sensitive))
        )
    for node in [node for model in models.values() for node in model.graph]:
        if node.op_type in _PRODUCTS and node not in sensitive:
            replace(node.outputs[0], _product(node))
        elif node.op_type == "Gather" and str(node.name).endswith("emb.lut/Gather"):
            replace(node.outputs[0], _lookup(node))


def _sensitive_products(models: Mapping[str, ir.Model], samples: Samples) -> list[ir.Node]:
    """Where a few outlying channels set a row's scale, the others are rounded away."""
    seen: dict[ir.Node, list[NDArray[np.float32]]] = defaultdict(list)
    few = dataclasses.replace(
        samples, pairs=sorted(samples.pairs, key=lambda p: abs(len(p[0]) - 30))[:3]
    )
    for name, tensors in few.activations(models):
        for node in models[name].graph:
            if (
                node.op_type in _PRODUCTS
                and (x := tensors.get(str(first_input(node).name))) is not None
            ):
                seen[node].append(x.reshape(-1, x.shape[-1]))
    errors = {node: _rounding_error(node, np.concatenate(rows)) for node, rows in seen.items()}
    return [node for node, error in errors.items() if error > SENSITIVE]


def _rounding_error(node: ir.Node, x: NDArray[np.float32]) -> float:
    """The error of a row's product beside its length, in the mean of the rows."""
    weight = array_of(node.inputs[1]).T if node.op_type == "Gemm" else array_of(node.inputs[1])
    levels = 255 if _follows_relu(first_input(node)) else 127
    rounded = np.multiply(*_round(x, 1, levels)) @ np.multiply(*_round(weight, 0))
    exact = x @ weight
    return float(
        np.mean(np.linalg.norm(rounded - exact, axis=1) / (np.linalg.norm(exact, axis=1) + 1e-30))
    )


def _product(node: ir.Node) -> ir.Value:
    """Products of one input each quantize it; eliminating common subexpressions merges that."""
    op, (_, weight, *bias) = beside(node), node.inputs
    rows, magnitude, (step, zero) = _quantize_rows(op, first_input(node))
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
    if _follows_relu(x):  # clipping at zero does its work
        x, grid = first_input(x.producer()), _UNSIGNED
        magnitude = op.Relu(op.ReduceMax(x, [-1]))
    else:
        grid, magnitude = _SIGNED, op.ReduceMax(op.Abs(x), [-1])
    # A magnitude of zero divides to some integer, which is multiplied back to zero.
    return op.QuantizeLinear(op.Div(x, magnitude), *grid), magnitude, grid


def _quantize_weight(
    weight: ir.Value | None, axis: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    steps, scales = _round(array_of(weight), axis)
    return steps.astype(np.int8), scales


def _round(
    array: NDArray[np.float32], axis: int, levels: int = 127
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    scales = np.maximum(np.abs(array).max(axis, keepdims=True), np.float32(1e-30)) / levels
    return np.rint(array / scales), scales


def _follows_relu(x: ir.Value) -> bool:
    return (producer := x.producer()) is not None and producer.op_type == "Relu"
