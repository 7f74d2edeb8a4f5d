"""Rewrite: a residual sum and the norm after it become one CUDA kernel."""

import onnx_ir as ir

from seqport.export.builder import RUNTIME_DOMAIN, beside, first_input, replace, scope_of

_WITH_SUM = {
    "LayerNormalization": "SkipLayerNormalization",
    "RMSNormalization": "SkipSimplifiedLayerNormalization",
}


def fuse_residual_norms(graph: ir.Graph) -> None:
    """Fuse each norm with the residual sum before it, and with that branch's last bias."""
    for norm in [node for node in graph if node.op_type in _WITH_SUM]:
        total = first_input(norm)
        adder = total.producer()
        if adder is None or adder.op_type != "Add" or ".layers." not in scope_of(adder):
            continue
        if scope_of(norm).endswith(".branch_norm"):  # that sum is only a bias
            continue
        is_layer_norm = norm.op_type == "LayerNormalization"
        if any(v.uses() for v in norm.outputs[1:]):
            continue
        (skip, branch), bias = adder.inputs, None
        if branch and (last := branch.producer()) and last.op_type == "Add":
            branch, bias = last.inputs
        weights = [*norm.inputs[1:], None][: 1 + is_layer_norm]
        normed, _, _, summed = getattr(beside(adder), _WITH_SUM[norm.op_type])(
            *(branch, skip, *weights, bias),
            epsilon=norm.attributes.get_float("epsilon"),
            domain=RUNTIME_DOMAIN,
            outputs=4,
        )
        replace(norm.outputs[0], normed)
        graph.remove(norm, safe=True)
        if total.uses():
            replace(total, summed)
