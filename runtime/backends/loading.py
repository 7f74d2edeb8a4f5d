"""Choosing the device, and opening a bundle's graphs on it."""

import logging

from seqport.bundle.manifest import (
    ALIGNER,
    DECODER,
    ENCODER,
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
from seqport.runtime.backends.cuda.stream import stream_of
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.kernels import Kernels
from seqport.runtime.backends.sessions import (
    CPU,
    Device,
    DeviceUnavailable,
    Session,
    open_session,
    session_options,
)
from seqport.runtime.settings import RunSettings

log = logging.getLogger(__name__)


def choose_devices(name: str, manifest: Manifest) -> list[Device]:
    if name == "cpu":
        return [CPU]
    if name == "auto" and manifest.precision == "int8":
        log.info("device: cpu (int8 runs on the CPU only)")
        return [CPU]
    try:
        devices, reason = provider.find_gpus(name, manifest.precision), ""
    except DeviceUnavailable as error:
        if name != "auto":
            raise DeviceUnavailable(f"cannot use {name}: {error}") from error
        devices, reason = [CPU], f" ({str(error).partition(';')[0]})"
    if name == "auto":
        log.info("device: %s%s", devices[0], reason)
    return devices


def open_on_cpu(bundle: Snapshot, threads: int, kernels: Kernels | None = None) -> Backend:
    # The decoder is the larger, and loading it first keeps the peak memory lower.
    decoder, encoder = (_open_on_cpu(bundle, name, threads, kernels) for name in (DECODER, ENCODER))
    return CpuBackend(Graphs(encoder, decoder), bundle.manifest, threads, is_fused=bool(kernels))


def aligner_of(bundle: Snapshot, threads: int, kernels: Kernels | None) -> Aligner:
    return Aligner(lambda: _open_on_cpu(bundle, ALIGNER, threads, kernels))


def open_on_cuda(
    bundle: Snapshot, settings: RunSettings, kernels: Kernels | None, device: Device
) -> Backend:
    arena, buffers = _divide_memory(bundle.manifest, settings.gpu_memory_mb)
    stream = stream_of(device)
    cuda = provider.provider_options(device, stream.handle, settings, arena)

    def open_graph(name: str) -> Session:
        options = session_options()
        if kernels:
            options.register_custom_ops_library(str(kernels.path))
        return open_session(bundle, name, options, cuda)

    return CudaBackend(open_graph, bundle.manifest, stream, settings.cuda_graphs, buffers)


def _open_on_cpu(bundle: Snapshot, name: str, threads: int, kernels: Kernels | None) -> Session:
    options = session_options(threads)
    if kernels:
        options.register_custom_ops_library(str(kernels.path))
        # The kernels' threads spin between operators, and a second spinning pool would slow them.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if SATURATION in bundle.files:
        [saturates] = open_session(bundle, SATURATION, session_options()).run(None, {})
        if saturates:  # use unsigned weights, whose kernel is exact everywhere and half as fast
            options.add_session_config_entry("session.x64quantprecision", "1")
    return open_session(bundle, name, options)


def _divide_memory(manifest: Manifest, limit_mb: int | None) -> tuple[int | None, int | None]:
    """Divide a limit between the two sessions' arenas, which hold the weights, and our buffers."""
    if limit_mb is None:
        return None, None
    weights = manifest.files[WEIGHTS].bytes
    spare = limit_mb * 2**20 - 2 * weights
    if spare <= 0:
        raise SeqportError(f"this bundle needs a GPU memory limit above {2 * weights >> 20} MB")
    return weights + spare // 4, spare // 2
