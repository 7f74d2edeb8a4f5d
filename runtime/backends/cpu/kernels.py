"""The fused kernels of the package seqport-kernels, where it is installed. See docs/kernels.md."""

import ctypes
import logging
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from seqport.bundle.manifest import Manifest
from seqport.runtime.settings import RunSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kernels:
    path: Path
    version: int
    instruction_set: str
    use_threads: Any  # sets how many the calling thread's operators use


def kernels_for(manifest: Manifest, settings: RunSettings) -> Kernels | None:
    return _matching(manifest.operators) if manifest.operators and settings.kernels else None


@cache
def _matching(version: int) -> Kernels | None:
    if (kernels := _installed()) and kernels.version != version:
        log.warning(
            "seqport-kernels has version %d of the operators, and this bundle needs %d; "
            "it will run without them, and slower",
            *(kernels.version, version),
        )
        return None
    return kernels


def _installed() -> Kernels | None:
    try:
        from seqport_kernels import LIBRARY

        library = ctypes.PyDLL(str(LIBRARY))  # its calls are too short to release the GIL for
    except ImportError:
        return None
    except OSError as error:
        log.warning("seqport-kernels does not load, so int8 will be slower: %s", error)
        return None
    library.seqport_kernels_instruction_set.restype = ctypes.c_char_p
    if not (name := library.seqport_kernels_instruction_set()):
        if (asked := os.environ.get("SEQPORT_KERNELS") or "off") != "off":
            log.warning(
                "SEQPORT_KERNELS=%.40r is not off, or an instruction set that this processor has, "
                "such as avx2; the kernels are not used",
                asked,
            )
        return None
    version, use_threads = library.seqport_kernels_version(), library.seqport_kernels_use_threads
    return Kernels(LIBRARY, version, name.decode(), use_threads)
