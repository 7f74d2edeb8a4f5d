"""The inputs and outputs of the encoder and of one decoder step. docs/bundle.md describes them."""

import numpy as np

from seqport.model.config import Config
from seqport.model.layers import KeyValue

Axes = tuple[str | int, ...]  # a dynamic axis has a name
Signature = dict[str, tuple[type[np.generic], Axes]]

ENCODER_INPUTS: Signature = {
    "source_ids": (np.int64, ("batch", "source")),
    "source_mask": (np.bool_, ("batch", "source")),
}
STEP_INPUTS: Signature = {  # the memory and the cache follow them
    "tokens": (np.int64, ("batch", "beams")),
    "positions": (np.int64, ("batch",)),
    "slots": (np.int64, ("batch",)),
    "source_mask": (np.bool_, ("batch", "source")),
    "target_mask": (np.bool_, ("batch", "beams", "slots")),
}


def state(config: Config, name: str, in_bytes: bool = False) -> Signature:
    """Each layer's keys and values in the `memory`, the `cache` or the `next_cache`."""
    length = "source" if name == "memory" else "slots"
    axes: Axes = "batch", length, config.d_cache
    dtypes: tuple[type[np.generic], ...] = np.float32, np.float32
    if in_bytes:
        axes = "batch", config.heads // config.groups, length, config.d_head
        dtypes = np.uint8, np.int8
    return {
        f"{name}_{part}_{layer}": (dtype, axes)
        for layer in range(config.decoder_layers)
        for part, dtype in zip(KeyValue._fields, dtypes, strict=True)
    }
