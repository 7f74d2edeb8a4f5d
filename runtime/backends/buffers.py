"""Memory that graphs are bound to by address, on the host or on a device."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from seqport.runtime.backends.sessions import CPU, Device, onnxruntime

Shape = tuple[int, ...]
Layout = Mapping[str, tuple[DTypeLike, Shape]]
_ALIGNMENT = 64


class Block(Protocol):
    """Bytes at a fixed address."""

    device: Device
    address: int


class View(NamedTuple):
    """A tensor inside a block, which it keeps alive."""

    block: Block
    dtype: type[np.generic]
    shape: Shape
    offset: int = 0

    @property
    def address(self) -> int:
        return self.block.address + self.offset

    @property
    def size(self) -> int:
        """In bytes."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def reshape(self, *shape: int) -> "View":
        """One axis may be -1, as in NumPy."""
        inferred = math.prod(self.shape) // abs(math.prod(shape))
        axes = tuple(inferred if size == -1 else size for size in shape)
        return View(self.block, self.dtype, axes, self.offset)

    def part(self, start: int, stop: int) -> "View":
        """A range of the first axis."""
        offset = self.offset + start * (self.size // self.shape[0])
        return View(self.block, self.dtype, (stop - start, *self.shape[1:]), offset)

    def unstack(self) -> Iterator["View"]:
        """Yield the tensors along the first axis."""
        count, shape = self.shape[0], self.shape[1:]
        stride = self.size // count
        return (View(self.block, self.dtype, shape, self.offset + i * stride) for i in range(count))


class HostBlock:
    device = CPU

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self.address: int = array.ctypes.data
        self.size = array.nbytes

    @classmethod
    def view(cls, array: NDArray[Any]) -> View:
        return View(cls(array), array.dtype.type, array.shape)


class Packet:
    """Small tensors packed together, so that one copy moves them all to or from a device."""

    def __init__(self, layout: Layout) -> None:
        self._spans, self.size = {}, 0
        for name, (dtype, shape) in layout.items():
            end = self.size + math.prod(shape) * np.dtype(dtype).itemsize
            self._spans[name], self.size = slice(self.size, end), end + -end % _ALIGNMENT
        self.host = HostBlock(np.zeros(self.size, np.uint8))
        self.arrays: dict[str, NDArray[Any]] = {
            name: self.host.array[self._spans[name]].view(dtype).reshape(shape)
            for name, (dtype, shape) in layout.items()
        }

    def copy(self) -> "Packet":
        other = Packet({name: (array.dtype, array.shape) for name, array in self.arrays.items()})
        other.host.array[:] = self.host.array
        return other

    def views(self, block: Block, offset: int = 0) -> dict[str, View]:
        """Where the tensors lie in a copy of the packet."""
        return {
            name: View(block, array.dtype.type, array.shape, offset + self._spans[name].start)
            for name, array in self.arrays.items()
        }


class Binding:
    """A session with its inputs and outputs bound to fixed addresses.

    It calls ONNX Runtime's C++ objects, since its Python wrappers cost more than the binding does.
    """

    def __init__(
        self, session: Any, inputs: Mapping[str, View], outputs: Mapping[str, View]
    ) -> None:
        self.views = {**inputs, **outputs}
        self.raw = session.io_binding()
        self._bound = bound = self.raw._iobinding
        self._run = session._sess.run_with_iobinding
        self._session = session  # which keeps the weights alive
        for bind, views in (bound.bind_input, inputs), (bound.bind_output, outputs):
            for name, (block, dtype, shape, offset) in views.items():
                bind(name, _ort_device(block.device), dtype, shape, block.address + offset)

    def run(self, options: Any = None) -> None:
        self._run(self._bound, options)


@cache
def _ort_device(device: Device) -> Any:
    return onnxruntime().OrtDevice.make(device.kind, device.index)._get_c_device()
