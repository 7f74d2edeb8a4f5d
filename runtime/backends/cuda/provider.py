"""Finding out whether CUDA can be used, and if not, what to do about it."""

import contextlib
import ctypes
import io
import re
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from seqport.bundle.manifest import Precision
from seqport.runtime.backends.sessions import CUDA_PROVIDER, Device, DeviceUnavailable, onnxruntime
from seqport.runtime.settings import RunSettings

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_ATTENTION_WITHOUT_CUDNN = 19  # flash, memory-efficient and plain kernels
_CAPABILITY = 75, 76  # the driver's attributes for its major and minor number
_REDIRECTING = threading.Lock()  # overlapping redirections would lose standard output for good


def find_gpus(name: str, precision: Precision) -> list[Device]:
    """Return the GPUs that `name` means, or raise `DeviceUnavailable` with the cause and cure."""
    if precision == "int8":
        raise DeviceUnavailable(
            "CUDA lacks an int8 bundle's operators; export with --precision fp16 for a GPU"
        )
    if CUDA_PROVIDER not in onnxruntime().get_available_providers():
        raise DeviceUnavailable(
            "this ONNX Runtime is the CPU build; uninstall onnxruntime and install seqport[cuda]"
        )
    numbers = (name.partition(":")[2] or "0").split(",")
    devices, driver = [Device("cuda", n) for n in dict.fromkeys(map(int, numbers))], _open_driver()
    count, major = _ask(driver.cuDeviceGetCount), _cuda_major()
    if (supported := _ask(driver.cuDriverGetVersion) // 1000) < major:
        raise DeviceUnavailable(
            f"the NVIDIA driver is for CUDA {supported}, and ONNX Runtime needs CUDA {major}; "
            "update the driver, or give --device cpu"
        )
    for device in devices:
        if device.index >= count:
            raise DeviceUnavailable(f"there is no {device}: the NVIDIA driver sees {count} GPU(s)")
        handle = _ask(driver.cuDeviceGet, device.index)
        capability = tuple(_ask(driver.cuDeviceGetAttribute, n, handle) for n in _CAPABILITY)
        if major >= 13 and capability < (7, 5):
            raise DeviceUnavailable(
                f"{device} has compute capability {capability[0]}.{capability[1]}, which CUDA 13 "
                "dropped; use a Turing card or a later one, or give --device cpu"
            )
    _load_libraries()
    return devices


def runtime_library() -> str:
    major = _cuda_major()
    return f"cudart64_{major}.dll" if sys.platform == "win32" else f"libcudart.so.{major}"


def provider_options(
    device: Device, stream: int, settings: RunSettings, arena: int | None
) -> dict[str, object]:
    options: dict[str, object] = {
        "device_id": device.index,
        "user_compute_stream": stream,
        "use_tf32": int(settings.tf32),
        "sdpa_kernel": _ATTENTION_WITHOUT_CUDNN,
        "enable_skip_layer_norm_strict_mode": 1,  # older versions otherwise add squares in fp16
        "arena_extend_strategy": "kSameAsRequested",
    }
    return options if arena is None else options | {"gpu_mem_limit": arena}


def _cuda_major() -> int:
    return int(onnxruntime().cuda_version.partition(".")[0])


def _open_driver() -> ctypes.CDLL:
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        raise DeviceUnavailable(
            f"{_DRIVER} is missing; install the NVIDIA driver, or give the container a GPU"
        ) from None
    _require_success(driver.cuInit(0))
    return driver


def _ask(function: Callable[..., int], *arguments: int) -> int:
    answer = ctypes.c_int(0)
    _require_success(function(ctypes.byref(answer), *arguments))
    return answer.value


def _require_success(status: int) -> None:
    if status:
        raise DeviceUnavailable(
            f"the NVIDIA driver finds no GPU (error {status}); "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )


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
