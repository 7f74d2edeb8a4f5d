"""Export, verify, publish. Only what matched the eager model reaches the target folder."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

import numpy as np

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
    Limits,
    Manifest,
    MeasuredParity,
    Origin,
    Precision,
    Widths,
)
from seqport.bundle.notes import checked_notes
from seqport.errors import CheckFailed, SeqportError
from seqport.eval.parity.errors import COMFORTABLE_INT8, TOLERANCES, Errors, Tolerance
from seqport.eval.parity.probes import Probes
from seqport.export.alignment_heads import choose_heads, eager_cross_attention
from seqport.export.generate.graph import unsupported_default
from seqport.export.graphs import write_graphs
from seqport.export.int8.rounding import ROW_ERROR, STRICT_ROW_ERROR
from seqport.export.usual import measure_usual
from seqport.model.checkpoint import Checkpoint
from seqport.model.importers import Model, load_checkpoint
from seqport.options import ImportOptions
from seqport.runtime import RunSettings, SelfTest, Translator
from seqport.runtime.diagnostics import (
    choose_devices,
    cross_attention,
    onnxruntime,
    platform_in_use,
)
from seqport.text.codec import Codec
from seqport.text.languages import aliases_of

__all__ = ["Exported", "export"]

log = logging.getLogger(__name__)

DEFAULT_LIMIT = 1024  # tokens
HIGHEST_LIMIT = 16384
# Summed over a token's weights. Rounding moves sharp attention far, a wrong graph further.
_ATTENTION_ERROR = {"fp32": 0.002, "fp16": 0.1, "int8": 0.6}


@dataclasses.dataclass(frozen=True)
class Exported:
    manifest: Manifest
    parity: dict[str, Errors]  # by device
    sample: tuple[str, str]  # a source and its translation


def export(
    model: Model,
    bundle: str | os.PathLike[str],
    *,
    precision: Precision = "fp32",
    device: str = "auto",
    max_source_tokens: int | None = None,
    notes: Mapping[str, str] | None = None,
    **import_options: Any,
) -> Exported:
    """Write a verified bundle. Other keywords are the fields of `ImportOptions`, such as `heads`.

    It is verified on the CPU, and also on `device` if that is or finds a GPU. `notes` go in the
    manifest, and from there into reports.
    """
    refuse_upload(bundle)
    notes = checked_notes({} if notes is None else notes)
    _require_replaceable(Path(bundle))
    if precision not in get_args(Precision):
        raise SeqportError(f"the precision is one of {', '.join(get_args(Precision))}")
    settings = RunSettings(device=device)
    for name in "source_vocab", "target_vocab":
        import_options[name] = import_options.get(name) and os.path.abspath(import_options[name])
    for name in "adapter", "tokenizer":
        import_options[name] = import_options.get(name) and _anchored(import_options[name])
    location, given = str(model), ImportOptions(**import_options)
    log.info("loading %s", location)
    checkpoint = load_checkpoint(model, given)
    chosen = {"source_lang": checkpoint.source_lang, "target_lang": checkpoint.target_lang}
    if (
        (languages := checkpoint.languages)
        and languages.source_tag != "none"
        and None in chosen.values()
    ):
        # Each call will name its languages. Any two serve to verify the graphs.
        stand_ins = zip(chosen.items(), languages.ids, strict=False)
        trial: Any = {name: code or stand_in for (name, code), stand_in in stand_ins}
        checkpoint = load_checkpoint(model, dataclasses.replace(given, **trial))
    origin = Origin(
        location=_anchored(location),
        family=checkpoint.family,
        parameters=sum(parameter.numel() for parameter in checkpoint.model.parameters()),
        hints=given,
        sha256=checkpoint.sha256,
        revision=checkpoint.revision,
    )
    manifest = _describe(checkpoint, origin, precision, max_source_tokens)
    manifest = dataclasses.replace(manifest, notes=notes)
    if precision == "int8":
        manifest = dataclasses.replace(manifest, int8_form="quick")
    if precision != "fp32":
        manifest = dataclasses.replace(manifest, operators=OPERATORS_VERSION)
    devices = dict.fromkeys(["cpu", str(choose_devices(settings.device, manifest)[0])])
    with replacing_folder(Path(bundle)) as staged:
        for name, content in checkpoint.files.items():
            (staged / name).write_bytes(content)
        codec = Codec(checkpoint.files, manifest)
        probes, heads = (
            Probes(codec, checkpoint.oracle),
            choose_heads(checkpoint.model, checkpoint.oracle, codec),
        )
        log.info("tracing %s parameters to %s", f"{origin.parameters:,}", precision)
        one_call = _one_call_graphs(dataclasses.replace(manifest, **chosen))  # type: ignore[arg-type]
        _write(checkpoint, manifest, staged, probes, heads, one_call)
        exported = _verify(checkpoint, probes, heads, staged, list(devices))
        usual = None if None in chosen.values() else exported.manifest.usual
        manifest = _seal(dataclasses.replace(exported.manifest, usual=usual, **chosen), staged)  # type: ignore[arg-type]
        _require_replaceable(Path(bundle))
    return dataclasses.replace(exported, manifest=manifest)


def _anchored(location: str | os.PathLike[str]) -> str:
    """Make a path absolute, also in `file.py:build`, and leave a Hugging Face id alone."""
    name = os.fspath(location)
    is_path = os.path.exists(name) or os.path.exists(name.rpartition(":")[0])
    return os.path.abspath(name) if is_path else name


def _describe(
    checkpoint: Checkpoint, origin: Origin, precision: Precision, source_tokens: int | None
) -> Manifest:
    config = checkpoint.model.config
    positions = min(config.max_positions or HIGHEST_LIMIT, HIGHEST_LIMIT)
    special = checkpoint.special_ids
    fewest = len(special.before_source) + len(special.after_source) + 1
    if source_tokens is not None and not fewest <= source_tokens <= positions:
        raise SeqportError(
            f"--max-source-tokens must be from {fewest} to {positions} for this model"
        )
    limits = Limits(
        source_tokens=source_tokens or min(positions, DEFAULT_LIMIT),
        new_tokens=min(positions, max(DEFAULT_LIMIT, source_tokens or 0)),
    )
    tools = {name: metadata.version(name) for name in ("torch", "onnx", "onnxscript")}
    manifest = Manifest(
        model=origin,
        precision=precision,
        source_lang=checkpoint.source_lang,
        target_lang=checkpoint.target_lang,
        languages=checkpoint.languages,
        prefix=checkpoint.prefix,
        source_vocabulary=checkpoint.source_vocabulary,
        target_vocabulary=checkpoint.target_vocabulary,
        special_ids=special,
        limits=limits,
        widths=Widths(config.heads, config.widest_activation),
        search=checkpoint.search.replace(
            max_new_tokens=min(checkpoint.search.max_new_tokens, limits.new_tokens)
        ),
        tools={"seqport": seqport.__version__, **tools, "onnxruntime": onnxruntime().__version__},
    )
    table = manifest.language_table
    return dataclasses.replace(manifest, language_aliases=aliases_of(table.source, table.target))


def _one_call_graphs(manifest: Manifest) -> list[str]:
    """Name the graphs of the whole search that can honour a bundle's defaults."""
    names = []
    for name in GENERATE, GENERATE_BY_ROW:
        if cause := unsupported_default(manifest, by_row=name == GENERATE_BY_ROW):
            log.info("%s is left out, since it cannot honour %s", name, cause)
        else:
            names.append(name)
    return names


