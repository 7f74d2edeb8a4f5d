"""Finding out whether CUDA can be used, and if not, what to do about it."""

import contextlib
import ctypes
import io
import re
import sys
import threading
from pathlib import Path
from typing import Any

from seqport.bundle.manifest import Precision
from seqport.runtime.backends.cuda.driver import bindings, checked
from seqport.runtime.backends.sessions import (
    CUDA_PROVIDER,
    Device,
    DeviceUnavailable,
    onnxruntime,
    runtime_version,
)
from seqport.runtime.settings import RunSettings

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_OLDEST_RUNTIME = 1, 32  # older ones copy to the host in the middle of a step
_CUDA = 13
_ATTENTION_WITHOUT_CUDNN = 19  # flash, memory-efficient and plain kernels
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
    if runtime_version() < _OLDEST_RUNTIME:
        raise DeviceUnavailable(
            f"ONNX Runtime {onnxruntime().__version__} is too old for CUDA; install seqport[cuda]"
        )
    numbers = (name.partition(":")[2] or "0").split(",")
    devices, cuda = [Device("cuda", n) for n in dict.fromkeys(map(int, numbers))], _start_driver()
    if (supported := checked(cuda.cuDriverGetVersion()) // 1000) < _CUDA:
        raise DeviceUnavailable(
            f"the NVIDIA driver is for CUDA {supported}, and ONNX Runtime needs CUDA {_CUDA}; "
            "update the driver, or give --device cpu"
        )
    count = checked(cuda.cuDeviceGetCount())
    for device in devices:
        if device.index >= count:
            raise DeviceUnavailable(f"there is no {device}: the NVIDIA driver sees {count} GPU(s)")
        if (capability := _capability(device)) < (7, 5):
            raise DeviceUnavailable(
                f"{device} has compute capability {capability[0]}.{capability[1]}, which CUDA 13 "
                "dropped; use a Turing card or a later one, or give --device cpu"
            )
    _load_libraries()
    return devices


def gpu_name(device: Device) -> str:
    """Such as `NVIDIA A10G`."""
    cuda = bindings()
    name = checked(cuda.cuDeviceGetName(256, checked(cuda.cuDeviceGet(device.index))))
    return name.partition(b"\0")[0].decode()


def load_compiler() -> None:
    """Load NVRTC, wherever pip or the toolkit put it. If it is missing, the kernels say so."""
    from cuda import pathfinder

    with contextlib.suppress(pathfinder.DynamicLibNotFoundError):
        pathfinder.load_nvidia_dynamic_lib("nvrtc")


def provider_options(
    device: Device, stream: int, settings: RunSettings, arena: int | None
) -> dict[str, object]:
    options: dict[str, object] = {
        "device_id": device.index,
        "user_compute_stream": stream,
        "use_tf32": int(settings.tf32),
        "sdpa_kernel": _ATTENTION_WITHOUT_CUDNN,
        "arena_extend_strategy": "kSameAsRequested",
    }
    return options if arena is None else options | {"gpu_mem_limit": arena}


def _start_driver() -> Any:
    cuda = bindings()
    try:
        (status,) = cuda.cuInit(0)
    except RuntimeError as error:
        raise DeviceUnavailable(
            f"{_DRIVER} is missing; install the NVIDIA driver, or give the container a GPU"
        ) from error
    if status:
        raise DeviceUnavailable(
            f"the NVIDIA driver finds no GPU (error {int(status)}); "
            "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        )
    return cuda


def _capability(device: Device) -> tuple[int, int]:
    cuda = bindings()
    handle, names = checked(cuda.cuDeviceGet(device.index)), cuda.CUdevice_attribute
    major = cuda.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
    minor = cuda.cuDeviceGetAttribute(names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
    return checked(major), checked(minor)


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
