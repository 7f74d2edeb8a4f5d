"""Recognising rotary positions, from what becomes of one vector at every position."""

from typing import NamedTuple, get_args

import torch
from torch import Tensor

from seqport.model.config import Pairing
from seqport.model.discovery.fitting import CLOSE, relative_error
from seqport.model.positions import rotary_pairs


class FoundRotation(NamedTuple):
    pairing: Pairing
    size: int
    base: float
    backwards: bool  # it turns the other way, which negating each pair's second channel undoes

    def undo(self, heads: Tensor) -> Tensor:
        """Take [length, heads, size] back to position 0, in the eager model's convention."""
        heads, (first, second) = heads.clone(), rotary_pairs(self.pairing, self.size)
        pairs = torch.complex(heads[..., first], heads[..., second] * (-1) ** self.backwards)
        rates = self.base ** -(torch.arange(0, self.size, 2) / self.size)
        pairs = pairs * torch.exp(-1j * torch.arange(len(heads))[:, None, None] * rates)
        heads[..., first], heads[..., second] = pairs.real, pairs.imag
        return heads


def is_still(heads: Tensor, tolerance: float = CLOSE / 10) -> bool:
    return relative_error(heads, heads[:1].expand_as(heads)) < tolerance


def find_rotation(heads: Tensor) -> FoundRotation | None:
    """`heads` is [length, heads, size], from the same input at every position."""
    for size in range(heads.shape[2] // 2 * 2, 0, -2):
        for pairing in get_args(Pairing):
            first, second = rotary_pairs(pairing, size)
            pairs = torch.complex(heads[..., first].double(), heads[..., second].double())
            rates = (pairs[1:] * pairs[:-1].conj()).sum((0, 1)).angle()
            # The second pair turns by base ** (-2 / size) a position.
            base = float(f"{rates[1].abs() ** (-size / 2):.4g}") if size > 2 else 10000
            found = FoundRotation(pairing, size, base, bool(rates[0] < 0))
            if 0 < base < torch.inf and is_still(found.undo(heads)):
                return found
    return None
