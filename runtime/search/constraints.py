"""The search options that ban, penalise or force tokens, applied without seeing all the logits.

If m tokens' scores change, the best k afterwards are among the best k + m before and those m.
So the graph is asked for just these, and the result is exact. A row may get more candidates than it
needs, because of its neighbours, and nothing here lets the extra ones change its result.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.runtime.backends.backend import Candidates
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.row_options import NO_ID, RowOptions

Decode = Callable[[int, Ints | None], Candidates]  # runs a step, given k and the wanted ids


class Constraints:
    """`shared` is any row's config, for what its `batch_key` makes the same in all of them."""

    def __init__(self, shared: SearchConfig, options: RowOptions, vocabulary: int) -> None:
        self._options, self._vocabulary = options, vocabulary
        self._has_beams = shared.options.beams > 1
        self._samples = shared.options.sample
        self._end_ids = np.array([[shared.special.end]])
        self._phrases = [
            np.array([phrase for phrase in shared.banned_phrases if len(phrase) == length])
            for length in sorted(set(map(len, shared.banned_phrases)))
        ]
        # A step skips whatever no row asks for.
        self._ngram_sizes = sorted(set(options.no_repeat_ngram_size.tolist()) - {0})
        self._has_min_length = bool(np.count_nonzero(options.min_length))
        self._forces_last = bool(np.count_nonzero(options.forced_last_length))
        self._penalises = bool(np.count_nonzero(options.repetition_penalty != 1))
        self._renormalizes = bool(np.count_nonzero(options.renormalize))

    def best(self, decode: Decode, history: Ints, lengths: Ints, k: int) -> tuple[Ints, Floats]:
        """Take a step. Return each beam's best allowed ids and log-probabilities.

        They come best first, except for beam search, which ranks all the beams' together.
        `history` is [rows, beams, width], padded on the left with `NO_ID`. `lengths` counts each
        row's ids in it, including the start id.
        """
        options = self._options
        ids, scores = self._best_allowed(decode, history, lengths, k)
        if options.leading_ids.size and np.count_nonzero(rows := lengths <= options.leading_count):
            ids = _force(rows, options.leading_id_at(lengths), ids, scores)
        if self._forces_last and np.count_nonzero(rows := lengths == options.forced_last_length):
            ids = _force(rows, options.forced_last_id, ids, scores)
        return ids, scores

    def _best_allowed(
        self, decode: Decode, history: Ints, lengths: Ints, k: int
    ) -> tuple[Ints, Floats]:
        options = self._options
        banned, seen = self._banned(history, lengths), None
        if self._penalises:
            seen = np.where(options.repetition_penalty[:, None, None] != 1, history, NO_ID)
            seen.sort(axis=2)  # so that ties go by id, whatever the padding
        changed = sum(ids.shape[2] for ids in (banned, seen) if ids is not None)
        wanted = seen
        if self._renormalizes and banned is not None:
            wanted = _side_by_side([banned] if seen is None else [seen, banned], history.shape[:2])
        top = decode(k + changed, None if wanted is None else np.maximum(wanted, 0))
        ids, scores = top.ids, top.logits - top.log_normalizer
        if not changed:
            return ids, scores
        if seen is not None:
            scores[_among(ids, seen, self._vocabulary)] = -np.inf
            ids = np.concatenate([ids, np.maximum(seen, 0)], axis=2)
            scores = np.concatenate([scores, self._penalised(top, seen)], axis=2)
        if banned is not None:
            np.putmask(scores, _among(ids, banned, self._vocabulary), -np.inf)
        if self._renormalizes and wanted is not None:
            applies = options.renormalize[:, None, None] & (wanted != NO_ID).any(2, keepdims=True)
            own_k = options.top_k[:, None, None] if self._samples else k
            np.subtract(scores, _log_total(top, wanted, scores, own_k), out=scores, where=applies)
        if self._has_beams and ids.shape[2] <= 2 * k:
            return ids, scores
        order = np.argsort(-scores, axis=2, kind="stable")[:, :, :k]
        ids, scores = take_along_last(order, ids, scores)
        return ids, scores

    def _banned(self, history: Ints, lengths: Ints) -> Ints | None:
        """Return the ids that each beam may not choose, padded with `NO_ID`. It may broadcast."""
        options = self._options
        bans: list[tuple[Bools, Ints]] = []  # the rows, and their banned ids
        if self._has_min_length:
            bans.append((lengths < options.min_length, self._end_ids))
        if options.suppressed_first_ids.size:
            rows = lengths == options.first_free_length
            bans.append((rows, options.suppressed_first_ids[:, None]))
        for phrases in self._phrases:
            if (size := phrases.shape[1]) <= history.shape[2]:
                bans.append((lengths >= size, _completions(history, phrases)))
        for size in self._ngram_sizes:
            if size <= history.shape[2]:
                rows = (options.no_repeat_ngram_size == size) & (lengths >= size)
                ngrams = sliding_window_view(history, size, axis=2)
                bans.append((rows, _completions(history, ngrams)))
        groups = [options.suppressed_ids[:, None]] if options.suppressed_ids.size else []
        for rows, ids in bans:
            if (count := np.count_nonzero(rows)) == len(rows):
                groups.append(ids)
            elif count:
                groups.append(np.where(rows[:, None, None], ids, NO_ID))
        if len(groups) <= 1:
            return groups[0] if groups else None
        rows_and_beams = max(map(len, groups)), max(ids.shape[1] for ids in groups)
        return _side_by_side(groups, rows_and_beams)

    def _penalised(self, top: Candidates, seen: Ints) -> Floats:
        """generate() scales the logit when greedy, and the log-probability with beams."""
        penalty = self._options.repetition_penalty[:, None, None]
        logits = top.wanted_logits[:, :, : seen.shape[2]]
        scaled = logits - top.log_normalizer if self._has_beams else logits
        scaled = np.where(scaled < 0, scaled * penalty, scaled / penalty)
        scores: Floats = scaled if self._has_beams else scaled - top.log_normalizer
        scores[_repeats(seen)] = -np.inf
        return scores


