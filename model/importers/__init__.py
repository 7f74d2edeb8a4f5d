"""From whatever a user names to a `Checkpoint`. A family is one file here."""

import dataclasses
import os
from pathlib import Path

from seqport.bundle.files import sha256_of_all
from seqport.bundle.manifest import Origin
from seqport.errors import SeqportError
from seqport.model import folder
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import (
    bart,
    custom,
    discovered,
    huggingface,
    lookalikes,
    m2m100,
    marian,
    pegasus,
    reference,
    t5,
    t5gemma,
    torch_nn,
)
from seqport.model.importers.pretrained import Pretrained
from seqport.model.weights import read_weights
from seqport.options import ImportOptions

Model = str | os.PathLike[str] | custom.CustomModel

# Any other architecture is discovered, which is slower.
FAMILIES: dict[str, huggingface.Family] = {
    "t5": t5.FAMILY,
    "mt5": t5.FAMILY,
    "umt5": t5.FAMILY,
    "t5gemma": t5gemma.FAMILY,
    "marian": marian.FAMILY,
    "pegasus": pegasus.FAMILY,
    "bart": bart.BART,
    "mbart": bart.MBART,
    "m2m_100": m2m100.FAMILY,
}


def load_checkpoint(model: Model, options: ImportOptions) -> Checkpoint:
    """`model` is a weight file, a folder, a Hugging Face id, `file.py:build` or a `CustomModel`."""
    if isinstance(model, custom.CustomModel) or custom.BUILDER.fullmatch(os.fspath(model)):
        options.refuse_misplaced(model, has_config=False)
        built = model if isinstance(model, custom.CustomModel) else custom.build(os.fspath(model))
        return custom.load(built, options)
    lookalikes.refuse(path := Path(model))
    if (path / folder.SETTINGS).is_file():
        path, options = path / folder.WEIGHTS, reference.with_settings(path, options)
    elif not path.is_file():
        return _load_from_hub_layout(Pretrained(os.fspath(model), options), options)
    elif options.heads is None:
        lookalikes.refuse_part_of_a_checkpoint(path)
    options.refuse_misplaced(model, has_config=False)
    weights = read_weights(path)
    checkpoint = (torch_nn if torch_nn.recognises(weights) else reference).load(
        weights, options, path
    )
    vocabularies = map(Path, filter(None, [options.source_vocab, options.target_vocab]))
    return dataclasses.replace(checkpoint, sha256=sha256_of_all([path, *vocabularies]))


def recorded_location(origin: Origin) -> str:
    """Return where a bundle's model is, unless loading it would run code that a manifest names."""
    if origin.location == custom.ORIGIN:
        raise SeqportError(
            "this bundle came from a CustomModel: give that to evaluate(), or use --no-eager"
        )
    if custom.BUILDER.fullmatch(origin.location):
        raise SeqportError(
            "this bundle came from a Python file, which runs only if you name it: "
            f"give --model {origin.location}, or --no-eager"
        )
    return origin.location


def _load_from_hub_layout(pretrained: Pretrained, options: ImportOptions) -> Checkpoint:
    if family := FAMILIES.get(pretrained.model_type):
        return huggingface.load(pretrained, family, options)
    return discovered.load(pretrained, options)
