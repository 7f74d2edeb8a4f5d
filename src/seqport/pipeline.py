"""Export, verify, publish. Only what matched the eager model reaches the target folder."""

import dataclasses
import gc
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

import seqport
from seqport.arrays import Floats
from seqport.bundle.files import replacing_folder
from seqport.bundle.location import refuse_upload
from seqport.bundle.manifest import (
    GENERATE,
    GENERATE_BY_ROW,
    MANIFEST,
    OPERATORS_VERSION,
    FileRecord,
    Languages,
    Limits,
    Manifest,
    Origin,
    Precision,
    Widths,
)
from seqport.bundle.notes import checked_notes
from seqport.errors import SeqportError
from seqport.eval.parity.probes import Probes
from seqport.export.alignment_heads import choose_heads, eager_cross_attention, swap_words
from seqport.export.generate.graph import unsupported_default
from seqport.export.graphs import write_graphs
from seqport.fields import settings_of
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import Model, load_checkpoint
from seqport.model.onednn import linear_on_onednn
from seqport.options import NOT_STORED, ImportOptions, SearchOptions
from seqport.progress import silenced_libraries
from seqport.runtime import RunSettings, available_cores
from seqport.runtime.diagnostics import choose_devices, onnxruntime
from seqport.text.codec import Codec
from seqport.text.languages import aliases_of
from seqport.verification import Exported, Verifier

__all__ = ["Exported", "export"]

log = logging.getLogger(__name__)

DEFAULT_LIMIT = 1024  # tokens
HIGHEST_LIMIT = 16384


def export(
    model: Model,
    bundle: str | os.PathLike[str],
    *,
    precision: Precision = "fp32",
    device: str = "auto",
    threads: int | None = None,
    max_source_tokens: int | None = None,
    notes: Mapping[str, str] | None = None,
    **options: Any,
) -> Exported:
    """Write a verified bundle.

    Other keywords are the fields of `ImportOptions`, such as `heads`, or those of `SearchOptions`,
    such as `beams`, which replace the checkpoint's defaults.

    It is verified on the CPU, and also on `device` if that is or finds a GPU. `threads` bounds
    PyTorch and ONNX Runtime. `notes` go in the manifest, and from there into reports.
    """
    refuse_upload(bundle)
    notes = checked_notes({} if notes is None else notes)
    _require_replaceable(Path(bundle))
    if precision not in get_args(Precision):
        raise SeqportError(f"the precision is one of {', '.join(get_args(Precision))}")
    settings = RunSettings(device=device, threads=threads)
    search = {k: options[k] for k in settings_of(SearchOptions) if k in options.keys() - NOT_STORED}
    import_options = {name: value for name, value in options.items() if name not in search}
    if unknown := import_options.keys() - settings_of(ImportOptions):
        raise SeqportError(f"export has no option {', '.join(sorted(unknown))}")
    for name in "source_vocab", "target_vocab":
        import_options[name] = import_options.get(name) and os.path.abspath(import_options[name])
    for name in "adapter", "tokenizer":
        import_options[name] = import_options.get(name) and _anchored(import_options[name])
    given = ImportOptions(**import_options)
    threads = threads or min(available_cores(), torch.get_num_threads())
    with silenced_libraries(), _torch_threads(threads):
        request = _Request(precision, max_source_tokens, search, notes, settings.device, threads)
        return _export(model, given, Path(bundle), request)


@dataclasses.dataclass(frozen=True)
class _Request:
    precision: Precision
    max_source_tokens: int | None
    search: dict[str, Any]  # changes to the checkpoint's options
    notes: dict[str, str]
    device: str
    threads: int


def _export(model: Model, given: ImportOptions, bundle: Path, request: _Request) -> Exported:
    log.info("loading %s", model)
    loaded = load_checkpoint(model, given)
    proves_search = loaded.is_discovered or request.search
    checkpoint, own = _with_both_languages(loaded)
    origin = Origin(
        location=_anchored(str(model)),
        family=checkpoint.family,
        parameters=sum(parameter.numel() for parameter in checkpoint.model.parameters()),
        hints=given,
        sha256=checkpoint.sha256,
        revision=checkpoint.revision,
    )
    manifest = _describe(checkpoint, origin, request)
    devices = dict.fromkeys(["cpu", str(choose_devices(request.device, manifest)[0])])
    with replacing_folder(bundle) as staged:
        for name, content in checkpoint.files.items():
            (staged / name).write_bytes(content)
        probes, heads = _run_eagerly(checkpoint, manifest)
        source, inputs = probes.pair
        [by_head] = eager_cross_attention(checkpoint.model, [source], [inputs])
        attention = np.einsum("lh,lhts->ts", heads, by_head)
        verifier = Verifier(probes, attention, list(devices), request.threads)
        log.info("converting %s parameters to %s", f"{origin.parameters:,}", request.precision)
        one_call = _one_call_graphs(dataclasses.replace(manifest, **own))
        write_graphs(checkpoint.model, manifest, staged, probes.calibration, heads, one_call)
        _seal(manifest, staged)
        oracle = checkpoint.oracle
        del checkpoint, loaded  # its weights would otherwise stay in memory beside the bundle's
        gc.collect()
        exported = verifier.verify(staged)
        if proves_search:
            verifier.verify_search(staged, oracle)
        manifest = _seal(dataclasses.replace(exported.manifest, **own), staged)
        _require_replaceable(bundle)
    return dataclasses.replace(exported, manifest=manifest)


