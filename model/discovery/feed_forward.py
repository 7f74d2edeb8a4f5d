"""Recognising a feed-forward branch: its activation, and whether it has a gate."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from seqport.model.config import Activation
from seqport.model.discovery import fitting
from seqport.model.discovery.fitting import CLOSE, Linear
from seqport.model.discovery.graph import (
    Node,
    NotUnderstood,
    Subgraph,
    ancestors,
    between,
    bottlenecks,
)
from seqport.model.layers import ACTIVATIONS

_KNOWN_OPERATIONS = {"relu", "gelu", "silu"}
_ROUTING = {"softmax", "topk", "argmax"}


@dataclass(frozen=True)
class FoundFeedForward:
    activation: Activation
    w1: Linear
    gate: Linear | None
    w2: Linear
    hidden: Node


class _Projection(NamedTuple):
    """Some channels of a node that is affine in the branch's input, and their trial values."""

    node: Node
    channels: slice
    values: Tensor


def read_feed_forward(stream: Node, start: Node, end: Node) -> FoundFeedForward:
    """The branch reads `start`, which is `stream` or its norm, and is added back at `end`."""
    nodes = between([start], [end])
    if routing := [node for node in nodes if node.name in _ROUTING]:
        raise NotUnderstood(routing[0], "it chooses among layers, as a mixture of experts does")
    products = [node for node in nodes if node.is_product]
    feeding = {each for node in products for each in ancestors(node.parents, [start])}
    last_inputs = [p for node in products if node not in feeding for p in node.parents if p.side]
    for hidden in filter(fitting.has_rows, reversed(bottlenecks(start, last_inputs)[1:])):
        if found := _fit(start, hidden):
            activation, gain, projections = found
            w1, *gate = (_weights(start, each) for each in projections)
            sizes = fitting.length_of(hidden), fitting.width_of(hidden)
            narrowing = fitting.row_function(hidden, end, [stream])
            w2 = fitting.read_linear(narrowing, *sizes, between([hidden], [end]), "its output")
            w2 = Linear(w2.weight * gain, w2.bias)
            return FoundFeedForward(activation, w1, gate[0] if gate else None, w2, hidden)
    raise NotUnderstood(
        fitting.culprit(nodes, _KNOWN_OPERATIONS),
        f"a feed-forward layer must be linear, then one of {', '.join(ACTIVATIONS)} with or "
        "without a gate, then linear",
    )


def _fit(start: Node, hidden: Node) -> tuple[Activation, float, list[_Projection]] | None:
    length = fitting.length_of(start)
    nodes = list(filter(fitting.has_rows, between([start], [hidden])))
    part, trials = Subgraph([start], nodes), fitting.trial_rows(length, fitting.width_of(start))
    runs = [part(fitting.from_rows(rows, start)) for rows in trials]
    values = {node: each for node, *each in zip(nodes, *runs, strict=True)}
    wanted, projections = fitting.to_rows(values[hidden][1], length), list[_Projection]()
    for node in nodes:
        if fitting.additive(*values[node]):
            for each in _parts(node, fitting.to_rows(values[node][1], length), wanted.shape[1]):
                if not any(each.values.equal(other.values) for other in projections):
                    projections.append(each)
    fits = []
    for name, first, gate in itertools.product(ACTIVATIONS, projections, [None, *projections]):
        got = ACTIVATIONS[name](first.values) * (gate.values if gate else 1)
        gain = float(f"{(got * wanted).sum() / (got.square().sum() + 1e-30):.6g}")
        used = [first, gate] if gate else [first]
        fits.append((fitting.relative_error(got * gain, wanted), (name, gain, used)))
    error, best = min(fits, key=lambda fit: fit[0], default=(1.0, None))
    return best if error < CLOSE / 10 else None


def _parts(node: Node, rows: Tensor, width: int) -> Iterator[_Projection]:
    """A gate and its partner may come from one layer, side by side or interleaved."""
    fused = slice(width), slice(width, None), slice(0, None, 2), slice(1, None, 2)
    for channels in {width: [slice(None)], 2 * width: fused}.get(rows.shape[1], ()):
        yield _Projection(node, channels, rows[:, channels])


def _weights(start: Node, projection: _Projection) -> Linear:
    whole = fitting.linear_between(start, projection.node, "a feed-forward layer's input")
    return Linear(whole.weight[projection.channels], whole.bias[projection.channels])
