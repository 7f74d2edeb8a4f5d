"""Three ways to tell attention where a token is: by its embedding, its scores, or a rotation."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from seqport.model.config import Config, Pairing


def sinusoids(length: int, width: int) -> Tensor:
    """Channel 2i of position p is sin(p / 10000^(2i / width)), and channel 2i + 1 the cosine."""
    rates = 10000 ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)
    angles = torch.arange(length)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)[:, :width].float()


class PositionalEncoding(nn.Module):
    pe: Tensor  # [1, max_positions, d_model]

    def __init__(self, config: Config) -> None:
        super().__init__()
        assert config.max_positions is not None
        table = sinusoids(config.max_positions, config.d_model)[None]
        self.register_buffer("pe", table, persistent=config.positions == "stored")

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        return x + nn.functional.embedding(positions, self.pe.squeeze(0))


class RelativePositionBias(nn.Module):
    """T5's positions: each head learns a score for how far a key lies from the query."""

    buckets: Tensor  # the bucket of each offset from -reach to reach

    def __init__(self, config: Config, bidirectional: bool) -> None:
        super().__init__()
        self.reach = config.relative_max_distance
        self.scores = nn.Embedding(config.relative_buckets, config.heads)
        offsets = torch.arange(-self.reach, self.reach + 1)
        if bidirectional:
            half = config.relative_buckets // 2
            buckets = self._bucket(offsets.abs(), half) + half * (offsets > 0)
        else:
            buckets = self._bucket((-offsets).clamp(min=0), config.relative_buckets)
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """[batch, queries] and [..., keys] -> [batch, heads, queries, keys]"""
        offsets = (key_positions - query_positions[:, :, None]).clamp(-self.reach, self.reach)
        by_offset = self.scores(self.buckets)
        return nn.functional.embedding(offsets + self.reach, by_offset).permute(0, 3, 1, 2)

    def _bucket(self, distance: Tensor, count: int) -> Tensor:
        """Half the buckets hold one distance each; the rest widen logarithmically."""
        exact = count // 2
        growth = (distance.clamp(min=1) / exact).log() / math.log(self.reach / exact)
        far = (exact + (growth * (count - exact)).long()).clamp(max=count - 1)
        return torch.where(distance < exact, distance, far)


def rotary_pairs(pairing: Pairing, size: int) -> Tensor:
    """[2, size / 2]: the first and the second channel of each pair, from the quickest on."""
    channels = torch.arange(size)
    return channels.view(2, -1) if pairing == "halves" else channels.view(-1, 2).T


class Rotation(NamedTuple):
    """The turn of each token's queries and keys."""

    cos: Tensor  # [batch or 1, length, 1, head size]
    sin: Tensor  # negated in the first channel of a pair
    partners: Tensor  # [head size]: the other channel of each one's pair

    def apply(self, x: Tensor) -> Tensor:
        """`x` is [batch, length, heads * size]."""
        heads = x.unflatten(2, (-1, len(self.partners)))
        return (heads * self.cos + heads.index_select(3, self.partners) * self.sin).flatten(2)


class RotaryEmbedding(nn.Module):
    cos: Tensor  # [max_positions, head size]
    sin: Tensor
    partners: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        assert config.max_positions is not None
        size, (first, second) = (
            config.d_rotary,
            rotary_pairs(config.rotary_pairing, config.d_rotary),
        )
        rates, partners = torch.zeros(config.d_head), torch.arange(config.d_head)
        # In fp32, like the models that are imported: far angles then round as theirs do.
        rates[second] = 1 / config.rotary_base ** (torch.arange(0, size, 2) / size)
        rates[first], partners[first], partners[second] = -rates[second], second, first
        angles = torch.arange(config.max_positions)[:, None] * rates
        for name, buffer in ("cos", angles.cos()), ("sin", angles.sin()), ("partners", partners):
            self.register_buffer(name, buffer, persistent=False)

    def forward(self, positions: Tensor) -> Rotation:
        cos, sin = (nn.functional.embedding(positions[..., None], t) for t in (self.cos, self.sin))
        return Rotation(cos, sin, self.partners)
