"""The linear layers and the embedding tables in integers."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import (
    KERNEL_DOMAIN,
    RUNTIME_DOMAIN,
    array_of,
    beside,
    first_input,
    replace,
    scope_of,
)
from seqport.export.int8.calibration import LayerStatistics
from seqport.export.int8.functions import PANEL_COLUMNS, QUAD, in_panels
from seqport.export.int8.rounding import (
    Choice,
    Rounding,
    choose_rounding,
    in_blocks,
    is_made_by,
    to_levels,
    to_paired_levels,
    weight_of,
)
from seqport.export.merging import bias_after

log = logging.getLogger(__name__)

_NORMS = {"RMSNormalization": "rms", "LayerNormalization": "layer"}
_BLOCK_ZERO = np.float32(128)


def products_of(*graphs: ir.Graph) -> list[ir.Node]:
    return [node for graph in graphs for node in graph if node.op_type in ("MatMul", "Gemm")]


def quantize_products(
    graphs: Mapping[ir.Graph, Rounding],
    inputs: Mapping[ir.Value, LayerStatistics],
    row_error: float,
) -> None:
    """Products that read one input must have been merged."""
    choices = {
        node: choose_rounding(node, inputs[first_input(node)], rounding, row_error)
        for graph, rounding in graphs.items()
        for node in products_of(graph)
    }
    [generator] = [node for node in choices if node.op_type == "Gemm"]
    for node in [n for graph in graphs for n in graph if str(n.name).endswith("emb.lut/Gather")]:
        is_tied = np.array_equal(array_of(node.inputs[0]), array_of(generator.inputs[1]))
        replace(node.outputs[0], _lookup(node, choices[generator] if is_tied else None))
    for node, choice in choices.items():
        if choice:
            (_block_product if choice.rounding == "blocks" else _fused_product)(node, choice)
    if spared := [scope_of(node) for node, choice in choices.items() if not choice]:
        log.info("keeping in fp32, since int8 would harm them: %s", ", ".join(spared))


def _fused_product(node: ir.Node, choice: Choice) -> None:
    """One operator does the norm before the product, and the bias and residual sum after it."""
    op, graph = beside(node), node.graph
    x: Any = first_input(node)
    matrix, scales = to_paired_levels(weight_of(node) * choice.steps[:, None])
    gain, shift, norm, epsilon = _fold_steps(node, choice.steps), None, "none", 0.0
    if maker := _own_maker(node, *_NORMS):
        x, gain, shift = [*maker.inputs, None][:3]
        norm, epsilon = _NORMS[maker.op_type], maker.attributes.get_float("epsilon") or 0.0
    elif choice.rounding == "positive":
        x = first_input(x.producer())
    end = bias_after(node) or node
    bias = end.inputs[1] if end is not node else [*node.inputs, None][2]
    residual, users = None, end.outputs[0].consumers()
    if [user.name for user in users] == [scope_of(node).rpartition(".")[0] + "/Add"]:
        end, residual = users[0], users[0].inputs[0]
    assert graph is not None
    mask = graph.inputs[1] if graph.inputs[0].name == "source_ids" else None
    operands = (
        x,
        op.constant(in_panels(matrix), "weight"),
        scales,
        bias,
        gain,
        shift,
        residual,
        mask,
    )
    attributes = {"inputs": len(matrix), "norm": norm, "epsilon": epsilon}
    fused = op.Linear(*operands, **attributes, rounding=choice.rounding, domain=KERNEL_DOMAIN)
    replace(end.outputs[0], fused)


def _block_product(node: ir.Node, choice: Choice) -> None:
    """Its kernel reads the weights straight through: quicker for one row, and slower for many."""
    op, (x, _, *bias) = beside(node), node.inputs
    if (gain := _fold_steps(node, choice.steps)) is not None:
        x = op.Mul(x, gain)
    matrix, scales = to_levels(weight_of(node) * choice.steps[:, None], 0)
    blocks = (in_blocks(matrix.T) + _BLOCK_ZERO).astype(np.uint8)
    (inputs, outputs), (_, count, size) = matrix.shape, blocks.shape
    operands = x, op.constant(blocks, "weight"), scales.T.repeat(count, axis=1)
    layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": size}
    y = op.MatMulNBits(*operands, **layout, accuracy_level=4, domain=RUNTIME_DOMAIN)  # 4 is int8
    replace(node.outputs[0], op.Add(y, *bias) if bias else y)


def _fold_steps(product: ir.Node, steps: Floats) -> Any:
    """Divide the product's input where it is made, if that is free. If not, return the factors."""
    if (steps == 1).all():
        return None
    if (maker := _own_maker(product, "Int8Attention", *_NORMS)) is None:
        return 1 / steps
    for place in [5] if maker.op_type == "Int8Attention" else range(1, len(maker.inputs)):
        if (factor := maker.inputs[place]) is not None:
            maker.replace_input_with(place, beside(maker).constant(array_of(factor) / steps))
    return None


def _own_maker(product: ir.Node, *op_types: str) -> ir.Node | None:
    """The node that makes the input, if it is in the same sublayer and serves nothing else."""
    x = first_input(product)
    if not is_made_by(x, *op_types) or len(x.uses()) != 1 or (maker := x.producer()) is None:
        return None
    return maker if scope_of(product).startswith(scope_of(maker).rpartition(".")[0]) else None


def _lookup(node: ir.Node, tied: Choice | None) -> ir.Value:
    """A tied table is read from the generator's bytes, so that they are stored once."""
    op, table, ids = beside(node), array_of(node.inputs[0]), node.inputs[1]
    if tied and tied.rounding != "blocks":
        matrix, scales = to_paired_levels(table.T * tied.steps[:, None])
        panels, width = in_panels(matrix), len(matrix)
        panel, column = np.divmod(np.arange(len(table), dtype=np.int32), PANEL_COLUMNS)
        starts = panel * panels.shape[1] * PANEL_COLUMNS + column
        quads = np.arange(panels.shape[1], dtype=np.int32) * PANEL_COLUMNS
        places = op.Add(op.Gather(starts[:, None], ids), quads)
        levels = op.Reshape(
            op.Gather(op.constant(panels.reshape(-1, QUAD), "weight"), places), [0, 0, -1]
        )
        levels = op.Slice(levels, [0], [width], [2]) if width % QUAD else levels
        rows = op.Cast(levels, to=ir.DataType.FLOAT)
    else:
        matrix, scales = to_levels(table * tied.steps if tied else table, 1)
        stored = (matrix + _BLOCK_ZERO).astype(np.uint8) if tied else matrix.astype(np.int8)
        rows = op.Cast(op.Gather(op.constant(stored, "weight"), ids), to=ir.DataType.FLOAT)
        rows = op.Sub(rows, _BLOCK_ZERO) if tied else rows
    rows = op.Mul(rows, op.Gather(scales.reshape(-1, 1), ids))
    return op.Mul(rows, 1 / tied.steps) if tied else rows
