"""Two ways to tell attention where a token is: add to its embedding, or bias its scores."""

import math

import torch
from torch import Tensor, nn

from seqport.model.config import Config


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
