"""Files that hold a model in a form that we do not read: what each is, and the way to a bundle."""

import contextlib
import io
import pickletools
import re
import shlex
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from seqport.bundle.lookalikes import refuse_lfs_pointer
from seqport.errors import SeqportError

_EXAMPLE = "examples/opennmt.py"
_MORE = "see docs/other-toolkits.md"
_EOLE = f"an eole model; export it through eole itself, with {_EXAMPLE}:eole ({_MORE})"
_OPENNMT = (
    f"an OpenNMT-py checkpoint; export it through OpenNMT-py itself, with {_EXAMPLE}:opennmt_py "
    f"({_MORE})"
)
_FAIRSEQ = (
    "a fairseq checkpoint; name the model's copy on the Hugging Face hub, or convert it with "
    "convert_fsmt_original_pytorch_checkpoint_to_pytorch.py from Transformers' repository "
    f"({_MORE})"
)
_MARIAN = (
    "a model in Marian's own format; name its copy on the Hugging Face hub, such as "
    "Helsinki-NLP/opus-mt-en-de, or convert it with convert_marian_to_pytorch.py from "
    f"Transformers' repository ({_MORE})"
)
_CTRANSLATE2 = (
    "a CTranslate2 model, which has no PyTorch model to be verified against; "
    "name the checkpoint that it was converted from"
)
# Each kind has all the files of one of its rows.
_BY_FILES = [
    (("model.bin", "shared_vocabulary.json"), _CTRANSLATE2),
    (("model.bin", "shared_vocabulary.txt"), _CTRANSLATE2),
    (("model.bin", "source_vocabulary.json"), _CTRANSLATE2),
    (("model.bin", "source_vocabulary.txt"), _CTRANSLATE2),
    (("model/model.bin", "metadata.json"), _CTRANSLATE2),  # as Argos Translate packs it
    (("model.00.safetensors", "vocab.json"), _EOLE),
    (("decoder.yml",), _MARIAN),
]
# Likewise, by the strings in its pickle.
_BY_STRINGS = [
    ({"opt", "copy_attn"}, _OPENNMT),
    ({"encoder.embeddings.make_embedding.emb_luts.0.weight"}, _OPENNMT),
    ({"decoder.version", "encoder.embed_tokens.weight"}, _FAIRSEQ),
]
_OURS = "model.safetensors*", "pytorch_model.bin*", "adapter_model.*"
_WEIGHTS = ".pt", ".npz", ".bin"
_MOST_READ = 2**24  # bytes of a pickle, which holds names and no tensor's data
_MARIAN_CONFIG = b"special:model.yml"
_STEP = re.compile(r"checkpoint-(\d+)")


def refuse(path: Path) -> None:
    """Refuse a file or a folder of another toolkit. Nothing in it is unpickled."""
    if path.is_file():
        if path.name in ("model.bin", "model.00.safetensors"):
            _refuse_by_files_in(path.parent)
        refuse_lfs_pointer(path)
        _refuse_file(path)
    elif path.is_dir() and not any(match for name in _OURS for match in path.glob(name)):
        _refuse_by_files_in(path)
        _refuse_trainer(path)
        for each in sorted(path.iterdir()):
            if each.suffix in _WEIGHTS and each.is_file():
                _refuse_file(each)


def refuse_by_files(subject: object, find: Callable[[str], object]) -> None:
    """For a folder, here or on the hub, that has no config of Transformers'."""
    for names, kind in _BY_FILES:
        if all(map(find, names[::-1])):  # the small file first, as finding may mean downloading
            raise SeqportError(f"{subject} is {kind}")


def refuse_part_of_a_checkpoint(file: Path) -> None:
    config = file.with_name("config.json")
    if config.is_file() and b'"model_type"' in config.read_bytes():
        raise SeqportError(
            f"{file} lies in a Transformers checkpoint; name its folder, "
            "or give --heads if it is a bare state dict"
        )


def _refuse_by_files_in(folder: Path) -> None:
    refuse_by_files(folder, lambda name: (folder / name).is_file())


def _refuse_trainer(folder: Path) -> None:
    steps = {int(m[1]): each for each in folder.iterdir() if (m := _STEP.fullmatch(each.name))}
    if steps:
        raise SeqportError(
            f"{folder} is a Trainer's output folder; name one of its checkpoints, such as the "
            f"last, {shlex.quote(str(steps[max(steps)]))}, and add --tokenizer if that has none"
        )


def _refuse_file(path: Path) -> None:
    if path.suffix == ".safetensors":
        return
    with contextlib.suppress(OSError, zipfile.BadZipFile, zlib.error):  # for `read_weights` to say
        if kind := _kind_of(path):
            raise SeqportError(f"{path} is {kind}")


def _kind_of(path: Path) -> str | None:
    if not zipfile.is_zipfile(path):  # PyTorch's before 1.6, or Marian's binary form
        with path.open("rb") as file:
            start = file.read(_MOST_READ)
        return _MARIAN if _MARIAN_CONFIG in start else _kind_of_pickle(start)
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith("Wemb.npy"):
                return _MARIAN
            if name.endswith("/data.pkl"):
                return _kind_of_pickle(archive.open(name).read(_MOST_READ))
    return None


def _kind_of_pickle(content: bytes) -> str | None:
    strings, stream = set[str](), io.BytesIO(content)
    with contextlib.suppress(ValueError):  # where the pickles end
        while True:
            strings.update(arg for _, arg, _ in pickletools.genops(stream) if isinstance(arg, str))
    return next((kind for needed, kind in _BY_STRINGS if needed <= strings), None)
