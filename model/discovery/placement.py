"""How a module tells positions apart. Its tables are read from a recording at full length."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from seqport.model.config import Config
from seqport.model.discovery import fitting
from seqport.model.discovery.assembly import Assembly, head_order
from seqport.model.discovery.graph import Node, NotUnderstood, Subgraph, value_of
from seqport.model.positions import RelativePositionBias
from seqport.model.weights import Weights

_USUAL_DISTANCES = 128, 64, 256, 32, 512, 1024


def read_positions(
    assembly: Assembly, length: int, at_full_length: Callable[[Node], Node]
) -> tuple[dict[str, Any], Weights]:
    """Return the settings of a stack's `Config` that concern positions, and their weights."""
    stack = assembly.stack
    lookup, embedded = at_full_length(stack.lookup), at_full_length(stack.embedded)
    [added] = Subgraph([lookup], [embedded])(torch.zeros(lookup.shape))
    table = fitting.rows_like(added, stack.embedded)[None]
    attentions = assembly.attentions
    own = {name: each for name, each in attentions.items() if not each.is_cross}
    rotation, relative = assembly.alike(
        "how it tells positions apart",
        {
            name: (each.rotation and each.rotation[:3], bool(each.relative))
            for name, each in own.items()
        },
    )
    settings: dict[str, Any] = {"max_positions": length}
    kinds = [bool(rotation), relative, bool(table.any())]
    if sum(kinds) > 1:
        module = assembly.sublayers[next(iter(own))].module
        used = itertools.compress(("rotary", "relative", "added"), kinds)
        raise NotUnderstood(
            module, f"the {assembly.name} has {' and '.join(used)} positions, and may have one kind"
        )
    cross = {n: a.rotation and a.rotation[:3] for n, a in attentions.items() if a.is_cross}
    if cross_rotation := assembly.alike("its rotary positions", cross) if cross else None:
        assembly.alike("its rotary positions", {next(iter(own)): rotation, **cross})
    if rotation:
        names = "rotary_pairing", "rotary_size", "rotary_base"
        settings |= dict(zip(names, rotation, strict=True), rotary_cross=bool(cross_rotation))
        return settings | {"positions": "rotary"}, {}
    if relative:
        relative_settings, weights = _relative(assembly, length, at_full_length)
        return settings | relative_settings, weights
    return settings | {"positions": "stored"}, {f"{assembly.name}.pos.pe": table}


def _relative(
    assembly: Assembly, length: int, at_full_length: Callable[[Node], Node]
) -> tuple[dict[str, Any], Weights]:
    found = {
        name: (each.relative.table[:, head_order(each)], each.relative.lookup)
        for name, each in assembly.attentions.items()
        if each.relative
    }
    count = assembly.alike("its buckets", {name: len(table) for name, (table, _) in found.items()})
    first, lookup = next(iter(found.values()))
    per_layer = any(not table.allclose(first, rtol=1e-3) for table, _ in found.values())
    weights = {f"{assembly.name}.relative.scores.weight": first}
    if per_layer:
        weights = {
            "{0}.relative.{2}.scores.weight".format(*name.split(".")): table
            for name, (table, _) in found.items()
        }
    buckets = value_of(at_full_length(lookup).parents[1]).reshape(length, length)[-1]
    offsets = torch.arange(1 - length, 1)
    for reach in (
        n for n in itertools.chain(_USUAL_DISTANCES, range(4 * length)) if n > count // 2
    ):
        trial = Config(1, 1, relative_buckets=count, relative_max_distance=reach)
        ours = RelativePositionBias(trial, bidirectional=assembly.name == "encoder")
        if torch.equal(ours.buckets[offsets.clamp(min=-ours.reach) + ours.reach], buckets):
            settings = {"relative_buckets": count, "relative_max_distance": ours.reach}
            return settings | {"positions": "relative", "relative_per_layer": per_layer}, weights
    raise NotUnderstood(lookup, "its buckets of distances are not T5's")
