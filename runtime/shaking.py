"""Telling a close call from a clear one: search again with noise on the logits."""

import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from seqport.codec import Source
from seqport.runtime.call import Call
from seqport.runtime.decoding import Candidates, Decoding, Ints
from seqport.runtime.runner import Runner
from seqport.runtime.search import Hypothesis


def shaken_outputs(
    runner: Runner, call: Call, sources: Sequence[Source], noise: float, seed: int = 0
) -> list[list[int]]:
    """`noise` is a standard deviation."""
    batches = itertools.count()

    def job(decoding: Decoding, batch: Sequence[Source]) -> list[list[Hypothesis]]:
        random = np.random.default_rng([seed, next(batches)])
        return call.decode(cast(Decoding, _Shaken(decoding, noise, random)), batch)

    decoded = runner.map(job, sources, call.options.beams)
    return [call.result(source, found).token_ids for source, found in decoded]


class _Shaken:
    def __init__(self, decoding: Decoding, noise: float, random: np.random.Generator) -> None:
        self._decoding, self._noise, self._random = decoding, noise, random

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoding, name)

    def step(
        self, tokens: Ints, parents: Ints | None = None, k: int = 1, wanted: Ints | None = None
    ) -> Candidates:
        top = self._decoding.step(tokens, parents, k + 1, wanted)
        logits = top.logits + self._random.normal(0, self._noise, top.logits.shape).astype("f")
        order = np.argsort(-logits, axis=2)[:, :, :k]
        ids, logits = np.take_along_axis(top.ids, order, 2), np.take_along_axis(logits, order, 2)
        return top._replace(ids=ids, logits=logits)
