"""The static scales of the decoder's attention, which is in integers.

A step on a CPU waits for the memory and the cache to arrive, so they are bytes, laid out as
[batch, heads, length, size]. Keys are unsigned and values signed, as x86 multiplies them.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from seqport.export.int8.calibration import Statistics
from seqport.model.config import Config
from seqport.model.layers import MultiHeadAttention
from seqport.model.positions import rotary_pairs

_MARGIN = 1.15  # a static scale lies 15% above the calibrated maximum
_QUERY_RANGE = 64  # without VNNI, two products of a key and a query must add up within 16 bits


class Scales(NamedTuple):
    """Each channel's static scale. Within a head, a query's times a key's is that of the scores."""

    queries: Tensor
    keys: Tensor
    values: Tensor
    scores: Tensor  # [key heads]
    key_center: Tensor  # keys are measured from it, which shifts all of a query's scores alike


def static_scales(sublayer: MultiHeadAttention, statistics: Statistics) -> Scales:
    config = sublayer.config
    q, k, v = (statistics.outputs[each] for each in (sublayer.W_Q, sublayer.W_K, sublayer.W_V))
    center = torch.zeros(config.d_cache)
    if config.attention_bias and config.positions != "rotary" and not config.score_cap:
        center = (k.lowest + k.highest) / 2
    # The queries of a group meet the same keys, so they share their scales.
    peaks = [q.peaks().view(-1, config.d_cache).amax(0), k.peaks(center), v.peaks()]
    if config.positions == "rotary":
        peaks[:2] = (_after_rotation(each, config) for each in peaks[:2])
    by_head = (each.view(-1, config.d_head) for each in peaks)
    # A channel that was small in the samples may not stay so.
    queries, keys, values = (each + 0.2 * each.mean(1, keepdim=True) + 1e-12 for each in by_head)
    queries, keys, values = queries / _QUERY_RANGE, keys * _MARGIN / 127, values * _MARGIN / 127
    scores = (queries * keys).amax(1)
    slack = (scores[:, None] / (queries * keys)).sqrt()
    queries = (queries * slack).flatten().repeat(config.groups)
    return Scales(queries, (keys * slack).flatten(), values.flatten(), scores, center)


def _after_rotation(peaks: Tensor, config: Config) -> Tensor:
    """Give both channels of a rotary pair one scale, which a rotation then leaves as it is."""
    heads = peaks.view(-1, config.d_head).clone()
    first, second = rotary_pairs(config.rotary_pairing, config.d_rotary)
    heads[:, first] = heads[:, second] = torch.hypot(heads[:, first], heads[:, second])
    return heads.flatten()
