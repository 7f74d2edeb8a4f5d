"""Choosing the device, and opening a bundle's graphs on it."""

import logging
from typing import Any

from seqport.bundle.manifest import (
    ALIGNER,
    DECODER,
    ENCODER,
    REARRANGE,
    SATURATION,
    WEIGHTS,
    Manifest,
)
from seqport.bundle.snapshot import Snapshot
from seqport.errors import SeqportError
from seqport.runtime.backends.aligner import Aligner
from seqport.runtime.backends.backend import Backend
from seqport.runtime.backends.cpu.backend import CpuBackend
from seqport.runtime.backends.cuda import provider
from seqport.runtime.backends.cuda.backend import CudaBackend
from seqport.runtime.backends.cuda.capture import Recorder
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.sessions import (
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
        device, reason = provider.find_gpu(name, manifest.precision), ""
    except DeviceUnavailable as error:
        if name != "auto":
            raise DeviceUnavailable(f"cannot use {name}: {error}") from error
        device, reason = CPU, f" ({str(error).partition(';')[0]})"
    if name == "auto":
        log.info("device: %s%s", device, reason)
    return device


def open_on_cpu(bundle: Snapshot, threads: int) -> Backend:
    # The decoder is the larger, and loading it first keeps the peak memory lower.
    decoder, encoder = (
        open_session(bundle, name, _cpu_options(bundle, threads)) for name in (DECODER, ENCODER)
    )
    return CpuBackend(Graphs(encoder, decoder), bundle.manifest, threads)


def aligner_of(bundle: Snapshot, threads: int) -> Aligner:
    return Aligner(lambda: open_session(bundle, ALIGNER, _cpu_options(bundle, threads)))


def open_on_cuda(bundle: Snapshot, device: Device, settings: RunSettings) -> Backend:
    if settings.cuda_graphs and runtime_version() < (1, 32):  # Gemm may free what a graph holds
        raise SeqportError("CUDA graphs need ONNX Runtime 1.32 or later")
    arena, buffers = _divide_memory(bundle.manifest, settings.gpu_memory_mb)
    options = provider.provider_options(device, settings, arena)
    capture = {"enable_cuda_graph": int(settings.cuda_graphs)}
    graphs = Graphs(
        open_session(bundle, ENCODER, session_options(), options),
        open_session(bundle, DECODER, session_options(), options | capture),
    )
    rearranger = open_session(bundle, REARRANGE, session_options(), options)
    recorder = Recorder() if settings.cuda_graphs else None
    return CudaBackend(graphs, rearranger, bundle.manifest, device, recorder, buffers)


def _cpu_options(bundle: Snapshot, threads: int) -> Any:
    options = session_options(threads)
    if SATURATION in bundle.files:
        [saturates] = open_session(bundle, SATURATION, session_options()).run(None, {})
        if saturates:  # use unsigned weights, whose kernel is exact everywhere and half as fast
            options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def _divide_memory(manifest: Manifest, limit_mb: int | None) -> tuple[int | None, int | None]:
    """Divide a limit between the two sessions' arenas, which hold the weights, and our buffers."""
    if limit_mb is None:
        return None, None
    weights = manifest.files[WEIGHTS].bytes
    spare = limit_mb * 2**20 - 2 * weights
    if spare <= 0:
        raise SeqportError(f"this bundle needs a GPU memory limit above {2 * weights >> 20} MB")
    return weights + spare // 4, spare // 2
