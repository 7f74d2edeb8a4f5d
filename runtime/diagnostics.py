"""The entry points through which export and the gate look inside a bundle."""

import dataclasses
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Floats, Ids, Ints
from seqport.bundle.manifest import DECODER, ENCODER, Platform
from seqport.options import SearchOptions
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.loading import choose_devices, open_on_cpu
from seqport.runtime.backends.platforms import platform_of
from seqport.runtime.backends.sessions import Session, create_session, onnxruntime, session_options
from seqport.runtime.backends.unbound import Tensors, run_unbound
from seqport.runtime.jobs import outcome_of, run_in_order
from seqport.runtime.search.alignment import Alignment
from seqport.runtime.search.base import Task
from seqport.runtime.search.generation import Generation
from seqport.runtime.search.teacher_forcing import ForcedTarget, StepScores
from seqport.runtime.settings import available_cores
from seqport.runtime.translator import Translator

__all__ = [
    "ForcedTarget",
    "StepScores",
    "Tensors",
    "choose_devices",
    "cross_attention",
    "encoder_output",
    "memory_names",
    "noisy_outputs",
    "onnxruntime",
    "platform_in_use",
    "state_width",
    "teacher_force",
    "threads_in_use",
    "trace_bundle",
    "trace_folder",
]


def teacher_force(translator: Translator, targets: Sequence[ForcedTarget]) -> list[StepScores]:
    """Score given targets step by step, with the cached decoder."""
    return _run(translator, targets)


def noisy_outputs(
    translator: Translator,
    sources: Sequence[Ids],
    options: SearchOptions,
    noise: float,
    seed: int,
    streams: Sequence[int] | None = None,
) -> list[list[int]]:
    """Search with Gaussian noise on the logits, which changes an output only at a near-tie.

    Each source has its own stream of noise. They are numbered from 0, unless `streams` is given.
    """
    config = dataclasses.replace(translator.processor(options).config, noise=noise)
    numbered = zip(streams or range(len(sources)), sources, strict=True)
    tasks = [Generation(source, config, (seed, number)) for number, source in numbered]
    outputs = (best.ids for best, *_ in _run(translator, tasks))
    return [ids[:-1] if ids[-1] in config.special.end else ids for ids in outputs]


def cross_attention(translator: Translator, source: Ids, inputs: Ids) -> Floats:
    """Return the aligner's [inputs, source] weights."""
    return _run(translator, [Alignment(source, inputs)])[0]


def platform_in_use(translator: Translator) -> Platform:
    return platform_of(translator.workers.devices[0], translator.workers.kernels)


def threads_in_use(translator: Translator) -> int:
    return translator.workers.settings.threads or available_cores()


def memory_names(translator: Translator) -> list[str]:
    return _graphs(translator).memory_names


def state_width(translator: Translator) -> int:
    """Count the values that the KV cache holds for one token, in all layers."""
    return math.prod(_graphs(translator).state_shape(1, 1))


def encoder_output(translator: Translator, ids: Ints, mask: Bools) -> list[NDArray[Any]]:
    """Return each layer's cross-attention keys and values, as [batch, length, width] floats."""
    graphs, feed = _graphs(translator), {"source_ids": ids, "source_mask": mask}
    outputs = translator.workers.call(lambda: graphs.encoder.run(graphs.memory_names, feed))
    named = zip(graphs.memory_names, outputs, strict=True)
    return [_as_floats(graphs.encoder, name, value) for name, value in named]


def trace_bundle(
    translator: Translator, graphs: Mapping[str, bytes], source: Ids, inputs: Ids, width: int
) -> tuple[Tensors, list[Tensors]]:
    """Teacher-force one sentence on the CPU, with `graphs` in place of the bundle's own.

    Return all the encoder's outputs, and all the decoder's at each step. Every id is wanted.
    """
    bundle = dataclasses.replace(translator.bundle, files=translator.bundle.files | dict(graphs))
    opened, pad_id = (
        open_on_cpu(bundle, 1, translator.workers.kernels).graphs,
        bundle.manifest.special_ids.pad,
    )
    every_id = range(bundle.manifest.target_vocabulary.size)
    encoded, *steps = run_unbound(opened, source, inputs, pad_id, width, wanted=every_id)
    encoded |= {n: _as_floats(opened.encoder, n, encoded[n]) for n in opened.memory_names}
    return encoded, steps


def trace_folder(
    folder: Path, pairs: Iterable[tuple[Ids, Ids]], pad_id: int | None, threads: int
) -> Iterator[tuple[str, Tensors]]:
    """Teacher-force graphs that are not a bundle yet. Yield each run's graph name and outputs."""
    options = session_options(threads)
    graphs = Graphs(*(create_session(folder / n, folder / n, options) for n in (ENCODER, DECODER)))
    for source, inputs in pairs:
        for step, tensors in enumerate(run_unbound(graphs, source, inputs, pad_id)):
            yield DECODER if step else ENCODER, tensors


def _run(translator: Translator, tasks: Sequence[Task]) -> list[Any]:
    plans = map(outcome_of, tasks)
    return list(run_in_order(translator.workers, plans, tasks[0].beams)) if tasks else []


def _graphs(translator: Translator) -> Graphs:
    return translator.workers.engine.backends[0].graphs


def _as_floats(encoder: Session, name: str, value: NDArray[Any]) -> NDArray[Any]:
    value = np.moveaxis(value, -2, 1).reshape(len(value), value.shape[-2], -1)
    if np.issubdtype(value.dtype, np.floating):
        return value
    quantization = json.loads(encoder.get_modelmeta().custom_metadata_map[f"seqport.{name}"])
    zero_points, scales = (np.array(quantization[key], "f") for key in ("zero", "steps"))
    return np.multiply(value - zero_points, scales)
