"""NVIDIA's bindings of the CUDA driver, with exceptions in place of status codes."""

from functools import cache
from typing import Any

from seqport.runtime.backends.sessions import DeviceUnavailable


class CudaError(RuntimeError):
    """The driver refused a call."""


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceUnavailable("cuda-bindings is missing; install seqport[cuda]") from error
    return driver


def checked(answer: tuple[Any, ...]) -> Any:
    """Every call answers with a status, and then its results. Return the first of those, if any."""
    if status := answer[0]:
        is_shortage = status == bindings().CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (MemoryError if is_shortage else CudaError)(status.name)
    return answer[1] if len(answer) > 1 else None
