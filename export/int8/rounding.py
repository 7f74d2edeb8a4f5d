"""Rounding each linear layer's input, in the cheapest way that is close enough."""

from typing import Literal, NamedTuple

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import Builder, array_of, beside, first_input, scope_of
from seqport.export.int8.calibration import MARGIN, LayerStatistics, lifted

# An input's steps: fixed where that is close enough, or one for each row, or each block of a row.
Rounding = Literal["fixed", "rows", "blocks"]

# The most that a product's relative error may be: about twice the usual.
FIXED_ERROR, ROW_ERROR = 0.05, 0.025
SIGNED, _UNSIGNED = np.uint8(128), np.uint8(0)  # the level that stands for zero
_MOVED = 0.6  # how much of its input's unevenness the weights take on
# Longer blocks are quicker, but with AVX-512 a batch's odd last row would add up in another order.
_BLOCK = 64
_ONE = np.float32(1)


class Rounded(NamedTuple):
    """Rows that stand for `(levels - zero) * step`."""

    levels: ir.Value
    zero: np.uint8
    step: ir.Value | np.float32


def round_input(
    x: ir.Value, products: list[ir.Node], statistics: LayerStatistics, rounding: Rounding
) -> tuple[Rounded | ir.Value, Floats] | None:
    """Return `x` rounded, in units of the steps of its channels; None if that is too coarse.

    Blocks are left for the product itself to round.
    """
    op, rows = beside(products[0]), np.concatenate(statistics.rows)
    weight = np.hstack([weight_of(node) for node in products])
    is_hidden = scope_of(products[0]).endswith("ffn.w2")  # a rare feature is loud in no sample
    # A block of attention's output is about one head, which is even enough to save a step.
    if is_hidden or (rounding == "blocks" and _is_made_by(x, "Attention")):
        steps = np.ones_like(statistics.input_peaks)
    else:
        steps = _balanced_steps(statistics.input_peaks, weight)
        rows, weight = rows / steps, weight * steps[:, None]
        if rounding == "fixed" and _error(rows, np.rint(rows), weight) <= FIXED_ERROR:
            levels = op.QuantizeLinear(_divided(op, x, steps, products), _ONE, SIGNED)
            return Rounded(levels, SIGNED, _ONE), steps
    if rounding == "blocks":
        blocks = np.multiply(*to_levels(in_blocks(rows), 2))
        coarse = blocks.reshape(len(rows), -1)[:, : len(weight)]
    else:
        coarse = np.multiply(*to_levels(rows, 1, 255 if _is_made_by(x, "Relu") else 127))
    if _error(rows, coarse, weight) > ROW_ERROR:
        return None
    x = x if (steps == 1).all() else _divided(op, x, steps, products)
    return x if rounding == "blocks" else _round_rows(op, x), steps


def weight_of(node: ir.Node) -> Floats:
    """[inputs, outputs]"""
    return array_of(node.inputs[1]).T if node.op_type == "Gemm" else array_of(node.inputs[1])


def to_levels(array: Floats, axis: int, levels: int = 127) -> tuple[Floats, Floats]:
    scales = np.maximum(np.abs(array).max(axis, keepdims=True), np.float32(1e-30)) / levels
    return np.rint(array / scales), scales


def in_blocks(rows: Floats) -> Floats:
    """[rows, blocks, size], filled up with zeros."""
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK))).reshape(len(rows), -1, _BLOCK)


def _balanced_steps(peaks: Floats, weight: Floats) -> Floats:
    """With one step for all, a few loud channels would have the others rounded away."""
    shape = lifted(peaks) ** _MOVED / lifted(np.linalg.norm(weight, axis=1)) ** (1 - _MOVED)
    steps: Floats = shape * (lifted(peaks) / shape).max() * (MARGIN / 127)
    return steps


def _error(rows: Floats, rounded: Floats, weight: Floats) -> float:
    """The error of a row's product beside its length, in the mean of the rows."""
    exact, close = rows @ weight, rounded @ np.multiply(*to_levels(weight, 0))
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
    return Rounded(op.QuantizeLinear(op.Div(x, step), _ONE, SIGNED), SIGNED, step)


def _is_made_by(x: ir.Value, *op_types: str) -> bool:
    return (maker := x.producer()) is not None and maker.op_type in op_types
