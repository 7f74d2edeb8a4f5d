"""Choosing the device, and opening a bundle's graphs on it."""

import logging
from pathlib import Path
from typing import Any

from seqport.errors import SeqportError
from seqport.manifest import DECODER, ENCODER, REARRANGE, SATURATION, WEIGHTS, Manifest
from seqport.runtime import cuda
from seqport.runtime.buckets import BucketEngine
from seqport.runtime.capture import Recorder
from seqport.runtime.decoding import Engine
from seqport.runtime.graphs import Graphs
from seqport.runtime.host import HostEngine
from seqport.runtime.sessions import (
    CPU,
    Device,
    DeviceUnavailable,
    open_session,
    runtime_version,
    session_options,
)
from seqport.runtime.settings import RunSettings

log = logging.getLogger(__name__)


def choose_device(name: str, manifest: Manifest) -> Device:
    if name == "cpu":
        return CPU
    try:
        device, reason = cuda.find_gpu(name, manifest.precision), ""
    except DeviceUnavailable as error:
        if name != "auto":
            raise DeviceUnavailable(f"cannot use {name}: {error}") from error
        device, reason = CPU, f" ({str(error).partition(';')[0]})"
    if name == "auto":
        log.info("device: %s%s", device, reason)
    return device


def open_on_cpu(bundle: Path, manifest: Manifest, threads: int) -> Engine:
    options = cpu_options(bundle, threads)
    graphs = Graphs(*(open_session(bundle / name, options) for name in (ENCODER, DECODER)))
    return HostEngine(graphs, manifest, threads)


def cpu_options(bundle: Path, threads: int) -> Any:
    options, probe = session_options(threads), bundle / SATURATION
    if probe.exists() and open_session(probe, session_options()).run(None, {})[0]:
        # Unsigned weights, whose kernel is exact everywhere and half as fast.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def open_on_cuda(bundle: Path, manifest: Manifest, device: Device, settings: RunSettings) -> Engine:
    if settings.cuda_graphs and runtime_version() < (1, 32):  # Gemm may free what a graph holds
        raise SeqportError("CUDA graphs need ONNX Runtime 1.32 or later")
    arena, buffers = _share_memory(manifest, settings.gpu_memory_mb)
    options = cuda.provider_options(device, settings, arena)
    capture = {"enable_cuda_graph": int(settings.cuda_graphs)}
    graphs = Graphs(
        open_session(bundle / ENCODER, session_options(), options),
        open_session(bundle / DECODER, session_options(), options | capture),
    )
    rearranger = open_session(bundle / REARRANGE, session_options(), options)
    recorder = Recorder() if settings.cuda_graphs else None
    return BucketEngine(graphs, rearranger, manifest, device, recorder, buffers)


def _share_memory(manifest: Manifest, limit_mb: int | None) -> tuple[int | None, int | None]:
    """Divide a limit between the two sessions' arenas, which hold the weights, and our buffers."""
    if limit_mb is None:
        return None, None
    weights = manifest.files[WEIGHTS].bytes
    spare = limit_mb * 2**20 - 2 * weights
    if spare <= 0:
        raise SeqportError(f"this bundle needs a GPU memory limit above {2 * weights >> 20} MB")
    return weights + spare // 4, spare // 2
