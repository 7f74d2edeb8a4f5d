"""Recognising a norm, however it is written, by its response to inputs of many sizes."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from seqport.model.config import Norm
from seqport.model.discovery import fitting
from seqport.model.discovery.fitting import CLOSE, RowFunction, relative_error
from seqport.model.discovery.graph import Node, between

_SIZES = 10 ** torch.arange(0, -9.5, -0.5, dtype=torch.float64)
_LARGE = 2.0**20  # epsilon vanishes beside it
_LEAST_EPS = 1e-12


@dataclass(frozen=True)
class FoundNorm:
    kind: Norm
    eps: float
    gain: Tensor  # of a vector whose mean square is 1
    bias: Tensor
    end: Node

    def weights(self, kind: Norm) -> dict[str, Tensor]:
        gain = self.gain * _unbiasing(len(self.gain)) if kind == "std" else self.gain
        return {"weight": gain} if kind == "rms" else {"weight": gain, "bias": self.bias}


def leading_norms(path: Sequence[Node]) -> list[FoundNorm]:
    """Read the norms with which a chain of bottlenecks begins, each with its gain and bias."""
    found = None
    for before, node in itertools.pairwise(path):
        if fitting.width_of(node) != fitting.width_of(path[0]):
            break
        if any(each.is_product for each in between([before], [node])):
            break
        sizes = fitting.length_of(node), fitting.width_of(node)
        if found and not fitting.is_affine(fitting.row_function(before, node), *sizes):
            break
        longer = _fit(fitting.row_function(path[0], node), node)
        if found and not longer:
            break
        found = longer
    return [found, *leading_norms(path[path.index(found.end) :])] if found else []


def _fit(function: RowFunction, end: Node) -> FoundNorm | None:
    length, width = fitting.length_of(end), fitting.width_of(end)
    trial = fitting.noise(length, width)
    unit = _normalized(trial, centered=True)
    above, below = function(unit * _LARGE), function(-unit * _LARGE)
    bias = (above + below).mean(0) / 2
    gain = ((above - bias) * unit).sum(0) / unit.square().sum(0)
    shifted = function((trial + 1) * _LARGE / 4)
    for centered in True, False:
        if relative_error(_normalized(trial + 1, centered) * gain + bias, shifted) < CLOSE:
            outputs = torch.stack([function(unit * size) - bias for size in _SIZES])
            shares = (outputs * (above - bias)).sum((1, 2)) / (above - bias).square().sum()
            return FoundNorm(*_epsilon(shares.double(), centered, width), gain, bias, end)
    return None


def _epsilon(shares: Tensor, centered: bool, width: int) -> tuple[Norm, float]:
    """`shares` says how much of its full size the output has, for inputs of each of `_SIZES`."""
    plain: Norm = "layer" if centered else "rms"
    at = int((shares - 0.5).abs().argmin())
    size, share = float(_SIZES[at]), float(shares[at])
    if not 0 < share < 0.99:
        return plain, _LEAST_EPS
    inside, outside = size**2 * (share**-2 - 1), size * (1 / share - 1)
    curves = _SIZES / (_SIZES**2 + inside).sqrt(), _SIZES / (_SIZES + outside)
    if centered and relative_error(curves[1], shares) < relative_error(curves[0], shares):
        return "std", _rounded(outside * _unbiasing(width))
    return plain, max(_rounded(inside), _LEAST_EPS)


def _normalized(rows: Tensor, centered: bool) -> Tensor:
    rows = rows - rows.mean(1, keepdim=True) if centered else rows
    return rows / rows.square().mean(1, keepdim=True).sqrt()


def _unbiasing(width: int) -> float:
    return float((width / (width - 1)) ** 0.5)


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")