def _force(rows: Bools, tokens: Ints, ids: Ints, scores: Floats) -> Ints:
    """Leave these rows one candidate each, which is certain. `scores` is changed in place."""
    scores[rows] = -np.inf
    scores[rows, :, 0] = 0
    return np.where(rows[:, None, None], tokens[:, None, None], ids)


def _side_by_side(groups: list[Ints], rows_and_beams: tuple[int, ...]) -> Ints:
    """Concatenate along the last axis, and broadcast along the others."""
    ids = np.empty((*rows_and_beams, sum(group.shape[2] for group in groups)), np.int64)
    start = 0
    for group in groups:
        ids[:, :, start : start + group.shape[2]] = group
        start += group.shape[2]
    return ids


def _log_total(top: Candidates, changed: Ints, scores: Floats, k: Ints | int) -> Floats:
    """Return the log of the probabilities' new sum.

    `scores` holds the top candidates' log-probabilities, and then the penalised ids'. Only the
    first `k` allowed candidates are read, since a row has the others by chance.
    """
    before = np.exp(top.wanted_logits - top.log_normalizer)
    changed, before = take_along_last(np.argsort(changed, axis=2), changed, before)
    before[_repeats(changed)] = 0
    peak = np.maximum(scores.max(axis=2, keepdims=True), 0)  # a penalty below 1 can raise it far
    weights, count = np.exp(scores - peak), top.ids.shape[2]
    listed, penalised = weights[:, :, :count], weights[:, :, count:]
    listed = listed * ((listed > 0).cumsum(axis=2) <= k)
    # If a banned token was nearly certain, the subtraction leaves only rounding error.
    untouched = np.maximum((1 - _sum(before)) * np.exp(-peak), _sum(listed))
    total: Floats = peak + np.log(np.maximum(untouched + _sum(penalised), 1e-38))
    return total


def _sum(values: Floats) -> Floats:
    """Sum the last axis in fp64, so that its padding and order do not show in fp32."""
    total: Floats = values.sum(axis=2, keepdims=True, dtype=np.float64).astype(np.float32)
    return total


def _completions(history: Ints, phrases: Ints) -> Ints:
    """Return the last id of each phrase whose other ids end a beam's history, or `NO_ID`."""
    tail = history[:, :, None, history.shape[2] - phrases.shape[-1] + 1 :]
    matches = (phrases[..., :-1] == tail).all(axis=3)
    ids = np.sort(np.where(matches, phrases[..., -1], NO_ID), axis=2)
    return ids[:, :, ids.shape[2] - matches.sum(axis=2).max() :]


def _among(ids: Ints, others: Ints, vocabulary: int) -> Bools:
    """Return whether each of `ids` is one of the same beam's `others`."""
    if others.shape[2] == 1:
        return np.equal(ids, others)
    if len(others) < len(ids):
        return np.isin(ids, others)
    if others.shape[2] <= 16:
        return np.asarray((ids[..., None] == others[:, :, None]).any(axis=3))
    apart = np.arange(ids[..., 0].size).reshape(*ids.shape[:2], 1) * (vocabulary + 1)
    return np.isin(ids + apart, others + apart)


def _repeats(sorted_ids: Ints) -> Bools:
    """Mark all but the first occurrence of each id along the last axis, and every `NO_ID`."""
    repeated: Bools = sorted_ids == NO_ID
    repeated[:, :, 1:] |= sorted_ids[:, :, 1:] == sorted_ids[:, :, :-1]
    return repeated
