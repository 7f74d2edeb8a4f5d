"""Memory that graphs are bound to by address, on the host or on a device."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seqport.runtime.backends.sessions import CPU, Device, onnxruntime

Shape = tuple[int, ...]
_ALIGNMENT = 64


class Block(Protocol):
    """Bytes at a fixed address."""

    device: Device
    address: int


@dataclass(frozen=True, slots=True)
class View:
    """A tensor inside a block, which it keeps alive."""

    block: Block
    dtype: type[np.generic]
    shape: Shape
    offset: int = 0

    def reshape(self, *shape: int) -> "View":
        """One axis may be -1, as in NumPy."""
        inferred = math.prod(self.shape) // abs(math.prod(shape))
        axes = tuple(inferred if size == -1 else size for size in shape)
        return View(self.block, self.dtype, axes, self.offset)

    def unstack(self) -> Iterator["View"]:
        """Yield the tensors along the first axis."""
        count, shape = self.shape[0], self.shape[1:]
        stride = math.prod(shape) * np.dtype(self.dtype).itemsize
        return (View(self.block, self.dtype, shape, self.offset + i * stride) for i in range(count))


class HostBlock:
    device = CPU

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.address: int = array.ctypes.data

    @classmethod
    def view(cls, array: NDArray[Any]) -> View:
        return View(cls(array), array.dtype.type, array.shape)


class DeviceBlock:
    """Device memory outside the sessions' arenas, in which captured graphs keep scratch space."""

    def __init__(self, size: int, device: Device) -> None:
        self.size, self.device = size, device
        self.value = onnxruntime().OrtValue.ortvalue_from_shape_and_type(
            [size], np.uint8, device.kind, device.index
        )
        self.address: int = self.value.data_ptr()


class TransferBuffer:
    """Small tensors packed together, so that one copy moves them all to or from a device."""

    def __init__(
        self, layout: Mapping[str, tuple[DTypeLike, Shape]], device: Device | None
    ) -> None:
        spans, size = {}, 0
        for name, (dtype, shape) in layout.items():
            spans[name] = slice(size, size + math.prod(shape) * np.dtype(dtype).itemsize)
            size = -(-spans[name].stop // _ALIGNMENT) * _ALIGNMENT
        self._host = np.zeros(size, np.uint8)
        self._remote = None if device is None else DeviceBlock(size, device)
        block = self._remote or HostBlock(self._host)
        self.arrays: dict[str, NDArray[Any]] = {
            name: self._host[spans[name]].view(dtype).reshape(shape)
            for name, (dtype, shape) in layout.items()
        }
        self.views = {
            name: View(block, array.dtype.type, array.shape, spans[name].start)
            for name, array in self.arrays.items()
        }

    def upload(self) -> None:
        if self._remote:
            self._remote.value.update_inplace(self._host)

    def download(self) -> None:
        if self._remote:
            self._host[:] = self._remote.value.numpy()


class Binding:
    """A session with its inputs and outputs bound to fixed addresses."""

    def __init__(
        self, session: Any, inputs: Mapping[str, View], outputs: Mapping[str, View]
    ) -> None:
        self._session, self._alive = session, (inputs, outputs)
        self.raw = session.io_binding()
        for bind, views in (self.raw.bind_input, inputs), (self.raw.bind_output, outputs):
            for name, view in views.items():
                device, address = view.block.device, view.block.address + view.offset
                bind(name, device.kind, device.index, view.dtype, view.shape, address)

    def run(self, options: Any = None) -> None:
        self._session.run_with_iobinding(self.raw, options)
