"""From whatever a user names to a `Checkpoint`. A family is one file here."""

import os
from pathlib import Path

from seqport.errors import SeqportError
from seqport.model import folder
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import (
    bart,
    custom,
    huggingface,
    m2m100,
    marian,
    reference,
    t5,
    torch_nn,
)
from seqport.model.importers.hub import Repository
from seqport.model.weights import read_weights
from seqport.options import ImportOptions

Model = str | os.PathLike[str] | custom.CustomModel

FAMILIES: dict[str, huggingface.Family] = {
    "t5": t5.FAMILY,
    "mt5": t5.FAMILY,
    "marian": marian.FAMILY,
    "bart": bart.BART,
    "mbart": bart.MBART,
    "m2m_100": m2m100.FAMILY,
}


def load_checkpoint(model: Model, options: ImportOptions) -> Checkpoint:
    """`model` is a weight file, a folder, a Hugging Face id, or a `CustomModel`."""
    if isinstance(model, custom.CustomModel):
        return custom.load(model, options)
    location = os.fspath(model)
    if location == custom.ORIGIN:
        raise SeqportError(
            "this bundle came from a CustomModel: give that to evaluate(), or use --no-eager"
        )
    path = Path(location)
    if (path / folder.SETTINGS).is_file():
        path, options = path / folder.WEIGHTS, reference.with_settings(path, options)
    elif not path.is_file():
        return _load_from_hub_layout(Repository(location), options)
    weights = read_weights(path)
    return (torch_nn if torch_nn.recognises(weights) else reference).load(weights, options, path)


def _load_from_hub_layout(repository: Repository, options: ImportOptions) -> Checkpoint:
    if repository.model_type not in FAMILIES:
        raise SeqportError(
            f"{repository}: the architecture {repository.model_type!r} is not supported; these "
            f"are: {', '.join(FAMILIES)}, torch.nn.Transformer and the reference Transformer"
        )
    return huggingface.load(repository, FAMILIES[repository.model_type], options)
