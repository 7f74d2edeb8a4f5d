"""The search options that ban, penalise or force tokens, applied without seeing all the logits.

If m tokens' scores change, the best k afterwards are among the best k + m before and those m.
So the graph is asked for just these, and the result is exact.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from seqport.arrays import Bools, Floats, Ints, take_along_last
from seqport.options import SearchOptions
from seqport.runtime.backends.backend import Candidates

NO_ID = -1

Decode = Callable[[int, Ints | None], Candidates]  # runs a step, given k and the wanted ids


class Constraints:
    def __init__(self, options: SearchOptions, end_ids: tuple[int, ...], vocabulary: int) -> None:
        self._options, self._end_ids, self._vocabulary = options, end_ids, vocabulary
        self._given = 1 + len(options.opening)
        alone = [word[0] for word in options.bad_words if len(word) == 1]
        self._always = (*options.suppressed_ids, *alone)
        longer = [word for word in options.bad_words if len(word) > 1]
        self._phrases = [
            np.array([word for word in longer if len(word) == length])
            for length in sorted({len(word) for word in longer})
        ]
        last = self._given + options.max_new_tokens - 1
        forced = (1, options.forced_first_id), (last, options.forced_last_id)
        self._forced = {length: token for length, token in forced if token is not None}

    def best(self, decode: Decode, history: Ints, lengths: Ints, k: int) -> tuple[Ints, Floats]:
        """Take a step. Return each beam's best allowed ids and log-probabilities.

        They come best first, except for beam search, which ranks all the beams' together.
        `history` is [rows, beams, width], padded on the left with `NO_ID`. `lengths` counts each
        row's ids in it, including the start id.
        """
        ids, scores = self._best_allowed(decode, history, lengths, k)
        for length, token in self._forced.items():
            if (rows := lengths == length).any():
                ids = np.where(rows[:, None, None], token, ids)
                scores[rows] = -np.inf
                scores[rows, :, 0] = 0
        return ids, scores

    def _best_allowed(
        self, decode: Decode, history: Ints, lengths: Ints, k: int
    ) -> tuple[Ints, Floats]:
        banned, seen = self._banned(history, lengths), None
        if self._options.repetition_penalty != 1:
            seen = np.where(history == NO_ID, history[:, :, -1:], history)
        changed = sum(ids.shape[2] for ids in (banned, seen) if ids is not None)
        wanted = seen
        if self._options.renormalize and banned is not None:
            each = np.broadcast_to(banned, (*history.shape[:2], banned.shape[2]))
            wanted = each if seen is None else np.concatenate([seen, each], axis=2)
        top = decode(k + changed, None if wanted is None else wanted.clip(0))
        ids, scores = top.ids, top.logits - top.log_normalizer
        if not changed:
            return ids, scores
        if seen is not None:
            scores[_among(ids, seen, self._vocabulary)] = -np.inf
            ids = np.concatenate([ids, seen], axis=2)
            scores = np.concatenate([scores, self._penalised(top, seen)], axis=2)
        if banned is not None:
            np.putmask(scores, _among(ids, banned, self._vocabulary), -np.inf)
        if self._options.renormalize and wanted is not None:
            scores -= _log_total(top, wanted, scores)
        if self._options.beams > 1 and ids.shape[2] <= 2 * k:
            return ids, scores
        order = np.argsort(-scores, axis=2, kind="stable")[:, :, :k]
        ids, scores = take_along_last(order, ids, scores)
        return ids, scores

    def _banned(self, history: Ints, lengths: Ints) -> Ints | None:
        """Return the ids that each beam may not choose, padded with `NO_ID`. It may broadcast."""
        options = self._options
        bans: list[tuple[Bools, Ints | tuple[int, ...]]] = []  # the rows, and their banned ids
        if self._always:
            bans.append((lengths > 0, self._always))
        if options.min_new_tokens:
            bans.append((lengths - self._given < options.min_new_tokens, self._end_ids))
        if options.suppressed_first_ids:
            first = max(self._given, 1 + (options.forced_first_id is not None))
            bans.append((lengths == first, options.suppressed_first_ids))
        for phrases in self._phrases:
            if (size := phrases.shape[1]) <= history.shape[2]:
                bans.append((lengths >= size, _completions(history, phrases)))
        if 0 < (size := options.no_repeat_ngram_size) <= history.shape[2]:
            ngrams = sliding_window_view(history, size, axis=2)
            bans.append((lengths >= size, _completions(history, ngrams)))
        if all(isinstance(ids, tuple) and rows.all() for rows, ids in bans):  # the same for all
            return np.array([[[i for _, ids in bans for i in ids]]]) if bans else None
        groups = []
        for rows, ids in bans:
            if rows.any():
                groups.append(np.empty((*history.shape[:2], np.shape(ids)[-1]), np.int64))
                groups[-1][:] = ids
                groups[-1][~rows] = NO_ID
        return np.concatenate(groups, axis=2) if groups else None

    def _penalised(self, top: Candidates, seen: Ints) -> Floats:
        """generate() scales the logit when greedy, and the log-probability with beams."""
        penalty, with_beams = self._options.repetition_penalty, self._options.beams > 1
        logits = top.wanted_logits[:, :, : seen.shape[2]]
        scaled = logits - top.log_normalizer if with_beams else logits
        scaled = np.where(scaled < 0, scaled * penalty, scaled / penalty)
        scores: Floats = scaled if with_beams else scaled - top.log_normalizer
        scores[_repeats(seen)] = -np.inf
        return scores


def _log_total(top: Candidates, changed: Ints, scores: Floats) -> Floats:
    """Return the log of the probabilities' new sum.

    `scores` holds the top candidates' log-probabilities, and then the penalised ids'.
    """
    before = np.where(_repeats(changed), 0, np.exp(top.wanted_logits - top.log_normalizer))
    peak = scores.max(axis=2, keepdims=True).clip(0)  # a penalty below 1 can raise a score far
    listed, penalised = (
        part.sum(axis=2, keepdims=True)
        for part in np.split(np.exp(scores - peak), [top.ids.shape[2]], 2)
    )
    # If a banned token was nearly certain, the subtraction leaves only rounding error.
    untouched = np.maximum((1 - before.sum(axis=2, keepdims=True)) * np.exp(-peak), listed)
    total: Floats = peak + np.log((untouched + penalised).clip(min=1e-38))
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


def _repeats(ids: Ints) -> Bools:
    """Mark all but one occurrence of each id along the last axis, and every `NO_ID`."""
    order = np.argsort(ids, axis=2)
    repeated = np.diff(np.take_along_axis(ids, order, 2), axis=2, prepend=NO_ID) == 0
    result = np.empty_like(repeated)
    np.put_along_axis(result, order, repeated, 2)
    return result
