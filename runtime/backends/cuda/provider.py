"""Finding out whether CUDA can be used, and if not, what to do about it."""

import contextlib
import ctypes
import io
import re
import sys
import threading
from pathlib import Path

from seqport.bundle.manifest import Precision
from seqport.runtime.backends.sessions import CUDA_PROVIDER, Device, DeviceUnavailable, onnxruntime
from seqport.runtime.settings import RunSettings

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_ATTENTION_WITHOUT_CUDNN = 19  # flash, memory-efficient and plain kernels
_REDIRECTING = threading.Lock()  # overlapping redirections would lose standard output for good


def find_gpu(name: str, precision: Precision) -> Device:
    """Return the GPU that `name` means, or raise `DeviceUnavailable` with the cause and cure."""
    if precision == "int8":
        raise DeviceUnavailable(
            "CUDA lacks an int8 bundle's operators; export with --precision fp16 for a GPU"
        )
    if CUDA_PROVIDER not in onnxruntime().get_available_providers():
        raise DeviceUnavailable(
            "this ONNX Runtime is the CPU build; uninstall onnxruntime and install seqport[cuda]"
        )
    device, count = Device("cuda", int(name.partition(":")[2] or 0)), _count_gpus()
    if device.index >= count:
        raise DeviceUnavailable(f"there is no {device}: the NVIDIA driver sees {count} GPU(s)")
    _load_libraries()
    return device


def provider_options(device: Device, settings: RunSettings, arena: int | None) -> dict[str, object]:
    options: dict[str, object] = {
        "device_id": device.index,
        "use_tf32": int(settings.tf32),
        "sdpa_kernel": _ATTENTION_WITHOUT_CUDNN,
    }
    if arena is not None:
        options |= {"gpu_mem_limit": arena, "arena_extend_strategy": "kSameAsRequested"}
    return options


def _count_gpus() -> int:
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        raise DeviceUnavailable(
            f"{_DRIVER} is missing; install the NVIDIA driver, or give the container a GPU"
        ) from None
    count = ctypes.c_int(0)
    if status := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        raise DeviceUnavailable(
            f"the NVIDIA driver finds no GPU (error {status}); "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return count.value


def _load_libraries() -> None:
    """ONNX Runtime would only log a missing library, and carry on without the GPU."""
    if _missing_library() is None:
        return
    with _REDIRECTING, contextlib.redirect_stdout(io.StringIO()):
        onnxruntime().preload_dlls()  # NVIDIA's libraries from pip
    if missing := _missing_library():
        raise DeviceUnavailable(
            f"{missing} is missing; install seqport[cuda], or put CUDA on LD_LIBRARY_PATH"
        )


def _missing_library() -> str | None:
    if sys.platform != "linux":
        return None
    provider = Path(onnxruntime().__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
    with provider.open("rb") as stream:
        names = re.findall(rb"\0(libcu[A-Za-z]+\.so\.\d+)(?=\0)", stream.read(2**20))
    for name in dict.fromkeys(name.decode() for name in names):
        try:
            ctypes.CDLL(name)
        except OSError:
            return name
    return None
