"""The linear layers in integers. Each rounds its input in the cheapest way that is close enough."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from seqport.export.builder import (
    RUNTIME_DOMAIN,
    Builder,
    array_of,
    beside,
    first_input,
    replace,
    scope_of,
)
from seqport.export.int8.calibration import MARGIN, Seen, lifted
from seqport.runtime.decoding import Floats

log = logging.getLogger(__name__)

# The most that a product's relative error may be: about twice the usual.
FIXED_ERROR, ROW_ERROR = 0.05, 0.025
_MOVED = 0.6  # how much of its input's unevenness the weights take on
_ONE, _SIGNED, _UNSIGNED = np.float32(1), np.uint8(128), np.uint8(0)


class Rounded(NamedTuple):
    """Rows that stand for `(levels - zero) * step`."""

    levels: ir.Value
    zero: np.uint8
    step: ir.Value | np.float32


def products_of(*graphs: ir.Graph) -> list[ir.Node]:
    return [node for graph in graphs for node in graph if node.op_type in ("MatMul", "Gemm")]


def quantize_products(
    graphs: Sequence[ir.Graph], inputs: Mapping[ir.Value, Seen], by_rows: bool
) -> None:
    readers: dict[ir.Value, list[ir.Node]] = defaultdict(list)
    for node in products_of(*graphs):
        readers[first_input(node)].append(node)
    lookups = [n for graph in graphs for n in graph if str(n.name).endswith("emb.lut/Gather")]
    table_steps: dict[ir.Node, Floats] = {}
    spared: list[str] = []
    for x, products in readers.items():
        if (rounding := _round_input(x, products, inputs[x], by_rows)) is None:
            spared += map(scope_of, products)
            continue
        for node in products:
            replace(node.outputs[0], _product(node, *rounding))
            if node.op_type == "Gemm":  # a tied table must stay one tensor
                matrix = array_of(node.inputs[1])
                tied = (n for n in lookups if np.array_equal(array_of(n.inputs[0]), matrix))
                table_steps = dict.fromkeys(tied, rounding[1])
    for node in lookups:
        replace(node.outputs[0], _lookup(node, table_steps.get(node)))
    if spared:
        log.info("keeping in fp32, since int8 would harm them: %s", ", ".join(spared))


def _round_input(
    x: ir.Value, products: list[ir.Node], seen: Seen, by_rows: bool
) -> tuple[Rounded, Floats] | None:
    """Return `x` rounded, in units of the steps of its channels; None if that is too coarse."""
    op, rows = beside(products[0]), np.concatenate(seen.rows)
    weight = np.hstack([_weight(node) for node in products])
    if scope_of(products[0]).endswith("ffn.w2"):  # a rare feature is loud in no sample
        steps = np.ones_like(seen.input_peaks)
    else:
        steps = _balanced_steps(seen.input_peaks, weight)
        rows, weight = rows / steps, weight * steps[:, None]
        if not by_rows and _error(rows, np.rint(rows), weight) <= FIXED_ERROR:
            levels = op.QuantizeLinear(_divided(op, x, steps, products), _ONE, _SIGNED)
            return Rounded(levels, _SIGNED, _ONE), steps
    coarse = np.multiply(*_round(rows, 1, 255 if _is_made_by(x, "Relu") else 127))
    if _error(rows, coarse, weight) > ROW_ERROR:
        return None
    return _round_rows(op, x if (steps == 1).all() else _divided(op, x, steps, products)), steps


def _balanced_steps(peaks: Floats, weight: Floats) -> Floats:
    """With one step for all, a few loud channels would have the others rounded away."""
    shape = lifted(peaks) ** _MOVED / lifted(np.linalg.norm(weight, axis=1)) ** (1 - _MOVED)
    steps: Floats = shape * (lifted(peaks) / shape).max() * (MARGIN / 127)
    return steps


def _error(rows: Floats, rounded: Floats, weight: Floats) -> float:
    """The error of a row's product beside its length, in the mean of the rows."""
    exact, close = rows @ weight, rounded @ np.multiply(*_round(weight, 0))
    errors, lengths = (np.linalg.norm(each, axis=1) for each in (close - exact, exact))
    return float(np.mean(errors / (lengths + 1e-30)))


