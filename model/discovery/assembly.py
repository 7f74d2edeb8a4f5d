"""From a stack's recognised parts to its `Config`, and its weights under our own names."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from seqport.model.config import Config, StackName
from seqport.model.discovery.attention import FoundAttention
from seqport.model.discovery.feed_forward import FoundFeedForward
from seqport.model.discovery.fitting import Linear
from seqport.model.discovery.graph import Node, NotUnderstood
from seqport.model.discovery.norms import FoundNorm
from seqport.model.discovery.output import FoundHead
from seqport.model.discovery.stacks import FoundStack, FoundSublayer
from seqport.model.weights import Weights

T = TypeVar("T")

_LAYERS: dict[StackName, dict[str, str]] = {
    "encoder": {"mha": "self-attention", "ffn": "a feed-forward layer"},
    "decoder": {
        "self_mha": "self-attention",
        "cross_mha": "cross-attention",
        "ffn": "a feed-forward layer",
    },
}


class Assembly:
    """`outputs` gives, for each of our modules, the node that should equal its output."""

    def __init__(self, name: StackName, stack: FoundStack, head: FoundHead | None = None) -> None:
        self.name, self.stack, self._head = name, stack, head
        self.sublayers = dict(_named(name, stack.sublayers))
        self.depth = len(self.sublayers) // len(_LAYERS[name])
        self.attentions = self._branches(FoundAttention)
        self._feed_forwards = self._branches(FoundFeedForward)
        self._norms = {f"{name}.head.norm": head.norm} if head else {}
        self.outputs: dict[str, Node] = {}
        self._norm_first = self.alike(
            "the place of its norm", {n: bool(s.norms_before) for n, s in self.sublayers.items()}
        )
        self._place_norms(name, stack)

    def config(self, **rest: Any) -> Config:
        """`rest` has the settings of its positions, and those of the model as a whole."""
        attentions, feed_forwards = self.attentions.values(), self._feed_forwards.values()
        heads = self.alike("its number of heads", {n: a.heads for n, a in self.attentions.items()})
        activation, gated = self.alike(
            "its activation",
            {n: (f.activation, f.gate is not None) for n, f in self._feed_forwards.items()},
        )
        # Epsilons that differ seldom show in the output, and the proof decides whether they do.
        norm, eps = statistics.mode((each.kind, each.eps) for each in self._norms.values())
        for each in self._norms.values():
            if (each.kind == "rms") != (norm == "rms") or (norm == "rms" and each.bias.any()):
                raise NotUnderstood(each.end, "norms must all subtract the mean, or all be RMSNorm")
        matrix = self.stack.embedding_matrix
        width = len(matrix)
        size = max(len(part.bias) for a in attentions for part in (a.keys, a.values)) // heads
        groups = math.gcd(*(len(group) for a in attentions for group in _groups(a)))
        scaled = torch.eye(width) * width**0.5
        return Config(
            d_model=width,
            heads=heads,
            d_ff=max(len(each.w1.bias) for each in feed_forwards),
            head_size=None if size * heads == width else size,
            kv_heads=heads // groups if groups > 1 else None,
            norm=norm,
            norm_eps=eps,
            norm_first=self._norm_first,
            final_norm=f"{self.name}.norm" in self._norms,
            embedding_norm=f"{self.name}.emb_norm" in self._norms,
            activation=activation,
            gated=gated,
            attention_bias=any(p.bias.any() for a in attentions for p in _projections(a)),
            feed_forward_bias=any(p.bias.any() for f in feed_forwards for p in _layers(f).values()),
            scale_embeddings=matrix.shape == scaled.shape and matrix.allclose(scaled),
            prediction_head=self._head.activation if self._head else None,
            **rest,
        )

    def weights(self, config: Config) -> Weights:
        """All but the positions. A part that is narrower than the config's is padded with zeros."""
        table = self.stack.table if config.scale_embeddings else _embedded(self.stack)
        weights = {f"{self.name}.emb.lut.weight": table}
        if self._head:
            weights |= self._head.linear.weights(f"{self.name}.head.linear")
        for name, norm in self._norms.items():
            weights |= {
                f"{name}.{part}": value for part, value in norm.weights(config.norm).items()
            }
        for name, sublayer in self.sublayers.items():
            if isinstance(branch := sublayer.branch, FoundAttention):
                parts, biased = _attention_layers(branch, config), config.attention_bias
            else:
                parts, biased = _feed_forward_layers(branch, config), config.feed_forward_bias
            last = next(reversed(parts))
            parts[last] = parts[last].times(1 / sublayer.residual_scale)
            for part, layer in parts.items():
                weights |= layer.weights(f"{name}.{part}", biased)
        return weights

    def _branches(self, kind: type[T]) -> dict[str, T]:
        return {n: s.branch for n, s in self.sublayers.items() if isinstance(s.branch, kind)}

    def alike(self, what: str, by_sublayer: dict[str, T]) -> T:
        (first, usual), *others = by_sublayer.items()
        for name, value in others:
            if value != usual:
                reason = f"it differs from {self.sublayers[first].module} in {what}"
                raise NotUnderstood(self.sublayers[name].module, reason)
        return usual

    def _place_norms(self, name: StackName, stack: FoundStack) -> None:
        self._add_norm(f"{name}.emb_norm", stack.embedding_norms)
        self.outputs[f"{name}.emb_norm"] = [
            stack.embedded,
            *(n.end for n in stack.embedding_norms),
        ][-1]
        for own_name, sublayer in _named(name, stack.sublayers):
            norms, scale = [*sublayer.norms_before, *sublayer.norms_after], sublayer.residual_scale
            if not norms or (self._norm_first and scale != 1):
                reason = "it scales its residual" if norms else "it has no norm"
                raise NotUnderstood(sublayer.module, reason)
            # Scaling a residual sum, as DeepNorm does, comes to scaling the next norm's epsilon.
            eps = norms[0].eps / scale ** (1 if norms[0].kind == "std" else 2)
            own = dataclasses.replace(norms[0], eps=eps)
            if sublayer is stack.sublayers[-1] and len(sublayer.norms_before) < 2:
                self._add_norm(f"{name}.norm", norms[1:])
                norms = norms[:1]
            self._add_norm(f"{own_name}.norm", [own, *norms[1:]])
            self.outputs[own_name] = sublayer.end if self._norm_first else own.end

    def _add_norm(self, name: str, found: Sequence[FoundNorm]) -> None:
        if len(found) > 1:
            raise NotUnderstood(found[1].end, "it is a second norm, where a Transformer has one")
        if found:
            self._norms[name] = found[0]


