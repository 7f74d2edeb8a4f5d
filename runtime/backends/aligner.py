"""The graph that gives cross-attention for a whole output in one pass. See docs/bundle.md."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Floats, Ids
from seqport.runtime.backends.sessions import Session


class Aligner:
    """It runs on the CPU, and is loaded at its first use, so that it costs nothing until then."""

    def __init__(self, open_session: Callable[[], Session]) -> None:
        self._open, self._lock = open_session, threading.Lock()
        self._session: Session | None = None

    def __call__(self, mask: Bools, memory: dict[str, NDArray[Any]], inputs: Ids) -> Floats:
        """`mask` and `memory` are of one sentence. Return [inputs, source] weights."""
        with self._lock:
            session = self._session = self._session or self._open()
        count = len(inputs)
        slots = count + -count % 4  # as in a search, where int8's sums then do not vary
        feed = {
            "tokens": np.array([inputs], np.int64),
            "positions": np.arange(count)[None],
            "slots": np.zeros(1, np.int64),
            "source_mask": mask,
            "target_mask": np.tri(count, slots, dtype=np.bool_)[None],
            **memory,
        }
        for name, tensor in memory.items():
            shape = *tensor.shape[:-2], slots, tensor.shape[-1]
            feed[name.replace("memory", "cache")] = np.zeros(shape, tensor.dtype)
        [weights] = session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})
        return weights[0]

    def close(self) -> None:
        """Let go of the session, and of the weights that it would be opened from."""
        self._session = None
        del self._open