def _write(
    checkpoint: Checkpoint,
    manifest: Manifest,
    staged: Path,
    probes: Probes,
    heads: Floats,
    one_call: list[str],
) -> None:
    """Write the graphs. int8 falls back to slower forms, until one is close enough."""
    samples = [] if manifest.precision == "fp32" else probes.calibration

    def write(manifest: Manifest, row_error: float = ROW_ERROR) -> None:
        write_graphs(checkpoint.model, manifest, staged, samples, heads, row_error, one_call)
        _seal(manifest, staged)

    def is_within(tolerance: Tolerance) -> bool:
        with Translator(staged, "cpu", workers=1) as translator:
            return probes.measure(translator).within(tolerance)

    write(manifest)
    if manifest.int8_form != "quick" or is_within(COMFORTABLE_INT8):
        return
    log.info("int8's quick form is too coarse for this model; tracing its careful form")
    write(careful := dataclasses.replace(manifest, int8_form="careful"))
    if not is_within(TOLERANCES["int8"]):
        log.info("so is its careful form; tracing it with more layers in fp32")
        write(careful, STRICT_ROW_ERROR)


def _verify(
    checkpoint: Checkpoint, probes: Probes, heads: Floats, staged: Path, devices: list[str]
) -> Exported:
    errors: dict[str, Errors] = {}
    platforms = []
    for device in devices:
        log.info("verifying on %s", device)
        with ExitStack() as opened:
            translator = opened.enter_context(Translator(staged, device, workers=1))
            ways = [translator]
            errors[device] = probes.verify(translator)
            if translator.kernels:  # it must also be right where they are not installed
                stock = Translator(staged, device, workers=1, kernels=False)
                ways.append(opened.enter_context(stock))
                probes.verify(stock)
            if device == "cpu":
                selftest = SelfTest.record(ways, probes.texts)
                selftest.write(staged)
                usual = measure_usual(translator)
                sample = probes.texts[0], translator.translate(probes.texts[:1], raw=True)[0].text
            for way in ways:
                selftest.run(way)
                platforms.append(platform_in_use(way))
            for name in GENERATE, GENERATE_BY_ROW:
                if device == "cpu" and name in translator.manifest.files:
                    selftest.run_in_one_call(translator, name)
            _verify_aligner(checkpoint, translator, probes.texts[-1], heads)
    parity = {
        device.partition(":")[0]: MeasuredParity(found.max_error, found.mean_error)
        for device, found in errors.items()
    }
    manifest = dataclasses.replace(
        translator.manifest,
        verified_on=tuple(parity),
        platforms=tuple(platforms),
        parity=parity,
        usual=usual,
    )
    return Exported(manifest, errors, sample)


def _verify_aligner(
    checkpoint: Checkpoint, translator: Translator, text: str, heads: Floats
) -> None:
    source, special = translator.codec.encode(text, truncate=True).ids, checkpoint.special_ids
    source = [i for i in source if i != special.pad]
    greedy = translator.options.deterministic(
        beams=1, max_new_tokens=min(20, translator.options.max_new_tokens)
    )
    inputs = [special.start, *translator.translate([source], greedy)[0].token_ids][
        : greedy.max_new_tokens
    ]
    expected = np.tensordot(heads, eager_cross_attention(checkpoint.model, source, inputs))
    error = np.abs(cross_attention(translator, source, inputs) - expected).sum(1).mean()
    if not error <= _ATTENTION_ERROR[translator.manifest.precision]:
        raise CheckFailed(f"the aligner's attention is off from the eager model's by {error:.2g}")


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
