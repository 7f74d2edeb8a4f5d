"""One CUDA stream, shared with ONNX Runtime, so that a step's copies and kernels need one wait.

Memory comes straight from CUDA. ONNX Runtime's arena would round it up, and never give it back.
"""

import weakref
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from seqport.runtime.backends.buffers import HostBlock
from seqport.runtime.backends.cuda import turns
from seqport.runtime.backends.cuda.driver import CudaError, bindings, checked
from seqport.runtime.backends.sessions import Device

Replay = Callable[[], None]  # queues a CUDA graph, which is destroyed with its last reference


class DeviceBlock:
    """It is freed with its last reference."""

    def __init__(self, device: Device, address: int, size: int, free: Callable[[], object]) -> None:
        self.device, self.address, self.size = device, address, size
        weakref.finalize(self, free).atexit = False


class Stream:
    """Make it, and use it, on its GPU's thread."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._cuda = cuda = bindings()
        context = checked(cuda.cuDevicePrimaryCtxRetain(checked(cuda.cuDeviceGet(device.index))))
        checked(cuda.cuCtxSetCurrent(context))
        self._stream = checked(cuda.cuStreamCreate(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._in_flight: list[HostBlock] = []  # CUDA may use these until the next wait

    @property
    def handle(self) -> int:
        return int(self._stream)

    def allocate(self, size: int) -> DeviceBlock:
        address = int(checked(self._cuda.cuMemAlloc(size)))
        free = partial(turns.on_thread, self.device, self._cuda.cuMemFree, address)
        return DeviceBlock(self.device, address, size, free)

    def upload(self, address: int, host: HostBlock) -> None:
        """Do not change `host` before the next wait."""
        self._in_flight.append(host)
        checked(self._cuda.cuMemcpyHtoDAsync(address, host.address, host.size, self._stream))

    def download(self, host: HostBlock, address: int) -> None:
        self._in_flight.append(host)
        checked(self._cuda.cuMemcpyDtoHAsync(host.address, address, host.size, self._stream))

    def zero(self, address: int, size: int) -> None:
        checked(self._cuda.cuMemsetD8Async(address, 0, size, self._stream))

    def wait(self) -> None:
        checked(self._cuda.cuStreamSynchronize(self._stream))
        self._in_flight.clear()

    def capture(self, queue_work: Callable[[], object]) -> Replay:
        """Record work as a CUDA graph, without running it.

        The mode is thread-local, so other threads of the process may go on allocating memory.
        """
        cuda = self._cuda
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        checked(cuda.cuStreamBeginCapture(self._stream, mode))
        try:
            with turns.putting_off_finalizers():
                queue_work()
        except BaseException:
            status, unfinished = cuda.cuStreamEndCapture(self._stream)
            if not status:
                cuda.cuGraphDestroy(unfinished)
            raise
        graph = checked(cuda.cuStreamEndCapture(self._stream))
        try:
            self._require_device_only(graph)
            executable = checked(cuda.cuGraphInstantiate(graph, 0))
        finally:
            cuda.cuGraphDestroy(graph)

        def replay() -> None:
            checked(cuda.cuGraphLaunch(executable, self._stream))

        destroy = partial(turns.on_thread, self.device, cuda.cuGraphExecDestroy, executable)
        weakref.finalize(replay, destroy).atexit = False
        return replay

    def _require_device_only(self, graph: Any) -> None:
        """A replay would touch host memory that ONNX Runtime has since freed."""
        cuda, kinds = self._cuda, self._cuda.CUgraphNodeType
        *_, count = cuda.cuGraphGetNodes(graph, 0)
        for node in checked(cuda.cuGraphGetNodes(graph, count)):
            kind = checked(cuda.cuGraphNodeGetType(node))
            uses_host = kind == kinds.CU_GRAPH_NODE_TYPE_HOST
            if kind == kinds.CU_GRAPH_NODE_TYPE_MEMCPY:
                copy = checked(cuda.cuGraphMemcpyNodeGetParams(node))
                ends = copy.srcMemoryType, copy.dstMemoryType
                uses_host = cuda.CUmemorytype.CU_MEMORYTYPE_HOST in ends
            if uses_host:
                raise CudaError("it would use the host's memory")


@cache
def stream_of(device: Device) -> Stream:
    return Stream(device)
