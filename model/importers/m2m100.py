"""M2M100 and NLLB: norms first, and fairseq's own sinusoids."""

import math
from typing import Any

import torch

from seqport.model.config import Config
from seqport.model.importers import bart
from seqport.model.importers.huggingface import Family
from seqport.model.importers.tokenization import saved_text
from seqport.model.weights import Weights


def _config(theirs: Any) -> Config:
    return bart.common_config(theirs, norm_first=True, final_norm=True, generator_bias=False)


def _weights(theirs: Weights, config: Config) -> Weights:
    """All the sines come before all the cosines, and the slowest rate is exactly 1 / 10000."""
    half, length = config.d_model // 2, config.max_positions or 0
    rates = torch.exp(torch.arange(half) * -(math.log(10000) / (half - 1)))
    angles = (torch.arange(length) + bart.OFFSET)[:, None] * rates
    table = torch.cat([angles.sin(), angles.cos(), torch.zeros(length, config.d_model % 2)], 1)[
        None
    ]
    return bart.common_weights(theirs, config) | {f"{s}.pos.pe": table for s in bart.STACKS}


FAMILY = Family(_config, _weights, saved_text)
