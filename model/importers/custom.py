"""A user's own Transformer, under any names, checked against the user's own forward pass."""

import contextlib
import dataclasses
import re
import runpy
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor, nn

from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Config
from seqport.model.discovery.discover import discover
from seqport.model.discovery.subject import running
from seqport.model.importers.bare import describe
from seqport.model.oracle import Forward
from seqport.model.vocabularies import TokenList
from seqport.model.weights import Names, assemble, rename, tie
from seqport.options import ImportOptions, SearchOptions

ORIGIN = "a CustomModel"
BUILDER = re.compile(r"(?P<file>.+\.py)(:(?P<function>\w*))?")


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
    source_pad_id: int | None = None  # ids that `forward` hides by itself
    target_pad_id: int | None = None
    source_vocab: TokenList | None = None
    target_vocab: TokenList | None = None

    @classmethod
    def from_module(
        cls,
        module: nn.Module,
        forward: Forward | None = None,
        *,
        max_positions: int = 1024,
        source_vocab: TokenList | None = None,
        target_vocab: TokenList | None = None,
    ) -> "CustomModel":
        """Work out the config and the weights by watching `forward`, and prove them against it.

        `forward` is the module itself unless given, and may also return probabilities. The
        module is put in eval mode. Positions are read as far as it goes, up to `max_positions`.
        """
        model, oracle, pad_ids = discover(module, forward or module, max_positions)
        weights = model.state_dict(keep_vars=True)  # so that tied tensors stay one
        hidden = pad_ids.get("source"), pad_ids.get("target")
        return cls(model.config, weights, {}, oracle, *hidden, source_vocab, target_vocab)

    def __str__(self) -> str:
        return ORIGIN


def build(location: str) -> CustomModel:
    """Run `file.py:function`. Only a user may name it, and never a manifest or a config."""
    parts = BUILDER.fullmatch(location)
    assert parts is not None
    path, function = Path(parts["file"]), parts["function"]
    if not path.is_file():
        raise SeqportError(f"{path}: no such file")
    if not function:
        raise SeqportError(f"name the function that returns the CustomModel, as in {path}:build")
    with contextlib.ExitStack() as restore, running(location):
        sys.path.insert(0, folder := str(path.resolve().parent))  # for the files beside it
        restore.callback(sys.path.remove, folder)
        found = runpy.run_path(str(path), run_name=path.stem).get(function)
        if not callable(found):
            raise SeqportError(f"{path} has no function {function}")
        if not isinstance(model := found(), CustomModel):
            raise SeqportError(
                f"{location} returned a {type(model).__name__}; "
                "return CustomModel.from_module(module, forward)"
            )
    return model


def load(
    custom: CustomModel, options: ImportOptions, family: str = "custom", origin: object = ORIGIN
) -> Checkpoint:
    plain = {id(tensor): tensor.detach().cpu() for tensor in custom.state_dict.values()}
    weights = rename({k: plain[id(v)] for k, v in custom.state_dict.items()}, custom.names)
    tables = "encoder.pos.pe", "decoder.pos.pe"
    for name in weights.keys() & tables:  # length first or batch first
        weights[name] = weights[name].reshape(1, -1, weights[name].shape[-1])
    tie(weights, *tables)
    if (pad_id := custom.source_pad_id) is not None:
        if options.pad_id not in (None, pad_id):
            raise SeqportError(f"--pad-id is {options.pad_id}, but the module pads with {pad_id}")
        options = dataclasses.replace(options, pad_id=pad_id)
    model = assemble(custom.config, weights, origin)
    vocabs = custom.source_vocab, custom.target_vocab
    checkpoint = describe(family, model, custom.forward, options, *vocabs)
    hidden, special = custom.target_pad_id, checkpoint.special_ids
    if hidden == special.start:
        raise SeqportError(f"the module hides target id {hidden} as padding; give --start-id")
    if hidden is None or hidden in special.end or not 0 <= hidden < custom.config.target_vocab:
        return checkpoint
    # The module would hide this token from later steps, and no trained model produces it.
    return dataclasses.replace(checkpoint, search=SearchOptions(suppressed_ids=(hidden,)))
