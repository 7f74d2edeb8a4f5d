"""Calibration: the size of each channel that goes into and comes out of each linear layer."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from seqport.arrays import Ids
from seqport.model.transformer import Transformer

_RANDOM_PAIRS, _RANDOM_LENGTH = 12, 30


class Channels:
    """Running statistics of [rows, channels] activations."""

    def __init__(self, width: int) -> None:
        self.lowest, self.highest = torch.full([width], torch.inf), torch.full([width], -torch.inf)
        self._squares, self._rows = torch.zeros(width), 0

    def add(self, rows: Tensor) -> None:
        self.lowest = torch.minimum(self.lowest, rows.amin(0))
        self.highest = torch.maximum(self.highest, rows.amax(0))
        self._squares += rows.square().sum(0)
        self._rows += len(rows)

    def peaks(self, center: Tensor | float = 0) -> Tensor:
        """Each channel's largest distance from `center`."""
        return torch.maximum(self.highest - center, center - self.lowest)

    @property
    def rms(self) -> Tensor:
        return (self._squares / self._rows).sqrt()


@dataclass
class Statistics:
    inputs: dict[nn.Module, Channels]  # by linear layer
    outputs: dict[nn.Module, Channels]
    hidden_states: Tensor  # [tokens, d_model]: the generator's inputs


@torch.no_grad()
def calibrate(model: Transformer, pairs: Sequence[tuple[Ids, Ids]]) -> Statistics:
    """Run `pairs`, and random tokens, which reach what a few sentences in one language do not."""
    layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
    inputs: dict[nn.Module, Channels] = {each: Channels(each.in_features) for each in layers}
    outputs: dict[nn.Module, Channels] = {each: Channels(each.out_features) for each in layers}

    def record(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        inputs[layer].add(given[0].flatten(0, 1))
        outputs[layer].add(output.flatten(0, 1))

    hooks, states = [layer.register_forward_hook(record) for layer in layers], []
    for sources, targets in _batches([*pairs, *_random_pairs(model, pairs)]):
        mask = torch.ones_like(sources, dtype=torch.bool)
        states.append(model.decoder(targets, model.encode(sources, mask), mask).flatten(0, 1))
    for hook in hooks:
        hook.remove()
    hidden_states = torch.cat(states) * model.generator.scale
    inputs[model.generator.linear].add(hidden_states)
    return Statistics(inputs, outputs, hidden_states)


def _batches(pairs: Sequence[tuple[Ids, Ids]]) -> Iterator[tuple[Tensor, Tensor]]:
    """Only pairs of equal lengths share a batch, since padding would count as data."""

    def lengths(pair: tuple[Ids, Ids]) -> tuple[int, int]:
        return len(pair[0]), len(pair[1])

    for _, batch in itertools.groupby(sorted(pairs, key=lengths), lengths):
        sources, targets = zip(*batch, strict=True)
        yield torch.tensor(sources), torch.tensor(targets)


def _random_pairs(
    model: Transformer, pairs: Sequence[tuple[Ids, Ids]]
) -> Iterator[tuple[Ids, Ids]]:
    """Pairs that begin and end as the longest given one does, and are no longer."""
    rng, config = random.Random(0), model.config
    source, inputs = max(pairs, key=lambda pair: len(pair[0]))
    for _ in range(_RANDOM_PAIRS):
        words = rng.choices(range(config.source_vocab), k=min(_RANDOM_LENGTH, len(source) - 1))
        after = rng.choices(range(config.target_vocab), k=min(_RANDOM_LENGTH, len(inputs) - 1))
        yield [*words, source[-1]], [inputs[0], *after]
