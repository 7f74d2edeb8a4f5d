"""Recognising an attention branch: its projections, its mask, its scale and its positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from seqport.model.discovery import fitting
from seqport.model.discovery.fitting import CLOSE, Linear, relative_error
from seqport.model.discovery.graph import (
    Node,
    NotUnderstood,
    Subgraph,
    ancestors,
    between,
    value_of,
)
from seqport.model.discovery.heads import Heads, Operand
from seqport.model.discovery.recording import LOOKUPS
from seqport.model.discovery.rotary import FoundRotation, find_rotation, is_still

_SOFTMAX_OPERATIONS = {"softmax", "safe_softmax", "masked_fill", "where", "exp", "sum", "amax"}


class RelativeScores(NamedTuple):
    table: Tensor  # [buckets, heads]
    lookup: Node


@dataclass(frozen=True)
class FoundAttention:
    """Every head has keys and values of its own here, and the scale is part of the queries."""

    is_cross: bool
    heads: int
    queries: Linear
    keys: Linear
    values: Linear
    output: Linear
    rotation: FoundRotation | None
    relative: RelativeScores | None


def read_attention(
    stream: Node, start: Node, end: Node, products: Sequence[Heads], memory: Node | None
) -> FoundAttention:
    """The branch reads `start`, which is `stream` or its norm, and is added back at `end`."""
    is_cross = products[0].keys.node.side != start.side
    context = memory if memory and is_cross else start
    causal = start.side == "target" and not is_cross
    scales, biases = zip(*(_read_softmax(each, causal) for each in products), strict=True)
    scale, where = torch.cat(scales), products[0].scores
    queries, rotation = _projection(start, products, "queries")
    keys, key_rotation = _projection(context, products, "keys")
    values, value_rotation = _projection(context, products, "values")
    if rotation != key_rotation or value_rotation:
        raise NotUnderstood(where, "rotary positions must turn queries and keys alike, and no more")
    return FoundAttention(
        is_cross=is_cross,
        heads=len(scale),
        queries=queries.times(scale.repeat_interleave(len(queries.bias) // len(scale))),
        keys=keys,
        values=values,
        output=_output(stream, end, [each.output for each in products]),
        rotation=rotation,
        relative=_relative_scores(products[0], torch.cat(biases, dim=1), is_cross),
    )


def _read_softmax(heads: Heads, causal: bool) -> tuple[Tensor, Tensor]:
    """Return each head's scale, and what it adds to its scores: [queries, heads, keys]."""
    queries, keys = (fitting.noise(*heads.queries.shape), fitting.noise(*heads.keys.shape, seed=1))
    queries, nodes = (
        queries / queries.shape[2] ** 0.5,
        between([heads.scores], [heads.weights.node]),
    )
    bias = heads.attention_weights(queries * 0, keys).log()
    visible = torch.ones(len(queries), len(keys), dtype=torch.bool)
    visible = (visible.tril() if causal else visible)[:, None].expand_as(bias)
    scores = torch.einsum("qhs,khs->qhk", queries, _for_each_head(keys, heads))
    moved = _centered(heads.attention_weights(queries, keys).log() - bias, bias.isfinite())
    centered = _centered(scores, bias.isfinite())
    scale = (moved * centered).sum((0, 2)) / centered.square().sum((0, 2))
    loudness = 4 / scale.abs().max().clamp(min=1e-6)  # enough to meet any cap on the scores
    expected = (scores * loudness * scale[:, None] + bias).softmax(2)
    masks_all = not scale.abs().max() > 1e-6 and any(n.name.endswith("softmax") for n in nodes)
    if masks_all or not torch.equal(bias.isfinite(), visible):
        rule = "its own token and all before it" if causal else "every real source token"
        advice = "; forward's source mask is true on real tokens" * masks_all
        raise NotUnderstood(heads.scores, f"this attention must see {rule}, and no other{advice}")
    if relative_error(heads.attention_weights(queries * loudness, keys), expected) > 10 * CLOSE:
        raise NotUnderstood(
            fitting.culprit([heads.scores, *nodes], _SOFTMAX_OPERATIONS),
            "attention's weights must be a softmax of scaled products",
        )
    return scale, bias