def _divided(op: Builder, x: ir.Value, steps: Floats, readers: list[ir.Node]) -> ir.Value:
    """`x / steps`, at no cost where the operator that makes `x` already ends by multiplying."""
    maker = x.producer()
    assert maker is not None
    sublayer = scope_of(maker).rpartition(".")[0]
    is_own = scope_of(readers[0]).startswith(sublayer) and set(x.consumers()) == set(readers)
    if not (is_own and _is_made_by(x, "Mul", "RMSNormalization", "LayerNormalization")):
        return op.Mul(x, 1 / steps)
    for place, factor in enumerate(maker.inputs[1:], 1):
        if factor is not None:
            maker.replace_input_with(place, beside(maker).constant(array_of(factor) / steps))
    return x


def _round_rows(op: Builder, x: ir.Value) -> Rounded:
    """A step of zero divides to some integer, which is multiplied back to zero."""
    if _is_made_by(x, "Relu"):  # clipping at zero does its work
        x = first_input(x.producer())
        step = op.Mul(op.Relu(op.ReduceMax(x, [-1])), _ONE / 255)
        assert x.shape is not None
        return Rounded(op.QuantizeLinear(x, step, axis=-1, block_size=x.shape[-1]), _UNSIGNED, step)
    step = op.Mul(op.ReduceMax(op.Abs(x), [-1]), _ONE / 127)
    return Rounded(op.QuantizeLinear(op.Div(x, step), _ONE, _SIGNED), _SIGNED, step)


def _product(node: ir.Node, x: Rounded, steps: Floats) -> ir.Value:
    op, (_, _, *bias) = beside(node), node.inputs
    matrix, scales = _round(_weight(node) * steps[:, None], 0)
    matrix, scales = matrix.astype(np.int8), scales.ravel()
    if node.op_type == "Gemm":  # the generator, whose matrix may also be the embedding table
        inputs = x.levels, _ONE, x.zero, op.constant(matrix.T, "weight"), scales
        y = op.QGemm(*inputs, np.zeros(scales.size, np.int8), transB=1, domain=RUNTIME_DOMAIN)
        y = op.Mul(y, x.step) if isinstance(x.step, ir.Value) else y
    else:
        weight = op.constant(matrix, "weight")
        y = op.MatMulIntegerToFloat(x.levels, weight, x.step, scales, x.zero, domain=RUNTIME_DOMAIN)
    return op.Add(y, *bias) if bias else y


def _lookup(node: ir.Node, steps: Floats | None) -> ir.Value:
    op, table, ids = beside(node), array_of(node.inputs[0]), node.inputs[1]
    matrix, scales = _round(table if steps is None else table * steps, 1)
    rows = op.Gather(op.constant(matrix.astype(np.int8), "weight"), ids)
    rows = op.Mul(op.Cast(rows, to=ir.DataType.FLOAT), op.Gather(scales, ids))
    return rows if steps is None else op.Mul(rows, 1 / steps)


def _weight(node: ir.Node) -> Floats:
    """[inputs, outputs]"""
    return array_of(node.inputs[1]).T if node.op_type == "Gemm" else array_of(node.inputs[1])


def _round(array: Floats, axis: int, levels: int = 127) -> tuple[Floats, Floats]:
    scales = np.maximum(np.abs(array).max(axis, keepdims=True), np.float32(1e-30)) / levels
    return np.rint(array / scales), scales


def _is_made_by(x: ir.Value, *op_types: str) -> bool:
    return (maker := x.producer()) is not None and maker.op_type in op_types
