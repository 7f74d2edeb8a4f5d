"""A user's own Transformer, under any names, checked against the user's own forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Config
from seqport.model.importers.bare import describe
from seqport.model.oracle import Forward
from seqport.model.weights import Names, assemble, rename, tie
from seqport.options import ImportOptions

ORIGIN = "a CustomModel"


@dataclass(frozen=True)
class CustomModel:
    """`names` maps prefixes of `state_dict`'s keys to those of `Transformer(config)`.

    `*` stands for a layer's number, None drops a tensor, and a tuple splits a fused one evenly.
    `forward` takes source ids, target ids and a source mask that is true on real tokens. It
    returns [batch, target, vocabulary] logits or log-probabilities, with dropout off.
    """

    config: Config
    state_dict: Mapping[str, Tensor]
    names: Names
    forward: Forward

    def __str__(self) -> str:
        return ORIGIN


def load(
    custom: CustomModel, options: ImportOptions, family: str = "custom", origin: object = ORIGIN
) -> Checkpoint:
    weights = rename({k: v.detach().cpu() for k, v in custom.state_dict.items()}, custom.names)
    tables = "encoder.pos.pe", "decoder.pos.pe"
    for name in weights.keys() & tables:  # length first or batch first
        weights[name] = weights[name].reshape(1, -1, weights[name].shape[-1])
    tie(weights, *tables)
    return describe(family, assemble(custom.config, weights, origin), custom.forward, options)
