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
    """Each channel's static scale. A query's times a key's is the same in all channels.

    Keys and values are measured from a center. That of the keys shifts all of a query's scores
    alike, and that of the values is added back by the next layer's bias.
    """

    queries: Tensor
    keys: Tensor
    values: Tensor
    key_center: Tensor
    value_center: Tensor


def static_scales(sublayer: MultiHeadAttention, config: Config, statistics: Statistics) -> Scales:
    q, k, v = (statistics.outputs[each] for each in (sublayer.W_Q, sublayer.W_K, sublayer.W_V))
    key_center, value_center = ((each.lowest + each.highest) / 2 for each in (k, v))
    if not config.attention_bias:  # without biases, the channels lie around zero
        key_center, value_center = torch.zeros(2, config.d_cache)
    # The queries of a group meet the same keys, so they share their scales.
    peaks = [q.peaks().view(-1, config.d_cache).amax(0), k.peaks(key_center), v.peaks(value_center)]
    if config.positions == "rotary":
        key_center = torch.zeros(config.d_cache)
        peaks[:2] = (_after_rotation(each, config) for each in (peaks[0], k.peaks()))
    # A channel that was small in the samples may not stay so.
    queries, keys, values = (each + 0.2 * each.mean() + 1e-12 for each in peaks)
    queries, keys, values = queries / _QUERY_RANGE, keys * _MARGIN / 127, values * _MARGIN / 127
    slack = ((queries * keys).max() / (queries * keys)).sqrt()
    queries = (queries * slack).repeat(config.groups)
    return Scales(queries, keys * slack, values, key_center, value_center)


def _after_rotation(peaks: Tensor, config: Config) -> Tensor:
    """Give both channels of a rotary pair one scale, which a rotation then leaves as it is."""
    heads = peaks.view(-1, config.d_head).clone()
    first, second = rotary_pairs(config.rotary_pairing, config.d_rotary)
    heads[:, first] = heads[:, second] = torch.hypot(heads[:, first], heads[:, second])
    return heads.flatten()
