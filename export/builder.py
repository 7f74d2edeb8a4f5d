"""Adding operators to a graph as if calling functions."""

import itertools
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common
from torch import Tensor

RUNTIME_DOMAIN = "com.microsoft"
KERNEL_DOMAIN = "seqport"


class Builder:
    """`Builder(graph, scope).Mul(x, np.float32(2))` appends a node. Call `tidy` when done."""

    def __init__(self, graph: ir.Graph, scope: str) -> None:
        self.graph, self._scope = graph, scope

    def __getattr__(self, op_type: str) -> Any:
        def add(*inputs: Any, domain: str = "", outputs: int = 1, **attributes: Any) -> Any:
            values = [
                x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in inputs
            ]
            name = f"{self._scope}/{op_type}"
            node = ir.node(
                op_type, values, attributes, domain=domain, num_outputs=outputs, name=name
            )
            self.graph.append(node)
            self.graph.opset_imports.setdefault(domain, 1)
            return node.outputs[0] if outputs == 1 else node.outputs

        return add

    def constant(self, array: Any, name: str = "constant") -> ir.Value:
        names = (f"{self._scope}.{name}_{number}" for number in itertools.count())
        name = next(each for each in names if each not in self.graph.initializers)
        tensor = ir.Tensor(
            np.asarray(array.detach() if isinstance(array, Tensor) else array), name=name
        )
        value = ir.val(name, tensor.dtype, tensor.shape, const_value=tensor)
        self.graph.register_initializer(value)
        return value


class InnerBuilder(Builder):
    """For a function's body or a loop's, where constants are nodes."""

    def constant(self, array: Any, name: str = "constant") -> ir.Value:
        return self.Constant(value=ir.Tensor(np.asarray(array)))


def beside(node: ir.Node) -> Builder:
    """A builder whose nodes are named for the same module as `node`."""
    assert node.graph is not None
    return Builder(node.graph, scope_of(node))


def scope_of(node: ir.Node) -> str:
    return str(node.name).partition("/")[0]


def first_input(node: ir.Node | None) -> ir.Value:
    assert node is not None
    assert node.inputs[0] is not None
    return node.inputs[0]


def array_of(weight: ir.Value | None) -> NDArray[np.float32]:
    assert weight is not None
    assert weight.const_value is not None
    return weight.const_value.numpy()


def replace(old: ir.Value, new: ir.Value) -> None:
    """Let `new` take over the name, type and users of `old`."""
    new.name, old.name = old.name, f"{old.name}.replaced"
    new.type, new.shape = old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    for step in (
        common.TopologicalSortPass(),
        common.RemoveUnusedNodesPass(),
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(size_limit=4),
        common.CommonSubexpressionEliminationPass(),
        common.NameFixPass(),
    ):
        step(model)
