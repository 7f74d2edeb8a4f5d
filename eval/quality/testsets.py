"""The test sets that sacrebleu downloads."""

from pathlib import Path

from seqport.errors import SeqportError, first_line
from seqport.eval.quality.corpus import Columns
from seqport.text.lines import read_parallel


def fetch(name: str, pair: str) -> Columns:
    """Download a test set by sacrebleu's name for it, once."""
    from sacrebleu.dataset import DATASETS

    if name not in DATASETS:
        raise SeqportError(f"sacrebleu has no test set {name!r}; `sacrebleu --list` shows them")
    dataset = DATASETS[name]
    if pair not in dataset.langpairs:
        known = ", ".join(dataset.langpairs)
        raise SeqportError(f"{name} has no {pair}; give --language-pair as one of {known}")
    try:
        files = [dataset.get_source_file(pair), *dataset.get_reference_files(pair)]
    except (OSError, SystemExit) as error:  # it exits on a wrong checksum
        raise SeqportError(f"could not download {name} ({first_line(error)})") from error
    return read_parallel([Path(file) for file in files])
