"""Calibration: the range of each channel of each linear layer, which sets its scale."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from seqport.arrays import Floats, Ids
from seqport.model.transformer import Transformer

MARGIN = 1.15  # a static scale lies 15% above the calibrated maximum
_RANDOM_PAIRS, _RANDOM_LENGTH = 12, 40
_KEPT_PAIRS, _USUAL_LENGTH = 3, 30


@dataclass
class LayerStatistics:
    """The activations that one linear layer saw during calibration."""

    input_peaks: Floats
    output_peaks: Floats
    rows: list[Floats] = field(default_factory=list)  # some inputs, to try a rounding on


@torch.no_grad()
def calibrate(model: Transformer, pairs: Sequence[tuple[Ids, Ids]]) -> dict[str, LayerStatistics]:
    """Run `pairs`, and random tokens, which reach what a few sentences in one language do not."""
    statistics: dict[str, LayerStatistics] = {}
    hooks = []

    def record(name: str, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        x, y = inputs[0][0].numpy(), output[0].numpy()
        layer = statistics.setdefault(
            name, LayerStatistics(np.zeros_like(x[0]), np.zeros_like(y[0]))
        )
        layer.input_peaks = np.maximum(layer.input_peaks, np.abs(x).max(0))
        layer.output_peaks = np.maximum(layer.output_peaks, np.abs(y).max(0))
        if len(layer.rows) < _KEPT_PAIRS:
            layer.rows.append(x)

    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):
            hooks.append(module.register_forward_hook(partial(record, name)))
    pairs = sorted(pairs, key=lambda pair: abs(len(pair[0]) - _USUAL_LENGTH))
    for source, inputs in (*pairs, *_scrambled(model, *pairs[0])):
        ids = torch.tensor([source])
        model(ids, torch.tensor([inputs]), torch.ones_like(ids, dtype=torch.bool))
    for hook in hooks:
        hook.remove()
    return statistics


def lifted(peaks: Floats) -> Floats:
    """Raise the smallest peaks, since a channel that was small in the samples may not stay so."""
    return peaks + np.float32(0.2) * peaks.mean() + np.float32(1e-12)


def _scrambled(model: Transformer, source: Ids, inputs: Ids) -> Iterator[tuple[Ids, Ids]]:
    """Pairs that begin and end as the given one does, and are no longer."""
    rng, config = random.Random(0), model.config
    for _ in range(_RANDOM_PAIRS):
        words = rng.choices(range(config.source_vocab), k=min(_RANDOM_LENGTH, len(source) - 1))
        after = rng.choices(range(config.target_vocab), k=min(_RANDOM_LENGTH, len(inputs) - 1))
        yield [*words, source[-1]], [inputs[0], *after]
