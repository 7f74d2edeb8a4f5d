"""Following the residual stream of each stack, from its embedding to its end."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from seqport.model.discovery import fitting
from seqport.model.discovery.attention import FoundAttention, read_attention
from seqport.model.discovery.feed_forward import FoundFeedForward, read_feed_forward
from seqport.model.discovery.fitting import CLOSE, relative_error
from seqport.model.discovery.graph import (
    Node,
    NotUnderstood,
    Side,
    ancestors,
    between,
    bottlenecks,
    value_of,
)
from seqport.model.discovery.heads import find_heads, refuse_blocks
from seqport.model.discovery.norms import FoundNorm, leading_norms
from seqport.model.discovery.recording import Recording


@dataclass(frozen=True)
class FoundSublayer:
    branch: FoundAttention | FoundFeedForward
    module: str
    norms_before: list[FoundNorm]  # inside the branch
    norms_after: list[FoundNorm]  # on the stream
    residual_scale: float
    end: Node  # the residual sum

    @property
    def role(self) -> str:
        if isinstance(self.branch, FoundFeedForward):
            return "a feed-forward layer"
        return "cross-attention" if self.branch.is_cross else "self-attention"


@dataclass(frozen=True)
class FoundStack:
    lookup: Node
    table: Tensor
    embedding_matrix: Tensor  # what multiplies a row of the table; usually a scaled identity
    embedded: Node  # with its position added
    embedding_norms: list[FoundNorm]
    sublayers: list[FoundSublayer]
    tail: list[Node]  # the bottlenecks from the end of its last norm on


def read_stacks(recording: Recording) -> tuple[FoundStack, FoundStack]:
    nodes = ancestors([recording.output])
    handed_over = [p for n in nodes if n.side == "target" for p in n.parents if p.side == "source"]
    encoder = _read_stack(_lookup(recording, "source", nodes), handed_over, None)
    lookup = _lookup(recording, "target", nodes)
    return encoder, _read_stack(lookup, [recording.output], encoder.tail[0])


def _lookup(recording: Recording, side: Side, used: Sequence[Node]) -> Node:
    lookups = [node for node in recording.lookups[side] if node in used]
    if not lookups:
        refuse_blocks(recording.places)
    if len(lookups) != 1:
        where = lookups[-1] if lookups else "this forward function"
        found = f"its result depends on {len(lookups)} embeddings of the {side} ids"
        raise NotUnderstood(where, f"{found} as they were given, where it must on one")
    return lookups[0]


def _read_stack(lookup: Node, ends: Sequence[Node], memory: Node | None) -> FoundStack:
    path = list(filter(fitting.has_rows, bottlenecks(lookup, ends)))
    gaps = [[lookup]]  # the bottlenecks before, between and after the sublayers
    for start, end in itertools.pairwise(path):
        if _is_sublayer(start, end):
            gaps.append([])
        gaps[-1].append(end)
    table = value_of(lookup.parents[0])
    if normed := _norm_before_positions(gaps[0]):  # it becomes part of the table
        table, lookup = _for_each_row(lookup, normed, table), normed
        gaps[0] = gaps[0][gaps[0].index(normed) :]
    embedded = fitting.affine_part(gaps[0])[-1]
    embedding = fitting.row_function(lookup, embedded)
    matrix = fitting.read_matrix(embedding, fitting.length_of(lookup), fitting.width_of(lookup))
    if matrix is None or len(gaps) == 1:
        blamed = between([lookup], ends if len(gaps) == 1 else [embedded]) or [lookup]
        raise NotUnderstood(
            fitting.culprit(blamed, {"native_layer_norm"}),
            "a stack must be an embedding, then layers that are each added to their input",
        )
    gaps[0] = gaps[0][gaps[0].index(embedded) :]
    norms = list(map(leading_norms, gaps))
    streams = [found[-1].end if found else gap[0] for found, gap in zip(norms, gaps, strict=True)]
    sublayers = [
        _read_sublayer(stream, gap[0], after, memory)
        for stream, gap, after in zip(streams, gaps[1:], norms[1:], strict=False)
    ]
    tail = gaps[-1][gaps[-1].index(streams[-1]) :]
    return FoundStack(lookup, table, matrix, embedded, norms[0], sublayers, tail)


def _norm_before_positions(path: Sequence[Node]) -> Node | None:
    """Find the end of an embedding's norm, if positions are added only after it."""
    norms = leading_norms(path[path.index(fitting.affine_part(path)[-1]) :])
    if not norms or norms[-1].end is path[-1]:
        return None
    end = norms[-1].end
    return end if fitting.affine_part(path[path.index(end) :])[-1] is path[-1] else None


def _for_each_row(start: Node, end: Node, table: Tensor) -> Tensor:
    function, length = fitting.row_function(start, end), fitting.length_of(start)
    padded = torch.nn.functional.pad(table, (0, 0, 0, -len(table) % length))
    return torch.cat(list(map(function, padded.split(length))))[: len(table)]


def _is_sublayer(start: Node, end: Node) -> bool:
    """Some path between the two has a product on it, and some other has none."""
    nodes = between([start], [end])
    products = {node for node in nodes if node.is_product}
    is_residual = any(start in node.parents for node in ancestors([end], {start, *products}))
    return bool(products) and is_residual


def _read_sublayer(
    stream: Node, end: Node, norms_after: list[FoundNorm], memory: Node | None
) -> FoundSublayer:
    products = [node for node in between([stream], [end]) if node.is_product]
    inputs = [p for node in products for p in node.parents if p.side == stream.side]
    norms = leading_norms(list(filter(fitting.has_rows, bottlenecks(stream, inputs))))
    start = norms[-1].end if norms else stream
    branch: FoundAttention | FoundFeedForward
    if heads := find_heads(start, end):
        branch = read_attention(stream, start, end, heads, memory)
        inner = [each.output.node for each in heads]
    else:
        branch = read_feed_forward(stream, start, end)
        inner = [branch.hidden]
    scale = _residual_scale(stream, end, inner)
    module = heads[0].scores.module if heads else products[0].module
    return FoundSublayer(branch, module, norms, norms_after, scale, end)


def _residual_scale(stream: Node, end: Node, inner: Sequence[Node]) -> float:
    residual = fitting.row_function(stream, end, held_at_zero=inner)
    trial = fitting.noise(fitting.length_of(stream), fitting.width_of(stream))
    passed = residual(trial) - residual(torch.zeros_like(trial))
    scale = float(f"{(passed * trial).sum() / trial.square().sum():.6g}")
    if not scale > 0 or relative_error(trial * scale, passed) > CLOSE:
        around = set(ancestors([end], [stream, *inner]))
        nodes = [node for node in between([stream], [end]) if node in around]
        raise NotUnderstood(
            fitting.culprit(nodes, {"native_layer_norm"}),
            "a layer must add one branch to its input, and do nothing else to it",
        )
    return scale
