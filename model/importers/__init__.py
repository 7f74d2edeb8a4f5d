"""From whatever a user names to a `Checkpoint`. A family is one file here."""

from pathlib import Path

from seqport.errors import SeqportError
from seqport.hints import Hints
from seqport.model import folder
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import huggingface, reference, t5
from seqport.model.importers.hub import Repository

FAMILIES: dict[str, huggingface.Family] = {"t5": t5.FAMILY}


def load_checkpoint(location: str, hints: Hints) -> Checkpoint:
    """`location` is a weight file, a folder, or a Hugging Face id."""
    if Path(location).is_file() or Path(location, folder.SETTINGS).is_file():
        return reference.load(Path(location), hints)
    repository = Repository(location)
    if repository.model_type not in FAMILIES:
        raise SeqportError(
            f"{repository}: the architecture {repository.model_type!r} is not supported; "
            f"these are: {', '.join(FAMILIES)}, and the reference Transformer"
        )
    return huggingface.load(repository, FAMILIES[repository.model_type], hints)
