"""Describing what a bundle runs on, as its manifest records it. See docs/bundle.md."""

import re
from functools import cache
from pathlib import Path

from seqport.bundle.manifest import Platform
from seqport.runtime.backends.cuda.provider import gpu_name
from seqport.runtime.backends.kernels import Kernels
from seqport.runtime.backends.sessions import CPU, Device, onnxruntime

_VECTOR_SETS = "avx", "amx", "asimd", "sve", "i8mm"


def platform_of(device: Device, kernels: Kernels | None) -> Platform:
    hardware = instruction_sets() if device == CPU else gpu_name(device)
    return Platform(
        device.kind, hardware, str(kernels) if kernels else None, onnxruntime().__version__
    )


@cache
def instruction_sets() -> str:
    """The processor's vector instruction sets, as Linux names them. Elsewhere it is empty."""
    try:
        with Path("/proc/cpuinfo").open(encoding="ascii", errors="replace") as lines:
            flags = next((line for line in lines if re.match(r"(flags|Features)\s*:", line)), "")
    except OSError:
        return ""
    return " ".join(sorted({name for name in flags.split() if name.startswith(_VECTOR_SETS)}))
