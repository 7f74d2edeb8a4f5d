"""The linear layers and the embedding tables in integers."""

import logging
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import (
    RUNTIME_DOMAIN,
    Builder,
    array_of,
    beside,
    first_input,
    replace,
    scope_of,
)
from seqport.export.int8.calibration import LayerStatistics
from seqport.export.int8.rounding import (
    SIGNED,
    Rounded,
    Rounding,
    in_blocks,
    round_input,
    to_levels,
    weight_of,
)

log = logging.getLogger(__name__)


def products_of(*graphs: ir.Graph) -> list[ir.Node]:
    return [node for graph in graphs for node in graph if node.op_type in ("MatMul", "Gemm")]


def quantize_products(
    graphs: Mapping[ir.Graph, Rounding], inputs: Mapping[ir.Value, LayerStatistics]
) -> None:
    readers: dict[ir.Value, list[ir.Node]] = defaultdict(list)
    for node in products_of(*graphs):
        readers[first_input(node)].append(node)
    lookups = [n for graph in graphs for n in graph if str(n.name).endswith("emb.lut/Gather")]
    table_steps: dict[ir.Node, Floats] = {}
    spared: list[str] = []
    for x, products in readers.items():
        assert products[0].graph is not None
        if (found := round_input(x, products, inputs[x], graphs[products[0].graph])) is None:
            spared += map(scope_of, products)
            continue
        for node in products:
            replace(node.outputs[0], _product(node, *found))
            if node.op_type == "Gemm":  # a tied table must stay one tensor
                matrix = array_of(node.inputs[1])
                tied = (n for n in lookups if np.array_equal(array_of(n.inputs[0]), matrix))
                table_steps = dict.fromkeys(tied, found[1])
    for node in lookups:
        unsigned = node in table_steps and "blocks" in graphs.values()
        replace(node.outputs[0], _lookup(node, table_steps.get(node), unsigned))
    if spared:
        log.info("keeping in fp32, since int8 would harm them: %s", ", ".join(spared))


def _product(node: ir.Node, x: Rounded | ir.Value, steps: Floats) -> ir.Value:
    op, (_, _, *bias) = beside(node), node.inputs
    matrix, scales = to_levels(weight_of(node) * steps[:, None], 0)
    scales = scales.ravel()
    if isinstance(x, ir.Value):
        y = _block_product(op, x, matrix, scales)
    elif node.op_type == "Gemm":  # the generator, whose matrix may also be the embedding table
        weight = op.constant(matrix.T.astype(np.int8), "weight")
        inputs = x.levels, np.float32(1), x.zero, weight, scales
        y = op.QGemm(*inputs, np.zeros(scales.size, np.int8), transB=1, domain=RUNTIME_DOMAIN)
        y = op.Mul(y, x.step) if isinstance(x.step, ir.Value) else y
    else:
        weight = op.constant(matrix.astype(np.int8), "weight")
        y = op.MatMulIntegerToFloat(x.levels, weight, x.step, scales, x.zero, domain=RUNTIME_DOMAIN)
    return op.Add(y, *bias) if bias else y


def _block_product(op: Builder, x: ir.Value, matrix: Floats, scales: Floats) -> ir.Value:
    """Its kernel reads the weights straight through: quicker for one row, and slower for many."""
    blocks = (in_blocks(matrix.T) + SIGNED).astype(np.uint8)
    (inputs, outputs), (_, count, size) = matrix.shape, blocks.shape
    operands = x, op.constant(blocks, "weight"), scales[:, None].repeat(count, axis=1)
    layout = {"K": inputs, "N": outputs, "bits": 8, "block_size": size}
    return op.MatMulNBits(*operands, **layout, accuracy_level=4, domain=RUNTIME_DOMAIN)  # 4 is int8


def _lookup(node: ir.Node, steps: Floats | None, unsigned: bool) -> ir.Value:
    """`unsigned` gives a tied table the bytes of its block product, so it is stored once."""
    op, table, ids = beside(node), array_of(node.inputs[0]), node.inputs[1]
    matrix, scales = to_levels(table if steps is None else table * steps, 1)
    stored = (matrix + SIGNED).astype(np.uint8) if unsigned else matrix.astype(np.int8)
    rows = op.Cast(op.Gather(op.constant(stored, "weight"), ids), to=ir.DataType.FLOAT)
    rows = op.Mul(op.Sub(rows, np.float32(SIGNED)) if unsigned else rows, op.Gather(scales, ids))
    return rows if steps is None else op.Mul(rows, 1 / steps)
