"""The search options that ban, penalise or force tokens, applied without seeing all the logits.

If m tokens' scores change, the best k afterwards are among the best k + m before and those m.
So the graph is asked for just these, and the result is exact. A row may get more candidates than it
needs, because of its neighbours, and nothing here lets the extra ones change its result.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.runtime.backends.graphs import Candidates
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.lengths import Lengths
from seqport.runtime.search.row_options import NO_ID, RowOptions

Decode = Callable[[int, Ints | None], Candidates]  # runs a step, given k and the wanted ids

_MOST_LISTED = 256  # ids, up to which a Python set is quicker than NumPy
_MOST_COMPARISONS = 2**14  # up to which comparing all pairs is quicker than `np.isin`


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
        self._suppressed = [options.suppressed_ids[:, None]] if options.suppressed_ids.size else []
        # A step skips whatever no row asks for at its length.
        self._ngram_sizes = sorted(set(options.no_repeat_ngram_size.tolist()) - {0})
        self._source_ngram_sizes = sorted(set(options.source_ngram_size.tolist()) - {0})
        self._min_lengths = sorted(options.min_length.tolist())
        self._most_leading = options.leading_ids.shape[1]
        self._first_forced_last = min(
            filter(None, options.forced_last_length.tolist()), default=inf
        )
        self._penalises = bool(np.count_nonzero(options.repetition_penalty != 1))
        self._renormalizes = bool(np.count_nonzero(options.renormalize))
        self._always_apply = bool(
            self._suppressed
            or self._phrases
            or self._ngram_sizes
            or self._source_ngram_sizes
            or self._penalises
        )
        self._last_early_length = max(
            self._min_lengths[-1] - 1,
            self._most_leading + 1 if options.suppressed_first_ids.size else self._most_leading,
        )

    def apply_at(self, lengths: Lengths) -> bool:
        """If not, the graph's best candidates are the best allowed."""
        return (
            self._always_apply
            or lengths.least <= self._last_early_length
            or lengths.most >= self._first_forced_last
        )

    def best(self, decode: Decode, history: Ints, lengths: Lengths, k: int) -> tuple[Ints, Floats]:
        """Take a step. Return each beam's best allowed ids and log-probabilities.

        They come best first, except for beam search, which ranks all the beams' together.
        `history` is [rows, beams, width], padded on the left with `NO_ID`.
        """
        options = self._options
        ids, scores = self._best_allowed(decode, history, lengths, k)
        if lengths.least <= self._most_leading:
            rows = lengths.by_row <= options.leading_count
            ids = _force(rows, options.leading_id_at(lengths.by_row), ids, scores)
        if lengths.most >= self._first_forced_last:
            rows = lengths.by_row == options.forced_last_length
            ids = _force(rows, options.forced_last_id, ids, scores)
        return ids, scores

    def _best_allowed(
        self, decode: Decode, history: Ints, lengths: Lengths, k: int
    ) -> tuple[Ints, Floats]:
        options = self._options
        banned, seen = self._banned(history, lengths), None
        changed = 0 if banned is None else banned.shape[2]
        if self._penalises:
            seen = np.where(options.repetition_penalty[:, None, None] != 1, history, NO_ID)
            seen.sort(axis=2)  # so that ties go by id, whatever the padding
            changed += seen.shape[2]
        wanted = seen
        if self._renormalizes and banned is not None:
            wanted = _side_by_side([banned] if seen is None else [seen, banned], history.shape[:2])
        top = decode(k + changed, None if wanted is None else np.maximum(wanted, 0))
        ids, scores = top.ids, top.logits - top.log_normalizer
        if not changed:
            return ids, scores
        is_sorted = seen is None and banned is not None and _surely_disjoint(ids[:, :, :k], banned)
        if seen is not None:
            scores[_among(ids, seen, self._vocabulary)] = -np.inf
            ids = np.concatenate([ids, np.maximum(seen, 0)], axis=2)
            scores = np.concatenate([scores, self._penalised(top, seen)], axis=2)
        if is_sorted:
            ids, scores = ids[:, :, :k], scores[:, :, :k]
        elif banned is not None:
            np.putmask(scores, _among(ids, banned, self._vocabulary), -np.inf)
        if self._renormalizes and wanted is not None:
            own_k = options.top_k[:, None, None] if self._samples else k
            log_total = _log_total(top, wanted, scores, own_k)
            np.subtract(scores, log_total, out=scores, where=self._renormalized(wanted))
        if is_sorted or (self._has_beams and ids.shape[2] <= 2 * k):
            return ids, scores
        order = (-scores).argsort(axis=2, kind="stable")[:, :, :k]
        ids, scores = take_along_last(order, ids, scores)
        return ids, scores

    def _banned(self, history: Ints, lengths: Lengths) -> Ints | None:
        """Return the ids that each beam may not choose, padded with `NO_ID`. It may broadcast."""
        options, groups = self._options, [*self._suppressed]
        if lengths.most < self._min_lengths[0]:
            groups.append(self._end_ids)
        elif lengths.least < self._min_lengths[-1]:
            groups += _for_rows(lengths.by_row < options.min_length, self._end_ids)
        if lengths.least <= self._most_leading + 1 and options.suppressed_first_ids.size:
            rows = lengths.by_row == options.first_free_length
            groups += _for_rows(rows, options.suppressed_first_ids[:, None])
        for phrases in self._phrases:
            if (size := phrases.shape[1]) <= lengths.most:
                groups += _for_rows(lengths.by_row >= size, _phrase_endings(history, phrases))
        for size in self._ngram_sizes:
            if size <= lengths.most and (ids := _ngram_endings(history, size)) is not None:
                groups += _for_rows(options.no_repeat_ngram_size == size, ids)
        for size in self._source_ngram_sizes:
            if size <= min(lengths.most + 1, options.source_ids.shape[1]):
                ids = _source_ngram_endings(history, options.source_ids, size)
                groups += _for_rows(options.source_ngram_size == size, ids)
        if len(groups) <= 1:
            return groups[0] if groups else None
        rows_and_beams = max(map(len, groups)), max(ids.shape[1] for ids in groups)
        return _side_by_side(groups, rows_and_beams)

    def _renormalized(self, changed: Ints) -> Bools | bool:
        """Return which beams ask for it, and have a score that changed."""
        if self._options.is_uniform and self._suppressed:
            return True
        has_changed = (changed != NO_ID).any(axis=2, keepdims=True)
        return self._options.renormalize[:, None, None] & has_changed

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


