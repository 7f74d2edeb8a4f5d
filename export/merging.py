"""Rewrite: linear layers that read one input become one product, for fewer and wider kernels."""

from collections import defaultdict

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from seqport.export.builder import Builder, array_of, replace, scope_of, tidy


def merge_products(model: ir.Model) -> None:
    readers: dict[ir.Value | None, list[ir.Node]] = defaultdict(list)
    for node in model.graph:
        if node.op_type == "MatMul":
            readers[node.inputs[0]].append(node)
    for x, products in readers.items():
        if len(products) > 1:
            _merge(model.graph, x, products)
    tidy(model)


def _merge(graph: ir.Graph, x: ir.Value | None, products: list[ir.Node]) -> None:
    op = Builder(graph, scope_of(products[0]).rpartition(".")[0] + ".merged")
    ends = [bias_after(product) or product for product in products]
    merged = [op.MatMul(x, op.constant(np.hstack([_operand(p) for p in products]), "weight"))]
    if all(end.op_type == "Add" for end in ends):
        merged.append(
            op.Add(merged[0], op.constant(np.hstack([_operand(e) for e in ends]), "bias"))
        )
    else:
        ends = products
    for value in merged:
        value.dtype = ir.DataType.FLOAT
    widths = [_operand(product).shape[1] for product in products]
    for end, part in zip(
        ends, op.Split(merged[-1], widths, axis=-1, outputs=len(ends)), strict=True
    ):
        replace(end.outputs[0], part)


def bias_after(product: ir.Node) -> ir.Node | None:
    adders = (user for user in product.outputs[0].consumers() if user.op_type == "Add")
    return next((user for user in adders if scope_of(user) == scope_of(product)), None)


def _operand(node: ir.Node) -> NDArray[np.float32]:
    return array_of(node.inputs[1])