@contextmanager
def _torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _with_both_languages(checkpoint: Checkpoint) -> tuple[Checkpoint, dict[str, Any]]:
    """Where each call will name a language, any serves to verify the graphs.

    Return the checkpoint to verify, and the fields of the manifest to put back afterwards.
    """
    languages, source, target = checkpoint.languages, checkpoint.source_lang, checkpoint.target_lang
    if not (languages and checkpoint.between):
        return checkpoint, {}
    first, second, *_ = *languages.ids, *languages.ids
    trial = source or (None if languages.source_tag == "none" else first), target or second
    if trial == (source, target):
        return checkpoint, {}
    own: dict[str, Any] = {"source_lang": source, "target_lang": target, "usual": None}
    if languages.target_tag == "source":
        own |= {"special_ids": checkpoint.special_ids}
    return checkpoint.between(*trial), own


def _run_eagerly(checkpoint: Checkpoint, manifest: Manifest) -> tuple[Probes, Floats]:
    """Return the probes and the alignment heads. The oracle's weights are freed before ours run."""
    codec, oracle = Codec(checkpoint.files, manifest), checkpoint.oracle
    log.info("running the eager model on the probes")
    probes = Probes(codec, oracle, calibrate=manifest.precision != "fp32")
    log.info("choosing the alignment heads")
    swaps = swap_words(oracle, codec)
    oracle.unload()
    with linear_on_onednn():
        return probes, choose_heads(checkpoint.model, swaps)


def _anchored(location: str | os.PathLike[str]) -> str:
    """Make a path absolute, also in `file.py:build`, and leave a Hugging Face id alone."""
    name = os.fspath(location)
    is_path = os.path.exists(name) or os.path.exists(name.rpartition(":")[0])
    return os.path.abspath(name) if is_path else name


def _describe(checkpoint: Checkpoint, origin: Origin, request: _Request) -> Manifest:
    config, source_tokens = checkpoint.model.config, request.max_source_tokens
    positions = min(HIGHEST_LIMIT, *(each.max_positions or HIGHEST_LIMIT for each in config.stacks))
    special = checkpoint.special_ids
    fewest = len(special.before_source) + len(special.after_source) + 1
    if source_tokens is not None and not fewest <= source_tokens <= positions:
        raise SeqportError(
            f"--max-source-tokens must be from {fewest} to {positions} for this model"
        )
    new_tokens = min(positions, max(DEFAULT_LIMIT, source_tokens or 0))
    usual_length = min(checkpoint.search.max_new_tokens, new_tokens)
    search = _changed(checkpoint.search.replace(max_new_tokens=usual_length), request.search)
    limits = Limits(
        source_tokens=source_tokens or min(positions, DEFAULT_LIMIT),
        new_tokens=min(positions, max(new_tokens, search.max_new_tokens)),
    )
    tools = {name: metadata.version(name) for name in ("torch", "onnx", "onnxscript")}
    manifest = Manifest(
        model=origin,
        notes=request.notes,
        precision=request.precision,
        operators=None if request.precision == "fp32" else OPERATORS_VERSION,
        source_lang=checkpoint.source_lang,
        target_lang=checkpoint.target_lang,
        languages=checkpoint.languages,
        source_langs=checkpoint.source_langs,
        prose=_is_prose(checkpoint.languages),
        prefix=checkpoint.prefix,
        source_vocabulary=checkpoint.source_vocabulary,
        target_vocabulary=checkpoint.target_vocabulary,
        special_ids=special,
        limits=limits,
        widths=Widths(
            max(each.heads for each in config.stacks),
            max(each.widest_activation for each in config.stacks),
        ),
        search=search,
        tools={"seqport": seqport.__version__, **tools, "onnxruntime": onnxruntime().__version__},
    )
    table = manifest.language_table
    return dataclasses.replace(manifest, language_aliases=aliases_of(table.source, table.target))


def _is_prose(languages: Languages | None) -> bool:
    """PLBart's tags are for `java` and `python`, which have no sentences."""
    return not languages or not {"java", "python"} <= languages.ids.keys()


def _changed(own: SearchOptions, changes: dict[str, Any]) -> SearchOptions:
    search = own.replace(**changes)
    if not search.sample and changes.keys() & {"temperature", "top_k", "top_p", "seed"}:
        raise SeqportError("temperature, top_k, top_p and seed do nothing without sample")
    return search


def _one_call_graphs(manifest: Manifest) -> list[str]:
    """Name the graphs of the whole search that can honour a bundle's defaults."""
    names = []
    for name in GENERATE, GENERATE_BY_ROW:
        if cause := unsupported_default(manifest, by_row=name == GENERATE_BY_ROW):
            log.info("%s is left out, since it cannot honour %s", name, cause)
        else:
            names.append(name)
    return names


def _seal(manifest: Manifest, staged: Path) -> Manifest:
    paths = [path for path in sorted(staged.iterdir()) if path.name != MANIFEST]
    files = {path.name: manifest.files.get(path.name) or FileRecord.of(path) for path in paths}
    sealed = dataclasses.replace(manifest, files=files)
    sealed.write(staged)
    return sealed


def _require_replaceable(target: Path) -> None:
    """Only an empty folder may go, or a bundle that holds nothing but its own files."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    own = Manifest.listed_files(target)
    if own is None:
        raise SeqportError(f"{target} exists and is not a bundle, so it will not be replaced")
    if others := sorted({path.name for path in target.iterdir()} - own - {".DS_Store"}):
        raise SeqportError(f"{target} also holds {', '.join(others)}, so it will not be replaced")