def _for_rows(rows: Bools, ids: Ints) -> list[Ints]:
    """Return the ids as a group that bans them only in these rows, or no group if none would."""
    count = np.count_nonzero(rows)
    if not (count and ids.size):
        return []
    return [ids if count == len(rows) else np.where(rows[:, None, None], ids, NO_ID)]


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
    if changed.shape[2] > 1:
        changed, before = take_along_last(np.argsort(changed, axis=2), changed, before)
        before[_repeats(changed)] = 0
    peak = np.maximum(scores.max(axis=2, keepdims=True), 0)  # a penalty below 1 can raise it far
    weights, count = np.exp(scores - peak), top.ids.shape[2]
    listed, penalised = weights[:, :, :count], weights[:, :, count:]
    if not isinstance(k, int) or listed.shape[2] > k:
        listed = listed * ((listed > 0).cumsum(axis=2) <= k)
    # If a banned token was nearly certain, the subtraction leaves only rounding error.
    untouched = np.maximum((1 - _sum(before)) * np.exp(-peak), _sum(listed))
    summed = untouched + _sum(penalised) if penalised.size else untouched
    total: Floats = peak + np.log(np.maximum(summed, 1e-38))
    return total


def _sum(values: Floats) -> Floats:
    """Sum the last axis in fp64, so that its padding and order do not show in fp32."""
    if values.shape[2] == 1:
        return values
    total: Floats = values.sum(axis=2, keepdims=True, dtype=np.float64).astype(np.float32)
    return total


def _phrase_endings(history: Ints, phrases: Ints) -> Ints:
    """Return the last id of each phrase whose other ids end a beam's history."""
    tail = history[:, :, None, history.shape[2] - phrases.shape[1] + 1 :]
    return _packed(phrases[:, -1], (phrases[:, :-1] == tail).all(axis=3))


def _ngram_endings(history: Ints, size: int) -> Ints | None:
    """Return the ids that would repeat one of a beam's n-grams, or None if there are none."""
    if size == 1:
        return _packed(history, history != NO_ID)
    count = history.shape[2] - size + 1  # of n-grams; the unfinished one starts at this column
    matches = history[:, :, :count] == history[:, :, count, None]
    for i in range(1, size - 1):
        if not np.count_nonzero(matches):
            return None
        matches &= history[:, :, i : i + count] == history[:, :, count + i, None]
    return _packed(history[:, :, size - 1 :], matches) if np.count_nonzero(matches) else None


def _source_ngram_endings(history: Ints, sources: Ints, size: int) -> Ints:
    """Return the ids that would repeat one of the n-grams of a beam's source."""
    runs = np.lib.stride_tricks.sliding_window_view(sources, size, axis=1)[:, None]
    tail = history[:, :, None, history.shape[2] - size + 1 :]
    return _packed(runs[..., -1], (runs[..., :-1] == tail).all(axis=3) & (runs[..., -1] != NO_ID))


def _packed(ids: Ints, chosen: Bools) -> Ints:
    """Return each beam's chosen ids, padded with `NO_ID` to the most that any beam has."""
    ids = np.sort(np.where(chosen, ids, NO_ID), axis=2)
    return ids[:, :, ids.shape[2] - chosen.sum(axis=2).max() :]


def _surely_disjoint(ids: Ints, others: Ints) -> bool:
    """A quick test for small batches, across all their rows. Large ones always fail it."""
    is_small = ids.size + others.size <= _MOST_LISTED
    return is_small and set(others.ravel().tolist()).isdisjoint(ids.ravel().tolist())


def _among(ids: Ints, others: Ints, vocabulary: int) -> Bools:
    """Return whether each of `ids` is one of the same beam's `others`."""
    if others.shape[2] == 1:
        return np.equal(ids, others)
    if len(others) < len(ids) and ids.size * others.shape[2] > _MOST_COMPARISONS:
        return np.isin(ids, others)
    if others.shape[2] <= 16 or len(others) < len(ids):
        return np.asarray((ids[..., None] == others[:, :, None]).any(axis=3))
    apart = np.arange(ids[..., 0].size).reshape(*ids.shape[:2], 1) * (vocabulary + 1)
    return np.isin(ids + apart, others + apart)


def _repeats(sorted_ids: Ints) -> Bools:
    """Mark all but the first occurrence of each id along the last axis, and every `NO_ID`."""
    repeated: Bools = sorted_ids == NO_ID
    repeated[:, :, 1:] |= sorted_ids[:, :, 1:] == sorted_ids[:, :, :-1]
    return repeated
