"""A decoder step on the device. A greedy search's next step is started before it is asked for."""

from collections.abc import Iterable

import numpy as np

from seqport.arrays import Ints
from seqport.runtime.backends.buffers import Block, Packet, View
from seqport.runtime.backends.cuda.capture import Launcher, Recorder
from seqport.runtime.backends.cuda.pool import Pool
from seqport.runtime.backends.cuda.stream import Stream
from seqport.runtime.backends.graphs import Graphs, Step, StepShape

Rows = slice | Ints


class DeviceStep(Step):
    """All steps of a backend write their outputs to the same block."""

    def __init__(
        self,
        stream: Stream,
        pool: Pool,
        recorder: Recorder,
        graphs: Graphs,
        shape: StepShape,
        source_mask: View,
        memory: Iterable[View],
        cache: Iterable[View],
    ) -> None:
        self._stream, self._pool = stream, pool
        super().__init__(graphs, shape, source_mask, memory, cache)
        del self._pool  # it refers to the steps, and a cycle would put off freeing the device
        result = self.binding.views["log_normalizer"]
        self._launcher = Launcher(stream, recorder, self.binding, "tokens", result)

    def launch(self) -> None:
        self._launcher.launch(self._sent, self._sent_to.address)

    def collect(self) -> None:
        """Wait for the outputs of the latest launch."""
        self._stream.download(self._received.host, self._received_from.address)
        self._stream.wait()

    def following(self, rows: Rows) -> Packet:
        """Return the next step's inputs, but for its tokens. Each row has one beam."""
        packet = self._sent.copy()
        inputs = packet.arrays
        inputs["positions"][rows] += 1
        inputs["slots"][rows] += 1
        inputs["target_mask"][np.arange(self.shape.rows), 0, inputs["slots"]] = True
        return packet

    def run_ahead(self, guess: Packet) -> None:
        """Launch the following step, in which every row takes its best token.

        A wrong guess only writes the cache slots that the right step will write again.
        """
        guess.arrays["tokens"][:] = self.outputs["top_ids"][:, :, 0]
        self._launcher.launch(guess, self._sent_to.address)

    def has_inputs(self, guess: Packet, rows: Rows) -> bool:
        pairs = zip(guess.arrays.values(), self._sent.arrays.values(), strict=True)
        return all(guessed[rows].tobytes() == real[rows].tobytes() for guessed, real in pairs)

    def _place_packets(self) -> tuple[Block, Block]:
        self._sent_to = self._pool.packet("inputs", self._sent.size)
        self._received_from = self._pool.packet("outputs", self._received.size)
        return self._sent_to, self._received_from
