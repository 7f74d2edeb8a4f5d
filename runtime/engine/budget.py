"""How work is counted, and how much of it goes into one batch."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

from seqport.runtime.backends.sessions import Device
from seqport.runtime.settings import RunSettings

_SLOTS_PER_HYPOTHESIS = 640  # a long sentence, and the 512 tokens that many checkpoints allow
_FUSED_HYPOTHESES = 64  # twice as many are no quicker, and take a third more memory


@dataclass(slots=True)
class Work:
    """What sequences ask for. Most end early, and never fill their slots."""

    hypotheses: float = 0  # decoded at every step
    slots: float = 0  # in the encoder memory and the KV cache

    def __add__(self, other: "Work") -> "Work":
        return Work(self.hypotheses + other.hypotheses, self.slots + other.slots)

    def __sub__(self, other: "Work") -> "Work":
        return Work(self.hypotheses - other.hypotheses, self.slots - other.slots)

    def __mul__(self, factor: float) -> "Work":
        return Work(self.hypotheses * factor, self.slots * factor)

    def fits(self, room: "Work") -> bool:
        return self.hypotheses <= room.hypotheses and self.slots <= room.slots


@dataclass(frozen=True, kw_only=True)
class Budget:
    """By default, a batch has enough hypotheses to fill the device's matrix products."""

    workers: int = 1
    batch_size: int | None = None
    batch_tokens: int | None = None
    hypotheses: int = 128  # in a default batch
    greedy_sentences: int = 64  # in a default batch with one beam
    tokens_per_sentence: int = 48
    step_cost: int = 8  # of reading the weights, as the number of hypotheses that take as long
    first_window: int = 16  # batches to tokenize before work begins; a GPU should not wait
    merged_hypotheses: float = 32  # past this, a wider batch is slower and hardly more efficient
    merged_padding: float = 2048  # slots; attending to more would cost what a merge saves
    refills: bool = False  # whether waiting sequences take the rows that others have left

    @classmethod
    def choose(cls, settings: RunSettings, device: Device, workers: int, is_fused: bool) -> Self:
        budget = partial(
            cls, workers=workers, batch_size=settings.batch_size, batch_tokens=settings.batch_tokens
        )
        if is_fused:  # a row pays only for its own length
            return budget(
                hypotheses=_FUSED_HYPOTHESES,
                merged_hypotheses=math.inf,
                merged_padding=math.inf,
                refills=True,
            )
        if device.kind == "cpu":
            return budget()
        return budget(
            first_window=1,
            hypotheses=1024,
            greedy_sentences=512,
            tokens_per_sentence=32,
            step_cost=256,
            merged_hypotheses=1024,
            merged_padding=65536,
        )

    def sentences(self, beams: int) -> int:
        usual = self.hypotheses // beams
        return self.batch_size or max(1, min(usual, self.greedy_sentences))

    def source_tokens(self, beams: int) -> int:
        """The most in a batch, padding included."""
        return self.batch_tokens or max(self.tokens_per_sentence * self.sentences(beams), 1024)

    def work(self, beams: int = 1) -> Work:
        """The most that one batch may ask for."""
        hypotheses = max(self.hypotheses, self.sentences(beams) * beams)
        return Work(hypotheses, hypotheses * _SLOTS_PER_HYPOTHESIS)
