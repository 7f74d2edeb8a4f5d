"""Leading the decoder along given targets, to see what it makes of each step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqport.padding import Ids
from seqport.runtime.decoding import Decoding, Floats, Ints


class Guided(NamedTuple):
    ids: Ids  # the source
    inputs: Ids  # the start id, then the target's but its last
    wanted: Ints  # [steps, width]: the ids to score at each step


class Trace(NamedTuple):
    best_ids: Ints  # [steps]
    best: Floats  # log-probabilities
    wanted: Floats  # [steps, width]


def follow(decoding: Decoding, batch: Sequence[Guided]) -> list[Trace]:
    """With several beams, the target moves to another beam at every step while the rest take
    other tokens, so a trace is right only if ancestry is."""
    beams, width = decoding.beams, batch[0].wanted.shape[1]
    lengths = np.array([len(item.inputs) for item in batch])
    shape = len(batch), lengths.max()
    inputs, wanted = np.zeros(shape, np.int64), np.zeros((*shape, width), np.int64)
    for row, item in enumerate(batch):
        inputs[row, : lengths[row]], wanted[row, : lengths[row]] = item.inputs, item.wanted
    traces = Trace(np.zeros_like(inputs), np.zeros(shape, np.float32), np.zeros(wanted.shape, "f"))
    live = np.arange(len(batch))
    for step in range(shape[1]):
        offsets = (np.arange(beams) - step) % beams  # 0 at the beam that holds the target
        tokens = (inputs[live, step, None] + offsets) % decoding.vocabulary
        parents = np.broadcast_to((np.arange(beams) - 1) % beams, tokens.shape)
        top = decoding.step(tokens, parents, 1, wanted[live, step, None])
        beam = step % beams
        traces.best_ids[live, step] = top.ids[:, beam, 0]
        traces.best[live, step] = (top.logits - top.log_normalizer)[:, beam, 0]
        traces.wanted[live, step] = (top.wanted_logits - top.log_normalizer)[:, beam]
        if (alive := lengths[live] > step + 1).any() and not alive.all():
            live = live[decoding.keep(alive)]
    return [
        Trace._make(part[row, :length] for part in traces) for row, length in enumerate(lengths)
    ]
