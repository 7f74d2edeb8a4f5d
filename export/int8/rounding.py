"""Choosing, for each linear layer's input, the cheapest rounding that is close enough."""

from typing import Literal, NamedTuple

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import array_of, first_input, scope_of
from seqport.export.int8.calibration import MARGIN, LayerStatistics, lifted
from seqport.export.int8.functions import FINE_STEPS

# An input's steps: fixed at export, or one for each row, or for each block of a row. A row that a
# ReLU made is positive, and so has twice the levels. One with outliers is split in two bytes.
Rounding = Literal["fixed", "rows", "positive", "split", "blocks"]

# The most that a product's relative error may be: about twice the usual.
FIXED_ERROR, ROW_ERROR = 0.05, 0.025
STRICT_ROW_ERROR = 0.006
_MOVED = 0.6  # how much of its input's unevenness the weights take on
# Longer blocks are quicker, but with AVX-512 a batch's odd last row would add up in another order.
_BLOCK = 64


class Choice(NamedTuple):
    rounding: Rounding
    steps: Floats  # each channel is divided by its own, and its weights are multiplied by it


def choose_rounding(
    product: ir.Node, statistics: LayerStatistics, rounding: Rounding, row_error: float
) -> Choice | None:
    """Start from the cheapest that is allowed. None means that the layer must stay in fp32."""
    x, rows, weight = first_input(product), np.concatenate(statistics.rows), weight_of(product)
    is_hidden = scope_of(product).endswith("ffn.w2")  # a rare feature is loud in no sample
    # A block of attention's output is about one head, which is even enough to save a step.
    if is_hidden or (rounding == "blocks" and is_made_by(x, "Attention")):
        steps = np.ones_like(statistics.input_peaks)
    else:
        steps = _balanced_steps(statistics.input_peaks, weight)
        rows, weight = rows / steps, weight * steps[:, None]
        if rounding == "fixed" and _error(rows, np.rint(rows), weight) <= FIXED_ERROR:
            return Choice("fixed", steps)
    if rounding == "blocks":
        blocks = np.multiply(*to_levels(in_blocks(rows), 2))
        coarse = blocks.reshape(len(rows), -1)[:, : len(weight)]
    else:
        rounding = "positive" if is_made_by(x, "Relu") else "rows"
        coarse = np.multiply(*to_levels(rows, 1, 255 if rounding == "positive" else 127))
    if _error(rows, coarse, weight) <= row_error:
        return Choice(rounding, steps)
    if rounding == "blocks" or product.op_type == "Gemm":
        return None
    fine = np.multiply(*to_levels(rows, 1, 127 * FINE_STEPS))
    # What error is left is the weights', which may then use the inputs' share too.
    return Choice("split", steps) if _error(rows, fine, weight) <= 2 * row_error else None


def weight_of(node: ir.Node) -> Floats:
    """[inputs, outputs]"""
    return array_of(node.inputs[1]).T if node.op_type == "Gemm" else array_of(node.inputs[1])


def to_levels(array: Floats, axis: int, levels: int = 127) -> tuple[Floats, Floats]:
    scales = np.maximum(np.abs(array).max(axis, keepdims=True), np.float32(1e-30)) / levels
    return np.rint(array / scales), scales


def to_paired_levels(weight: Floats) -> tuple[Floats, Floats]:
    """Round each column so that the 16-bit sums of a processor without VNNI cannot overflow.

    Two neighbours add up to 128 at most. The kernels also add a pair from each of four quads, with
    7-bit inputs; those eight weights add up to 258 at most, which is seldom the tighter bound.
    """
    runs = np.pad(weight, ((0, -len(weight) % 16), (0, 0))).reshape(-1, 4, 2, 2, weight.shape[1])
    peaks = (
        np.abs(weight).max(0),
        np.abs(runs.sum(3)).max((0, 1, 2)),
        (np.abs(runs).sum((1, 3)) + np.abs(runs.sum((1, 3)))).max((0, 1)) / 4,
    )
    scales = np.max(peaks, axis=0).clip(1e-30) / np.float32(127)
    return np.rint(weight / scales), scales


def in_blocks(rows: Floats) -> Floats:
    """[rows, blocks, size], filled up with zeros."""
    return np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK))).reshape(len(rows), -1, _BLOCK)


def is_made_by(x: ir.Value, *op_types: str) -> bool:
    return (maker := x.producer()) is not None and maker.op_type in op_types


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