def _centered(scores: Tensor, visible: Tensor) -> Tensor:
    """Remove each query's mean, which a softmax ignores."""
    scores = scores.where(visible, 0)
    return (scores - scores.sum(2, keepdim=True) / visible.sum(2, keepdim=True)).where(visible, 0)


def _for_each_head(shared: Tensor, heads: Heads) -> Tensor:
    return shared.repeat_interleave(heads.queries.shape[1] // shared.shape[1], dim=1)


def _projection(
    start: Node, products: Sequence[Heads], role: str
) -> tuple[Linear, FoundRotation | None]:
    operands: list[Operand] = [getattr(each, role) for each in products]
    part = Subgraph([start], [each.node for each in operands])
    length, width = fitting.length_of(start), fitting.width_of(start)
    if any(node.index < start.index for node in part.activations):
        raise NotUnderstood(products[0].scores, f"its {role} bypass the norm that its queries pass")
    if len({each.shape[2] for each in operands}) > 1:
        raise NotUnderstood(products[0].scores, "its heads differ in size")

    def by_head(rows: Tensor) -> Tensor:
        values = zip(products, operands, part(fitting.from_rows(rows, start)), strict=True)
        return torch.cat([_for_each_head(o.read(value), h) for h, o, value in values], dim=1)

    alike = by_head(fitting.noise(1, width).expand(length, -1))
    rotation = None if is_still(alike) else find_rotation(alike)
    if not rotation and not is_still(alike):
        raise NotUnderstood(
            fitting.culprit(part.activations),
            f"attention's {role} may depend on their position only by a plain rotary embedding",
        )

    def projected(rows: Tensor) -> Tensor:
        return (rotation.undo(by_head(rows)) if rotation else by_head(rows)).flatten(1)

    nodes = part.activations or [products[0].scores]
    return fitting.read_linear(projected, length, width, nodes, f"attention's {role}"), rotation


def _output(stream: Node, end: Node, outputs: Sequence[Operand]) -> Linear:
    part = Subgraph([stream, *(each.node for each in outputs)], [end])
    length, widths = fitting.length_of(end), [each.shape[1] * each.shape[2] for each in outputs]

    def joined(rows: Tensor) -> Tensor:
        parts = zip(outputs, rows.split(widths, dim=1), strict=True)
        given = (each.write(columns.reshape(each.shape)) for each, columns in parts)
        return fitting.to_rows(part(torch.zeros(stream.shape), *given)[0], length)

    nodes = [n for n in between(part.inputs[1:], [end]) if n.name not in ("masked_fill", "where")]
    return fitting.read_linear(joined, length, sum(widths), nodes, "attention's output")


def _relative_scores(heads: Heads, bias: Tensor, is_cross: bool) -> RelativeScores | None:
    """Find the learned table that explains `bias`, if that favours any key."""
    visible = bias.isfinite()
    bias = _centered(bias, visible)
    if bias.abs().max() < 1e-6:
        return None
    for node in [] if is_cross else ancestors([heads.weights.node], heads.scores.parents[-2:]):
        if node.name in LOOKUPS and node.shape[-3:] == (len(bias), len(bias), bias.shape[1]):
            looked_up = _centered(value_of(node).reshape(node.shape[-3:]).transpose(1, 2), visible)
            gain = (looked_up * bias).sum() / looked_up.square().sum()
            if relative_error(looked_up * gain, bias) < 10 * CLOSE:
                return RelativeScores(value_of(node.parents[0]) * float(f"{gain:.5g}"), node)
    nodes = between([heads.scores], [heads.weights.node])
    raise NotUnderstood(
        next((node for node in nodes if node.name in ("add", "sub")), heads.scores),
        "it biases attention by position, which only self-attention may, by T5's learned buckets",
    )
