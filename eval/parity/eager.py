"""The eager model's outputs, with a few scores for each step in place of all its logits."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from seqport.arrays import Floats, Ids, Ints, batches_by_length
from seqport.model.oracle import Oracle, Watchable
from seqport.options import SearchOptions

Progress = Callable[[int], object]

LIKELIEST = 8
_SEARCHED = 64, 8192  # hypotheses at once, and the sum of their sizes
_LEAST_SHARE = 0.65  # of the largest size in a batch, for every other line of it
_SPARE_STEPS = 4  # past a batch's longest likely output
_SCORED = 32, 512  # sentences and target tokens at once; each token has a vocabulary of logits


class Expected(NamedTuple):
    """A target, and the eager model's log-probabilities at each of its steps."""

    ids: list[int]  # as `Oracle.generate` gives them
    scored_ids: Ints  # [steps, LIKELIEST + 1]: the likeliest, best first, then the target's own
    log_probs: Floats


_BLANK = Expected([], np.zeros((0, LIKELIEST + 1), np.int64), np.zeros((0, LIKELIEST + 1), "f"))


def generate(oracle: Oracle, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
    outputs: list[list[int]] = [[] for _ in sources]
    for batch in batches_by_length([len(source) for source in sources], _rows(options), 2048):
        found = oracle.generate([sources[i] for i in batch], options)
        for i, ids in zip(batch, found, strict=True):
            outputs[i] = ids
    return outputs


def score(oracle: Oracle, sources: Sequence[Ids], targets: Sequence[list[int]]) -> list[Expected]:
    expected = [_BLANK] * len(sources)
    for i, row in logits(oracle, sources, targets):
        expected[i] = Expected(targets[i], *_reduced(row, targets[i]))
    return expected


def logits(
    oracle: Oracle, sources: Sequence[Ids], targets: Sequence[list[int]]
) -> Iterator[tuple[int, Tensor]]:
    """Yield each target's index and its [steps, vocabulary] logits, from uncached passes."""
    for batch in batches_by_length([len(target) for target in targets], *_SCORED):
        inputs = [[oracle.special.start, *targets[i][:-1]] for i in batch]
        for i, row in zip(batch, oracle.logits([sources[i] for i in batch], inputs), strict=True):
            yield i, row[: len(targets[i])].float()


def search_and_score(
    oracle: Oracle,
    sources: Sequence[Ids],
    options: SearchOptions,
    likely_lengths: Sequence[int],
    progress: Progress,
) -> list[Expected]:
    """Do `generate` and `score`, sooner.

    A batch takes as many steps as its longest output, so lines are batched by `likely_lengths`.
    A wrong guess costs time, and changes no result.
    """
    expected, unfinished = [_BLANK] * len(sources), list[int]()

    def search(batch: list[int], most_steps: int) -> None:
        found = _search(oracle, [sources[i] for i in batch], options, most_steps)
        for i, line in zip(batch, found, strict=True):
            if line is None:
                unfinished.append(i)
            else:
                expected[i] = line
                progress(1)

    # An output token takes about twice the work of a source token.
    sizes = {i: len(ids) + 2 * likely_lengths[i] for i, ids in enumerate(sources) if ids}
    for batch in _batches_alike(sizes, options):
        search(batch, max(likely_lengths[i] for i in batch) + _SPARE_STEPS)
    for batch in _batches_alike({i: sizes[i] for i in unfinished}, options):
        search(batch, options.max_new_tokens)
    return expected


def _search(
    oracle: Oracle, sources: list[Ids], options: SearchOptions, most_steps: int
) -> Sequence[Expected | None]:
    """A greedy search gives its own scores, and None for a line that needs over `most_steps`."""
    if options.beams > 1 or options.opening or not isinstance(oracle, Watchable):
        return score(oracle, sources, oracle.generate(sources, options))
    steps: list[tuple[Ints, Floats]] = []

    def watch(logits: Tensor, chosen: Tensor) -> bool:
        steps.append(_reduced(logits, chosen.tolist()))
        return len(steps) >= most_steps

    outputs = oracle.generate_watched(sources, options, watch)
    ids, log_probs = (np.stack(by_step, axis=1) for by_step in zip(*steps, strict=True))
    return [
        Expected(output, ids[row, : len(output)], log_probs[row, : len(output)])
        if output[-1] in oracle.special.end or len(output) == options.max_new_tokens
        else None
        for row, output in enumerate(outputs)
    ]


def _batches_alike(sizes: dict[int, int], options: SearchOptions) -> Iterator[list[int]]:
    batch: list[int] = []
    for i in sorted(sizes, key=lambda i: -sizes[i]):
        if batch and (
            len(batch) >= min(_rows(options), _SEARCHED[1] // sizes[batch[0]])
            or sizes[i] < _LEAST_SHARE * sizes[batch[0]]
        ):
            yield batch
            batch = []
        batch.append(i)
    if batch:
        yield batch


def _rows(options: SearchOptions) -> int:
    return max(1, _SEARCHED[0] // options.beams)


def _reduced(logits: Tensor, chosen: list[int]) -> tuple[Ints, Floats]:
    """Keep the likeliest ids of each row of logits and its chosen id, with their scores."""
    log_probs = logits.float().log_softmax(-1)
    likeliest = log_probs.topk(min(LIKELIEST, log_probs.shape[1])).indices.numpy()
    ids = np.column_stack([likeliest, chosen])
    return ids, np.take_along_axis(log_probs.numpy(), ids, 1)
