"""Dividing sentences into batches of similar lengths."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from seqport.runtime.sessions import Device
from seqport.runtime.settings import RunSettings


@dataclass(frozen=True)
class Budget:
    sentences: int
    tokens: int  # source tokens, padding included

    @classmethod
    def choose(cls, settings: RunSettings, device: Device, beams: int) -> "Budget":
        """By default, enough hypotheses to fill the device's matrix products, and no more."""
        widest, per_sentence = (512, 32) if device.kind == "cuda" else (64, 48)
        sentences = settings.batch_size or max(1, min(widest, 2 * widest // beams))
        return cls(sentences, settings.batch_tokens or max(per_sentence * sentences, 1024))


def plan_batches(lengths: Sequence[int], budget: Budget, workers: int = 1) -> Iterator[list[int]]:
    """Yield the indices of each batch, leaving out the empty sentences.

    The longest come first, so that workers finish together.
    """
    order = sorted((i for i, n in enumerate(lengths) if n), key=lambda i: -lengths[i])
    most = min(budget.sentences, math.ceil(len(order) / workers))
    start = 0
    while start < len(order):
        size = max(1, min(most, budget.tokens // lengths[order[start]]))
        yield order[start : start + size]
        start += size
