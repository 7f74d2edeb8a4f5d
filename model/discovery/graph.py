"""A recorded forward pass as a dataflow graph, any part of which can be run again."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from seqport.errors import SeqportError

Side = Literal["source", "target"]

_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution"}


class NotUnderstood(SeqportError):
    def __init__(self, where: object, reason: str) -> None:
        super().__init__(f"cannot express {where}: {reason}")


@dataclass(eq=False, repr=False)
class Node:
    """One tensor, and the call that made it.

    An activation has the `side` of the latest tokens that it was computed from. Anything else,
    such as a weight, a mask or a table of positions, is a constant here.
    """

    index: int
    name: str  # the operation's
    module: str
    shape: torch.Size
    side: Side | None
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()  # with nodes in place of tensors

    @cached_property
    def parents(self) -> list["Node"]:
        return [each for each in tree_leaves(self.arguments) if isinstance(each, Node)]

    @property
    def is_product(self) -> bool:
        return self.side is not None and self.name in _PRODUCTS

    def __str__(self) -> str:
        return f"`{self.name}` in {self.module}"


def ancestors(nodes: Iterable[Node], stop: Collection[Node] = ()) -> list[Node]:
    """List the nodes and all that they need, in running order, short of `stop`."""
    found, pending = set[Node](), list(nodes)
    while pending:
        if (node := pending.pop()) not in found and node not in stop:
            found.add(node)
            pending += node.parents
    return sorted(found, key=lambda node: node.index)


def between(starts: Collection[Node], ends: Iterable[Node]) -> list[Node]:
    """List the nodes on the paths from `starts` to `ends`, without the former."""
    reached, inner = set(starts), []
    for node in ancestors(ends, starts):
        if not reached.isdisjoint(node.parents):
            reached.add(node)
            inner.append(node)
    return inner


def bottlenecks(start: Node, ends: Collection[Node]) -> list[Node]:
    """List the nodes that every path from `start` to `ends` goes through, with `start`."""
    nodes = [start, *between([start], ends)]
    last_use = {parent: float(node.index) for node in nodes for parent in node.parents}
    last_use |= dict.fromkeys(ends, float("inf"))
    found, reach = [], -1.0
    for node in nodes:
        if reach <= node.index:
            found.append(node)
        reach = max(reach, last_use[node])
    return found


class Subgraph:
    """The function from some nodes' values to others'."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._order = ancestors(outputs, inputs)
        self._last_user = {parent: node for node in self._order for parent in node.parents}

    @property
    def activations(self) -> list[Node]:
        return [node for node in self._order if node.side]

    @torch.no_grad()
    def __call__(self, *given: Tensor) -> list[Tensor]:
        values = dict(zip(self.inputs, given, strict=True))
        for node in self._order:
            values[node] = _compute(node, values)
            for parent in {*node.parents}.difference(self.outputs):
                if self._last_user[parent] is node:
                    del values[parent]
        return [values[node] for node in self.outputs]


def value_of(node: Node) -> Tensor:
    return Subgraph([], [node])()[0]


def _compute(node: Node, values: Mapping[Node, Tensor]) -> Tensor:
    return node.function(*tree_map_only(Node, values.__getitem__, node.arguments))
