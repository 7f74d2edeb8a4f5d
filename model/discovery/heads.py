"""The two products of attention, with their operands laid out by token and head.

A module may compute all heads in one product, one head in each, or a group's heads as further
rows. Which operand is which, and how its rows are ordered, shows when one of them is disturbed.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from seqport.model.discovery import fitting
from seqport.model.discovery.graph import Node, NotUnderstood, Subgraph, ancestors, between

_BLOCKING = {"constant_pad_nd", "as_strided", "unfold"}


@dataclass(frozen=True)
class Operand:
    """A tensor that is [matrices, rows, size], or is so once transposed."""

    node: Node
    transposed: bool
    length: int
    by_token: bool = False  # a token's rows lie together, where it has several in a matrix

    @property
    def shape(self) -> tuple[int, int, int]:
        """[length, heads, size]"""
        size = self.node.shape[-2 if self.transposed else -1]
        return self.length, self.node.shape.numel() // size // self.length, size

    @property
    def rows_a_token(self) -> int:
        return self.node.shape[-1 if self.transposed else -2] // self.length

    def read(self, value: Tensor) -> Tensor:
        return value.flatten()[self._places()]

    def write(self, heads: Tensor) -> Tensor:
        flat = heads.new_zeros(heads.numel())
        flat[self._places()] = heads
        return flat.view(self.node.shape)

    def _places(self) -> Tensor:
        places = torch.arange(self.node.shape.numel()).view(-1, *self.node.shape[-2:])
        places = places.mT if self.transposed else places
        if self.by_token:
            return places.unflatten(1, (self.length, -1)).transpose(0, 1).flatten(1, 2)
        return places.reshape(-1, self.length, places.shape[2]).transpose(0, 1)


@dataclass(frozen=True)
class Heads:
    scores: Node
    queries: Operand
    keys: Operand
    weights: Operand  # after the softmax
    values: Operand
    output: Operand

    def attention_weights(self, queries: Tensor, keys: Tensor) -> Tensor:
        """[queries, heads, size] and [keys, key heads, size] -> [queries, heads, keys]"""
        part = Subgraph([self.queries.node, self.keys.node], [self.weights.node])
        return self.weights.read(part(self.queries.write(queries), self.keys.write(keys))[0])


def is_bilinear(node: Node) -> bool:
    return node.is_product and all(each.side for each in node.parents[-2:])


def find_heads(start: Node, end: Node) -> list[Heads]:
    """Pair each product of queries and keys in a branch with the product that mixes its values."""
    nodes = between([start], [end])
    products = list(filter(is_bilinear, nodes))
    later = {each: between([each], products) for each in products}
    found = []
    for scores in (p for p in products if not any(p in others for others in later.values())):
        mixes = list(filter(is_bilinear, later[scores]))
        if len(mixes) != 1 or not (heads := _arrange(start, scores, mixes[0])):
            refuse_blocks(ancestors([scores]))
            raise NotUnderstood(
                scores,
                "attention must multiply each token's queries by one key for each token, "
                "with no extra tokens, and then its weights by values",
            )
        found.append(heads)
    return found


def refuse_blocks(nodes: Iterable[Node]) -> None:
    """Name the usual cause of tokens that cannot be followed, if these nodes show it."""
    if node := next((each for each in nodes if each.name in _BLOCKING), None):
        raise NotUnderstood(
            node,
            "it arranges tokens in blocks for local attention, where each sees only a sliding "
            "window of the others",
        )


def _arrange(start: Node, scores: Node, mix: Node) -> Heads | None:
    (left, right), mixed = scores.parents[-2:], mix.parents[-2:]
    weights_right = mixed[1] is scores or bool(between([scores], mixed[1:]))
    weights, values = mixed[::-1] if weights_right else mixed
    length, key_length = fitting.length_of(start), fitting.length_of(values)
    for queries, keys in (left, right), (right, left):
        for queries_by_token in False, True:
            for weights_by_token in False, True:
                heads = Heads(
                    scores,
                    Operand(queries, queries is right, length, queries_by_token),
                    Operand(keys, keys is right, key_length),
                    Operand(weights, weights_right, length, weights_by_token),
                    Operand(values, weights_right, key_length),
                    Operand(mix, weights_right, length, weights_by_token),
                )
                if _has_the_shapes(heads) and _keeps_tokens_apart(start, heads):
                    return heads
    return None


def _has_the_shapes(heads: Heads) -> bool:
    def rows(operand: Operand) -> int:
        return operand.node.shape[-1 if operand.transposed else -2]

    return (
        heads.keys.node.side == heads.values.node.side
        and rows(heads.keys) == rows(heads.values) == heads.keys.length
        and rows(heads.queries) == rows(heads.weights)
        and rows(heads.queries) % heads.queries.length == 0
        and heads.queries.shape[1] == heads.weights.shape[1]
    )


def _keeps_tokens_apart(start: Node, heads: Heads) -> bool:
    """One token's input must move only its own queries, and those only its own weights."""

    def moves_one(before: Tensor, after: Tensor) -> bool:
        return not (before != after).flatten(1).any(1)[torch.arange(len(before)) != 1].any()

    def disturbed(tensor: Tensor) -> Tensor:
        return torch.cat([tensor[:1], -tensor[1:2], tensor[2:]])

    queries, keys = (fitting.noise(*each.shape) / 4 for each in (heads.queries, heads.keys))
    weights = (heads.attention_weights(each, keys) for each in (queries, disturbed(queries)))
    if not moves_one(*(each.nan_to_num() for each in weights)):
        return False
    if heads.queries.rows_a_token == 1:
        return True
    rows = fitting.noise(fitting.length_of(start), fitting.width_of(start))
    part = Subgraph([start], [heads.queries.node])
    inputs = (fitting.from_rows(each, start) for each in (rows, disturbed(rows)))
    return moves_one(*(heads.queries.read(part(each)[0]) for each in inputs))
