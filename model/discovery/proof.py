"""Holding the rebuilt model to the user's forward function, on inputs that were never watched."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from seqport.model.discovery import fitting
from seqport.model.discovery.assembly import Assembly
from seqport.model.discovery.graph import NotUnderstood, Subgraph
from seqport.model.discovery.subject import Subject
from seqport.model.oracle import Forward
from seqport.model.transformer import Transformer

_LENGTHS = (2, 3), (7, 5), (61, 40)  # of a source and a target; then both at the limit
_LIKELIEST = 8
_TOLERANCE = 2e-3  # in a log-probability, as for an fp32 bundle


@torch.no_grad()
def prove(
    model: Transformer, oracle: Forward, subject: Subject, stacks: Sequence[Assembly]
) -> None:
    config, generator = model.config, torch.Generator().manual_seed(0)
    limit = config.max_positions or 0

    def draw(vocabulary: int, length: int) -> Tensor:
        ids = torch.tensor([i for i in range(vocabulary) if i not in subject.pad_ids.values()])
        return ids[torch.randint(len(ids), (1, min(length, limit)), generator=generator)]

    for lengths in *_LENGTHS, (limit, limit):
        source, target = map(draw, (config.source_vocab, config.target_vocab), lengths)
        mask = torch.ones_like(source, dtype=torch.bool)
        theirs, ids = (
            oracle(source, target, mask).log_softmax(2).topk(min(_LIKELIEST, config.target_vocab))
        )
        errors = (model(source, target, mask).log_softmax(2).gather(2, ids) - theirs).abs()
        # Rounding grows with the logits, which are huge in some untrained models.
        if not (error := (errors / (-theirs / 10).clamp(min=1))[theirs > -80].max()) <= _TOLERANCE:
            raise NotUnderstood(
                _first_departure(model, subject, stacks, source, target),
                f"it is the first layer to depart from ours, on a source of {source.shape[1]} "
                f"ids and a target of {target.shape[1]}; log-probabilities differ by {error:.2g}",
            )


def _first_departure(
    model: Transformer, subject: Subject, stacks: Sequence[Assembly], source: Tensor, target: Tensor
) -> str:
    ours: dict[str, Tensor] = {}
    outputs = {name: node for each in stacks for name, node in each.outputs.items()}
    sublayers = {name: found for each in stacks for name, found in each.sublayers.items()}

    def keep(name: str, _: object, __: object, output: Any) -> None:
        ours[name] = (output[0] if isinstance(output, tuple) else output)[0]

    for name in outputs:  # the model is not used again
        model.get_submodule(name).register_forward_hook(partial(keep, name))
    model(source, target, torch.ones_like(source, dtype=torch.bool))
    again, errors = subject.record(source, target), {}
    nodes = {n: again.counterpart(node, subject.short) for n, node in outputs.items()}
    found = {name: node for name, node in nodes.items() if node}
    for name, value in zip(found, Subgraph([], list(found.values()))(), strict=True):
        theirs = fitting.rows_like(value, outputs[name])
        fits = theirs.shape == ours[name].shape
        errors[name] = fitting.relative_error(ours[name], theirs) if fits else 1.0
    least = max(max(errors.values(), default=0) / 30, fitting.CLOSE / 10)
    for name, node in outputs.items():
        if errors.get(name, 1.0) > least:
            return sublayers[name].module if name in sublayers else node.module
    return subject.short.output.module