def head_order(attention: FoundAttention) -> list[int]:
    """Put the heads that share their keys and values side by side."""
    return [head for group in _groups(attention) for head in group]


def _named(
    stack: StackName, sublayers: Sequence[FoundSublayer]
) -> Iterator[tuple[str, FoundSublayer]]:
    layer = _LAYERS[stack]
    rule = f"each {stack} layer must be {', then '.join(layer.values())}"
    for place, (sublayer, name) in enumerate(zip(sublayers, itertools.cycle(layer), strict=False)):
        if sublayer.role != layer[name]:
            raise NotUnderstood(sublayer.module, f"it is {sublayer.role}, and {rule}")
        yield f"{stack}.layers.{place // len(layer)}.{name}", sublayer
    if len(sublayers) % len(layer):
        raise NotUnderstood(sublayers[-1].module, f"the {stack} ends there, and {rule}")


def _groups(attention: FoundAttention) -> list[list[int]]:
    parts = (*attention.keys, *attention.values)
    by_head = torch.cat([part.reshape(attention.heads, -1) for part in parts], dim=1)
    groups: dict[bytes, list[int]] = {}
    for head, weights in enumerate(by_head):
        groups.setdefault(weights.numpy().tobytes(), []).append(head)
    return list(groups.values())


def _projections(attention: FoundAttention) -> tuple[Linear, ...]:
    return attention.queries, attention.keys, attention.values, attention.output


def _layers(found: FoundFeedForward) -> dict[str, Linear]:
    return {"w1": found.w1, **({"gate": found.gate} if found.gate else {}), "w2": found.w2}


def _attention_layers(found: FoundAttention, config: Config) -> dict[str, Linear]:
    order = head_order(found)

    def arranged(rows: Tensor, heads: list[int]) -> Tensor:
        by_head = rows.unflatten(0, (found.heads, -1))[heads]
        return _padded(by_head, 1, config.d_head).flatten(0, 1)

    shared = order[:: config.groups]
    return {
        "W_Q": Linear(*(arranged(x, order) for x in found.queries.times(config.d_head**0.5))),
        "W_K": Linear(*(arranged(x, shared) for x in found.keys)),
        "W_V": Linear(*(arranged(x, shared) for x in found.values)),
        "linear": Linear(arranged(found.output.weight.T, order).T, found.output.bias),
    }


def _feed_forward_layers(found: FoundFeedForward, config: Config) -> dict[str, Linear]:
    *widening, _ = _layers(found).items()
    layers = {name: Linear(*(_padded(x, 0, config.d_ff) for x in each)) for name, each in widening}
    return layers | {"w2": Linear(_padded(found.w2.weight, 1, config.d_ff), found.w2.bias)}


def _padded(tensor: Tensor, axis: int, size: int) -> Tensor:
    return nn.functional.pad(tensor.movedim(axis, -1), (0, size - tensor.shape[axis])).movedim(
        -1, axis
    )


def _embedded(stack: FoundStack) -> Tensor:
    matrix = stack.embedding_matrix
    is_identity = torch.equal(matrix, torch.eye(len(matrix)))
    return stack.table if is_identity else stack.table @ matrix.T
