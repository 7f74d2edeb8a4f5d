"""Rewrite: store each weight in the layout that its operator reads."""

import numpy as np
import onnx_ir as ir


def fold_weight_layouts(graph: ir.Graph) -> None:
    """Transpose linear layers' matrices, and squeeze position tables, once and for all.

    General constant folding skips large tensors, and forgets the names of small ones.
    """
    for node in list(graph):
        weight = node.inputs[0] if node.op_type in ("Transpose", "Squeeze") else None
        if weight is None or weight.const_value is None or len(weight.uses()) != 1:
            continue
        array = weight.const_value.numpy()
        if node.op_type == "Transpose":
            array = np.transpose(array, node.attributes.get_ints("perm"))
        else:
            array = array.squeeze(0)
        weight.const_value, weight.shape = ir.Tensor(array, name=weight.name), ir.Shape(array.shape)
        node.outputs[0].replace_all_uses_with(weight)
        graph.remove(node, safe=True)
