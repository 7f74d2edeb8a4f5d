"""A bundle's two graphs, and how their inputs and outputs are laid out. See docs/bundle.md."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqport.runtime.buffers import Binding, HostBlock, Packet, Shape, View
from seqport.runtime.sessions import Device, Session

_DTYPES: dict[str, type[np.generic]] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
    "tensor(int8)": np.int8,
}


class Graphs:
    """The memory and the cache are tensors of [batch, length, width], two for each layer.

    An int8 bundle's may have more axes before the length, and two types of one size.
    """

    def __init__(self, encoder: Session, decoder: Session) -> None:
        self.encoder, self.decoder = encoder, decoder
        outputs = encoder.get_outputs()
        self.memory_names = [o.name for o in outputs if o.name.startswith("memory_")]
        self.cache_names = [name.replace("memory", "cache") for name in self.memory_names]
        _, *self._heads, _, self._width = outputs[0].shape
        self.dtypes = [_DTYPES[o.type] for o in outputs if o.name in self.memory_names]
        self.dtype = self.dtypes[0]  # all have its size

    def state_shape(self, rows: int, length: int) -> Shape:
        """The shape of all the memory, or all the cache, stacked."""
        return len(self.memory_names), rows, *self._heads, length, self._width

    def unstack(self, state: NDArray[Any]) -> list[NDArray[Any]]:
        return [tensor.view(dtype) for tensor, dtype in zip(state, self.dtypes, strict=True)]


class StepShape(NamedTuple):
    rows: int
    beams: int
    source: int
    slots: int
    k: int
    wanted: int


class Step:
    """The decoder bound at one shape. Fill `inputs`, run, and read `outputs`."""

    def __init__(
        self,
        graphs: Graphs,
        shape: StepShape,
        source_mask: View,
        memory: Iterable[View],
        cache: Iterable[View],
        device: Device | None = None,
    ) -> None:
        rows, beams, _, slots, k, wanted = self.shape = shape
        hypotheses = rows * beams
        self._sent = Packet(
            {
                "tokens": (np.int64, (rows, beams)),
                "positions": (np.int64, (rows,)),
                "slots": (np.int64, (rows,)),
                "wanted_ids": (np.int64, (hypotheses, wanted)),
                "target_mask": (np.bool_, (rows, beams, slots)),
            },
            device,
        )
        self._received = Packet(
            {
                "top_ids": (np.int64, (hypotheses, k)),
                "top_logits": (np.float32, (hypotheses, k)),
                "wanted_logits": (np.float32, (hypotheses, wanted)),
                "log_normalizer": (np.float32, (hypotheses, 1)),
            },
            device,
        )
        self.inputs = dict(self._sent.arrays)
        self.inputs["wanted_ids"] = self.inputs["wanted_ids"].reshape(rows, beams, wanted)
        self.inputs["target_mask"][:, :, 0] = True  # a padding row must attend to something
        self.outputs = {n: a.reshape(rows, beams, -1) for n, a in self._received.arrays.items()}
        caches = dict(zip(graphs.cache_names, cache, strict=True))
        inputs = {
            **self._sent.views,
            **dict(zip(graphs.memory_names, memory, strict=True)),
            **caches,
            "source_mask": source_mask,
            "k": HostBlock.view(np.array([k], np.int64)),  # it sets a shape, so the host reads it
        }
        # One buffer on both sides is what lets TensorScatter write in place.
        in_place = {f"next_{name}": view for name, view in caches.items()}
        self.binding = Binding(graphs.decoder, inputs, self._received.views | in_place)

    def run(self, options: Any = None) -> None:
        self._sent.upload()
        self.binding.run(options)
        self._received.download()
