"""The eager model's outputs, with a few scores for each step in place of all its logits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqport.arrays import Floats, Ids, Ints, batches_by_length
from seqport.options import SearchOptions

if TYPE_CHECKING:
    from seqport.model.oracle import Oracle

LIKELIEST = 8
_SEARCHED = 32  # hypotheses at once
_SCORED = 32, 512  # sentences and target tokens at once; each token has a vocabulary of logits


class Expected(NamedTuple):
    """A target, and the eager model's log-probabilities at each of its steps."""

    ids: list[int]  # as `Oracle.generate` gives them
    scored_ids: Ints  # [steps, LIKELIEST + 1]: the likeliest, best first, then the target's own
    log_probs: Floats


def generate(
    oracle: Oracle,
    sources: Sequence[Ids],
    options: SearchOptions,
    progress: Callable[[int], object] = lambda count: None,
) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in sources]
    rows = max(1, _SEARCHED // options.beams)
    for batch in batches_by_length([len(source) for source in sources], rows, max_tokens=2048):
        for i, ids in zip(
            batch, oracle.generate([sources[i] for i in batch], options), strict=True
        ):
            outputs[i] = ids
        progress(len(batch))
    return outputs


def score(oracle: Oracle, sources: Sequence[Ids], targets: Sequence[list[int]]) -> list[Expected]:
    nothing = Expected(
        [], np.zeros((0, LIKELIEST + 1), np.int64), np.zeros((0, LIKELIEST + 1), "f")
    )
    expected = [nothing] * len(sources)
    for batch in batches_by_length([len(target) for target in targets], *_SCORED):
        inputs = [[oracle.special.start, *targets[i][:-1]] for i in batch]
        for i, logits in zip(
            batch, oracle.logits([sources[i] for i in batch], inputs), strict=True
        ):
            log_probs = logits[: len(targets[i])].float().log_softmax(-1)
            likeliest = log_probs.topk(min(LIKELIEST, log_probs.shape[1])).indices.numpy()
            ids = np.column_stack([likeliest, targets[i]])
            expected[i] = Expected(targets[i], ids, np.take_along_axis(log_probs.numpy(), ids, 1))
    return expected
