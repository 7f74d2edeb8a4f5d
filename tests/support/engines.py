"""Reaching a translator's engine, and stepping one by hand."""

import ctypes
import dataclasses

import numpy as np

from seqport import Translator
from seqport.runtime.backends.cuda.backend import CudaBackend
from seqport.runtime.backends.cuda.stream import DeviceBlock
from seqport.runtime.backends.sessions import CPU, open_session, session_options
from seqport.runtime.engine.engine import Engine
from seqport.runtime.engine.sequence import Request, Sequence


def backend_of(translator):
    return translator.workers.engine.backends[0]


class HostStream:
    """A CUDA stream's work, done at once in host memory that starts as NaNs."""

    device = CPU

    def allocate(self, size):
        array = np.full(size, 0xFF, np.uint8)
        return DeviceBlock(CPU, array.ctypes.data, size, lambda: array)

    def upload(self, address, host):
        ctypes.memmove(address, host.address, host.size)

    def download(self, host, address):
        ctypes.memmove(host.address, address, host.size)

    def zero(self, address, size):
        ctypes.memset(address, 0, size)

    def wait(self):
        pass

    def capture(self, queue_work):
        return queue_work


def with_cuda_logic(bundle, cuda_graphs=True, memory_limit=None):
    """A translator whose CUDA backend runs on the CPU provider, where values are real."""
    translator = Translator(bundle, "cpu", workers=1)
    snapshot = translator.bundle
    translator.workers.engine.backends[0] = CudaBackend(
        lambda name: open_session(snapshot, name, session_options()),
        translator.manifest,
        HostStream(),
        cuda_graphs,
        memory_limit,
    )
    return translator


class SteppedEngine(Engine):
    """An engine without threads, on a translator's backend. It records what it answers."""

    def __init__(self, translator, **budget):
        own = translator.workers.engine
        super().__init__(own.backends, own.device, dataclasses.replace(own.budget, **budget))
        self.translator, self.answered, self.sizes = translator, [], []
        self.on_step = self.sizes.append

    def ask(self, segments, on_token=None, **options):
        processor, request = self.translator.processor(**options), Request(self.answered.append)
        sources = (processor.codec.encode(s, line) for line, s in enumerate(segments, 1))
        sequences = [Sequence(processor.task(source, on_token), request) for source in sources]
        self.submit(sequences)
        return sequences

    def run(self, steps=None, until=lambda: False):
        """Step until there is nothing to do, or for a while. Return the number of steps."""
        taken = 0
        while taken != steps and not until() and self.step():
            taken += 1
        return taken


def best_ids(sequence):
    return sequence.result()[0].ids
