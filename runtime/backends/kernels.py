"""The fused kernels of the package seqport-kernels, where it is installed. See docs/kernels.md."""

import ctypes
import importlib.util
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seqport.bundle.manifest import OPERATORS_VERSION, Manifest
from seqport.runtime.backends.cuda import provider
from seqport.runtime.backends.sessions import CPU, Device
from seqport.runtime.settings import RunSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kernels:
    path: Path
    instruction_set: str  # such as avx2, or cuda
    build: str
    use_threads: Callable[[int], object]  # sets how many the calling thread's operators use

    def __str__(self) -> str:
        return f"{self.instruction_set} {self.build}"


def kernels_for(
    manifest: Manifest, settings: RunSettings, devices: Sequence[Device] = (CPU,)
) -> Kernels | None:
    if not _are_wanted(manifest, settings, devices):
        return None
    path = _installed(max(manifest.operators or 0, OPERATORS_VERSION))
    if path is None:
        return None
    return _for_cpu(path) if devices[0] == CPU else _for_gpus(path, tuple(devices))


def are_missing(manifest: Manifest, settings: RunSettings, devices: Sequence[Device]) -> bool:
    """Return whether the kernels would be used, were their package installed."""
    is_absent = importlib.util.find_spec("seqport_kernels") is None
    return is_absent and _are_wanted(manifest, settings, devices)


def _are_wanted(manifest: Manifest, settings: RunSettings, devices: Sequence[Device]) -> bool:
    """There are kernels for int8 on the CPU, and for fp16 on CUDA."""
    if not manifest.operators or manifest.precision != ("int8" if devices[0] == CPU else "fp16"):
        return False
    return settings.kernels and os.environ.get("SEQPORT_KERNELS") != "off"


@cache
def _installed(needed: int) -> Path | None:
    try:
        from seqport_kernels import LIBRARY

        version = ctypes.CDLL(str(LIBRARY)).seqport_kernels_version()
    except ImportError:
        return None
    except OSError as error:
        log.warning("seqport-kernels does not load, so this bundle will be slower: %s", error)
        return None
    if version < needed:
        log.warning(
            "seqport-kernels has version %d of the operators, and this bundle needs %d; "
            "it will run without them, and slower, until you upgrade seqport-kernels",
            *(version, needed),
        )
        return None
    return LIBRARY


@cache
def _for_cpu(path: Path) -> Kernels | None:
    if name := _text_of(path, "seqport_kernels_instruction_set"):
        return _described(path, name)
    if asked := os.environ.get("SEQPORT_KERNELS"):
        log.warning(
            "SEQPORT_KERNELS=%.40r is not off, or an instruction set that this processor has, "
            "such as avx2; the kernels are not used",
            asked,
        )
    return None


@cache
def _for_gpus(path: Path, devices: tuple[Device, ...]) -> Kernels | None:
    provider.load_compiler()
    for device in devices:
        if reason := _text_of(path, "seqport_kernels_load_cuda", device.index):
            log.warning("the CUDA kernels do not load (%s); using stock operators", reason)
            return None
    return _described(path, "cuda")


def _described(path: Path, instruction_set: str) -> Kernels:
    # This call is made at every step, and is too short to release the GIL for.
    use_threads = ctypes.PyDLL(str(path)).seqport_kernels_use_threads
    return Kernels(path, instruction_set, _text_of(path, "seqport_kernels_build"), use_threads)


def _text_of(path: Path, name: str, *arguments: int) -> str:
    """Call a function of the library that returns a string. NULL gives an empty one."""
    function = getattr(ctypes.CDLL(str(path)), name)
    function.restype = ctypes.c_char_p
    return (function(*arguments) or b"").decode()
