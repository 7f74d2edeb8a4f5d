"""A Transformer written from scratch, with its own names. `build` is all that seqport needs.

seqport export examples/custom_model.py:build -o build/custom --start-id 1 --end-id 2
"""

import torch
from torch import Tensor, nn

from seqport.model import CustomModel

VOCABULARY, WIDTH, HEADS, HIDDEN, LAYERS, POSITIONS = 40, 32, 4, 48, 2, 128


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln = nn.LayerNorm(WIDTH)
        self.q, self.kv = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, mask: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.ln(x)
        parts = self.q(normed), *self.kv(normed if context is None else context).chunk(2, dim=-1)
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        return x + self.out(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, reads: bool) -> None:
        super().__init__()
        self.own, self.other = Attention(), Attention() if reads else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)
        )

    def forward(self, x: Tensor, mask: Tensor, *memory: Tensor) -> Tensor:
        x = self.own(x, mask)
        if self.other:
            x = self.other(x, *memory)
        return x + self.mlp(x)


class Mine(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.randn(POSITIONS, WIDTH))
        self.reader = nn.ModuleList(Block(reads=False) for _ in range(LAYERS))
        self.writer = nn.ModuleList(Block(reads=True) for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor) -> Tensor:
        memory = self.source(source) + self.places[: source.shape[1]]
        x = self.target(target) + self.places[: target.shape[1]]
        visible = source_mask[:, None, None]
        earlier = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        for block in self.reader:
            memory = block(memory, visible)
        for block in self.writer:
            x = block(x, earlier, visible, memory)
        return self.head(x)


def build() -> CustomModel:
    torch.manual_seed(0)
    mine = Mine()  # untrained: load your weights here
    return CustomModel.from_module(mine, lambda source, target, mask: mine(source, target, mask))
