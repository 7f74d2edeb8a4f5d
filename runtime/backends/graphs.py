"""A bundle's two graphs, and how their inputs and outputs are laid out. See docs/bundle.md."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Floats, Ints
from seqport.runtime.backends.buffers import Binding, Block, HostBlock, Packet, Shape, View
from seqport.runtime.backends.sessions import Session

_DTYPES: dict[str, type[np.generic]] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(uint8)": np.uint8,
    "tensor(int8)": np.int8,
}


class Graphs:
    """The encoder memory and the KV cache are [batch, length, width] tensors, two for each layer.

    In an int8 bundle they may have more axes before the length, and the keys are unsigned.
    """

    def __init__(self, encoder: Session, decoder: Session) -> None:
        self.encoder, self.decoder = encoder, decoder
        outputs = encoder.get_outputs()
        self.memory_names = [o.name for o in outputs if o.name.startswith("memory_")]
        self.cache_names = [name.replace("memory", "cache") for name in self.memory_names]
        _, *self._heads, _, self._width = outputs[0].shape
        self.dtypes = [_DTYPES[o.type] for o in outputs if o.name in self.memory_names]
        self.dtype = self.dtypes[0]  # the others have the same item size

    def state_shape(self, rows: int, length: int) -> Shape:
        """Return the shape of all the memory's tensors, or all the cache's, stacked."""
        return len(self.memory_names), rows, *self._heads, length, self._width

    def unstack(self, state: NDArray[Any]) -> list[NDArray[Any]]:
        return [tensor.view(dtype) for tensor, dtype in zip(state, self.dtypes, strict=True)]

    def views(self, state: NDArray[Any], rows: int) -> list[View]:
        """Return the first rows of each of a stacked state's tensors."""
        block, shape, stride = HostBlock(state), (rows, *state.shape[2:]), state.strides[0]
        return [View(block, dtype, shape, i * stride) for i, dtype in enumerate(self.dtypes)]


class Candidates(NamedTuple):
    """A logit minus its row's `log_normalizer` is a log-probability."""

    ids: Ints  # [rows, beams, k], best first
    logits: Floats
    wanted_logits: Floats  # [rows, beams, wanted]
    log_normalizer: Floats  # [rows, beams, 1]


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
            }
        )
        self._received = Packet(
            {
                "top_ids": (np.int64, (hypotheses, k)),
                "top_logits": (np.float32, (hypotheses, k)),
                "wanted_logits": (np.float32, (hypotheses, wanted)),
                "log_normalizer": (np.float32, (hypotheses, 1)),
            }
        )
        self.inputs = dict(self._sent.arrays)
        self.inputs["wanted_ids"] = self.inputs["wanted_ids"].reshape(rows, beams, wanted)
        self.inputs["target_mask"][:, :, 0] = True  # a padding row must attend to something
        self.outputs = {n: a.reshape(rows, beams, -1) for n, a in self._received.arrays.items()}
        self.candidates = Candidates(*self.outputs.values())
        caches = dict(zip(graphs.cache_names, cache, strict=True))
        sent, received = self._place_packets()
        inputs = {
            **self._sent.views(sent),
            **dict(zip(graphs.memory_names, memory, strict=True)),
            **caches,
            "source_mask": source_mask,
            "k": HostBlock.view(np.array([k], np.int64)),  # it sets a shape, so the host reads it
        }
        # TensorScatter writes in place only if its input and output are the same buffer.
        in_place = {f"next_{name}": view for name, view in caches.items()}
        self.binding = Binding(graphs.decoder, inputs, self._received.views(received) | in_place)

    def run(self) -> None:
        self.binding.run()

    def _place_packets(self) -> tuple[Block, Block]:
        """Where the graph reads its small inputs, and writes its small outputs."""
        return self._sent.host, self._received.host
