"""The eager model's outputs, cached on disk because they are the slowest part of an evaluation."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import tempfile
import time
import zipfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import seqport
from seqport.arrays import Ids
from seqport.eval.parity import eager
from seqport.eval.parity.eager import Expected
from seqport.options import SearchOptions
from seqport.progress import progress_bar

if TYPE_CHECKING:
    from seqport.model.checkpoint import Checkpoint

log = logging.getLogger(__name__)

_LAYOUT = 1


class EagerRun(NamedTuple):
    lines: list[Expected]
    seconds: float


def run_eagerly(
    checkpoint: Checkpoint,
    sources: Sequence[Ids],
    options: SearchOptions,
    likely_lengths: Sequence[int],
    cache: bool,
) -> EagerRun:
    oracle = checkpoint.oracle
    path = _path(checkpoint, sources, options) if cache and oracle.identity else None
    if path:
        with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return _read(path)
    oracle.logits([[oracle.special.end[0]]], [[oracle.special.start]])  # loading is not timed
    with progress_bar(len(sources), "lines", label="eager") as progress:
        began = time.perf_counter()
        lines = eager.search_and_score(oracle, sources, options, likely_lengths, progress)
        run = EagerRun(lines, time.perf_counter() - began)
    try:
        if path:
            _write(path, run)
    except OSError as error:
        log.warning("the eager outputs are not cached: %s", error)
    return run


def _path(checkpoint: Checkpoint, sources: Sequence[Ids], options: SearchOptions) -> Path:
    oracle, versions = checkpoint.oracle, [metadata.version("torch"), seqport.__version__]
    key = hashlib.sha256(
        repr([_LAYOUT, versions, oracle.identity, oracle.special, options, sources]).encode()
    )
    for tensor in checkpoint.model.state_dict().values():
        key.update(tensor.contiguous().numpy().data)
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "seqport")
    return Path(os.environ.get("SEQPORT_CACHE") or usual, f"eager-{key.hexdigest()}.npz")


def _read(path: Path) -> EagerRun:
    with path.open("rb") as stream, np.load(stream) as stored:
        ids, log_probs = (
            np.split(stored[name], stored["ends"][:-1]) for name in ("ids", "log_probs")
        )
        lines = [Expected(i[:, -1].tolist(), i, p) for i, p in zip(ids, log_probs, strict=True)]
        return EagerRun(lines, float(stored["seconds"]))


def _write(path: Path, run: EagerRun) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        np.savez(
            Path(scratch, path.name),
            ends=np.cumsum([len(line.ids) for line in run.lines]),
            ids=np.concatenate([line.scored_ids for line in run.lines if line.ids]),
            log_probs=np.concatenate([line.log_probs for line in run.lines if line.ids]),
            seconds=run.seconds,
        )
        Path(scratch, path.name).replace(path)
