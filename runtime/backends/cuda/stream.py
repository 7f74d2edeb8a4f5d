"""One CUDA stream, shared with ONNX Runtime, so that a step's copies and kernels need one wait.

Memory comes straight from CUDA. ONNX Runtime's arena would round it up, and never give it back.
"""

import contextlib
import ctypes
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache

from seqport.runtime.backends.cuda import provider, turns
from seqport.runtime.backends.sessions import Device

_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2
_NON_BLOCKING = 1
_NO_MEMORY = 2


class DeviceBlock:
    """It is freed with its last reference."""

    def __init__(self, device: Device, address: int, size: int, free: Callable[[], object]) -> None:
        self.device, self.address, self.size = device, address, size
        weakref.finalize(self, free).atexit = False


class Stream:
    """The host's side of a copy is ordinary memory, which is free again when `upload` returns."""

    def __init__(self, device: Device) -> None:
        self.device, self._cuda = device, ctypes.CDLL(provider.runtime_library())
        self._cuda.cudaGetErrorString.restype = c_char_p
        self._cuda.cudaMemcpyAsync.argtypes = c_void_p, c_void_p, c_size_t, c_int, c_void_p
        self._cuda.cudaMemsetAsync.argtypes = c_void_p, c_int, c_size_t, c_void_p
        self._handle = c_void_p()
        self._check(self._cuda.cudaSetDevice(device.index))
        self._check(self._cuda.cudaStreamCreateWithFlags(byref(self._handle), _NON_BLOCKING))

    @property
    def handle(self) -> int:
        return self._handle.value or 0

    def allocate(self, size: int) -> DeviceBlock:
        address, device, free = c_void_p(), self.device, self._cuda.cudaFree
        self._check(self._cuda.cudaMalloc(byref(address), c_size_t(size)))
        return DeviceBlock(
            device, address.value or 0, size, lambda: turns.on_thread(device, free, address)
        )

    def upload(self, device: int, host: int, size: int) -> None:
        self._check(self._cuda.cudaMemcpyAsync(device, host, size, _HOST_TO_DEVICE, self._handle))

    def download(self, host: int, device: int, size: int) -> None:
        self._check(self._cuda.cudaMemcpyAsync(host, device, size, _DEVICE_TO_HOST, self._handle))

    def zero(self, device: int, size: int) -> None:
        self._check(self._cuda.cudaMemsetAsync(device, 0, size, self._handle))

    def wait(self) -> None:
        self._check(self._cuda.cudaStreamSynchronize(self._handle))

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Hold back the other GPUs' threads, and end a capture that a failed run left open."""
        with turns.alone(self.device):
            try:
                yield
            finally:
                status, graph = c_int(), c_void_p()
                self._cuda.cudaStreamIsCapturing(self._handle, byref(status))
                if status.value:
                    self._cuda.cudaStreamEndCapture(self._handle, byref(graph))
                    self._cuda.cudaGraphDestroy(graph)
                    self._cuda.cudaGetLastError()

    def _check(self, status: int) -> None:
        if status:
            self._cuda.cudaGetLastError()  # or ONNX Runtime would blame its next kernel
            kind = MemoryError if status == _NO_MEMORY else RuntimeError
            raise kind(f"CUDA error {status}: {self._cuda.cudaGetErrorString(status).decode()}")


@cache
def stream_of(device: Device) -> Stream:
    """Call it on that GPU's thread."""
    return Stream(device)
