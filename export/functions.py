"""Giving the fused operators their bodies, as model-local functions. See docs/kernels.md."""

from collections.abc import Callable, Sequence

import onnx_ir as ir
from onnx_ir.passes import common

from seqport.export.builder import KERNEL_DOMAIN, InnerBuilder
from seqport.export.fp16 import functions as fp16
from seqport.export.int8 import functions as int8
from seqport.export.operators import OPSET

_BODIES: dict[str, Callable[..., Sequence[ir.Value]]] = {
    "Linear": int8.linear,
    "Rank": int8.ranked_linear,
    "FloatAttention": int8.float_attention,
    "Int8Attention": int8.int8_attention,
    "Int8Memory": int8.int8_memory,
    "HalfAttention": fp16.half_attention,
    "HalfLinear": fp16.half_linear,
    "HalfNorm": fp16.half_norm,
    "HalfRank": fp16.half_rank,
}


def define_functions(model: ir.Model) -> None:
    """Give each fused node a body. Nodes with other attributes or inputs get another overload."""
    overloads: dict[object, str] = {}
    for node in (node for node in model.graph.all_nodes() if node.domain == KERNEL_DOMAIN):
        attributes = {name: each.value for name, each in node.attributes.items()}
        given = [each is not None for each in node.inputs]
        if (key := (node.op_type, *attributes.items(), *given, len(node.outputs))) not in overloads:
            overloads[key] = f"form{len(overloads)}"
            inputs = [ir.Value(name=f"input{number}") for number in range(len(given))]
            body = ir.Graph(inputs, [], nodes=[], opset_imports={"": OPSET}, name=node.op_type)
            operands = (each if used else None for each, used in zip(inputs, given, strict=True))
            op = InnerBuilder(body, node.op_type)
            results = _BODIES[node.op_type](op, *operands, **attributes)
            body.outputs.extend(results[: len(node.outputs)])
            declared = [ir.Attr(name, each.type, None) for name, each in node.attributes.items()]
            function = ir.Function(
                KERNEL_DOMAIN, node.op_type, overloads[key], graph=body, attributes=declared
            )
            model.functions[function.identifier()] = function
            model.opset_imports.update(body.opset_imports)
        node.overload = overloads[key]
    common.NameFixPass()(model)
