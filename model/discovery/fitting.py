"""Running part of a recording on inputs of our own, and reading an affine map off it."""

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from seqport.model.discovery.graph import Node, NotUnderstood, Side, Subgraph, between

# Primes, so that a token axis can be told from any other. The batch has one sentence.
LENGTHS: dict[Side, int] = {"source": 13, "target": 11}
CLOSE = 1e-4  # a relative error that rounding explains
_LARGE = 2.0**40  # a bias vanishes beside it, and dividing by it is exact
_USUAL_OPERATIONS = {
    *("view", "unsafe_view", "t", "transpose", "permute", "expand", "repeat", "squeeze", "cat"),
    *("unsqueeze", "slice", "select", "split", "split_with_sizes", "unbind", "stack", "index"),
    *("index_select", "clone", "copy", "to_copy", "detach", "alias", "neg", "add", "sub", "mul"),
    *("div", "mm", "addmm", "bmm", "baddbmm", "view_as_complex", "view_as_real"),
}

RowFunction = Callable[[Tensor], Tensor]  # [tokens, in] -> [tokens, out]


def culprit(nodes: Sequence[Node], expected: Collection[str] = ()) -> Node:
    """Pick the operation to blame among some that did not fit."""
    unusual = (n for n in nodes if n.name not in _USUAL_OPERATIONS and n.name not in expected)
    arithmetic = (n for n in reversed(nodes) if n.name in ("add", "mul", "div") or n.is_product)
    return next(unusual, None) or next(arithmetic, nodes[-1])


def noise(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def relative_error(got: Tensor, expected: Tensor) -> float:
    error = (got - expected).norm() / (expected.norm() + 1e-30)
    return float(error.nan_to_num(nan=torch.inf))


def length_of(node: Node) -> int:
    assert node.side is not None
    return LENGTHS[node.side]


def has_rows(node: Node) -> bool:
    return length_of(node) in node.shape


def width_of(node: Node) -> int:
    return node.shape.numel() // length_of(node)


def to_rows(value: Tensor, length: int) -> Tensor:
    """Give each token a row, wherever the token axis was."""
    return value.movedim(value.shape.index(length), 0).reshape(length, -1)


def rows_like(value: Tensor, node: Node) -> Tensor:
    """`to_rows` for a value of another length, whose token axis is where `node` has it."""
    return value.movedim(node.shape.index(length_of(node)), 0).flatten(1)


def from_rows(rows: Tensor, node: Node) -> Tensor:
    axis, shape = node.shape.index(len(rows)), node.shape
    return rows.reshape(len(rows), *shape[:axis], *shape[axis + 1 :]).movedim(0, axis).contiguous()


def row_function(start: Node, end: Node, held_at_zero: Sequence[Node] = ()) -> RowFunction:
    part = Subgraph([start, *held_at_zero], [end])
    zeros = [torch.zeros(node.shape) for node in held_at_zero]
    return lambda rows: to_rows(part(from_rows(rows, start), *zeros)[0], len(rows))


def additive(at_zero: Tensor, at_u: Tensor, at_v: Tensor, at_both: Tensor) -> bool:
    """Tell from its values at 0, u, v and u + v whether a function is affine."""
    return at_zero.is_floating_point() and relative_error(at_u + at_v - at_zero, at_both) < CLOSE


def trial_rows(length: int, width: int) -> list[Tensor]:
    """0, u, v and u + v, at sizes that reach the bend of any activation."""
    sizes = torch.logspace(0, 1.5, length)[:, None]
    u, v = (noise(length, width, seed=seed) * sizes for seed in (1, 2))
    return [torch.zeros_like(u), u, v, u + v]


def is_affine(function: RowFunction, length: int, width: int) -> bool:
    return additive(*map(function, trial_rows(length, width)))


def affine_part(path: Sequence[Node]) -> list[Node]:
    """Follow a path while it is affine, and stop before a hand-written norm subtracts its mean."""
    part = [path[0]]
    for start, end in itertools.pairwise(path):
        function, sizes = row_function(start, end), (length_of(start), width_of(start))
        trial = noise(*sizes)
        is_centering = relative_error(function(trial + 1), function(trial)) < CLOSE
        is_centering &= not any(node.is_product for node in between([start], [end]))
        if is_centering or not is_affine(function, *sizes):
            break
        part.append(end)
    return part


class Linear(NamedTuple):
    weight: Tensor  # [out, in]
    bias: Tensor

    def times(self, factor: Tensor | float) -> "Linear":
        """`factor` is a number, or one for each output."""
        return Linear((self.weight.T * factor).T, self.bias * factor)

    def weights(self, name: str, biased: bool = True) -> dict[str, Tensor]:
        bias = {f"{name}.bias": self.bias} if biased else {}
        return {f"{name}.weight": self.weight.contiguous(), **bias}


def read_matrix(function: RowFunction, length: int, width: int) -> Tensor | None:
    """Return the matrix that an affine function applies to every token, to the bit."""
    if not is_affine(function, length, width):
        return None
    basis = torch.eye(width + -width % length, width) * _LARGE
    offsets = function(torch.zeros(length, width))
    matrix = torch.cat([function(rows) - offsets for rows in basis.split(length)])[:width] / _LARGE
    trial = noise(length, width)
    fits = relative_error(trial @ matrix + offsets, function(trial)) < CLOSE
    return matrix.T.contiguous() if fits else None


def read_linear(
    function: RowFunction, length: int, width: int, nodes: Sequence[Node], role: str
) -> Linear:
    """`nodes` are the function's operations, one of which is blamed if it is not linear."""
    matrix, offsets = read_matrix(function, length, width), function(torch.zeros(length, width))
    if matrix is None or relative_error(offsets[:1].expand_as(offsets), offsets) > CLOSE:
        raise NotUnderstood(culprit(nodes), f"{role} must be one linear layer for every token")
    return Linear(matrix, offsets[0].clone())


def linear_between(start: Node, end: Node, role: str) -> Linear:
    nodes = Subgraph([start], [end]).activations
    return read_linear(row_function(start, end), length_of(start), width_of(start), nodes, role)
