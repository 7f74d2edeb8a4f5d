"""The search options that ban, penalise or force tokens, applied without seeing all the logits.

If m tokens' scores change, the best k afterwards are among the best k + m before and those m.
So the graph is asked for just these, and the result is exact.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from seqport.options import SearchOptions
from seqport.runtime.decoding import Candidates, Decoding, Floats, Ints

_NO_ID = -1


class Constraints:
    def __init__(self, options: SearchOptions, end_ids: tuple[int, ...]) -> None:
        self._options, self._end_ids = options, end_ids
        self._given = 1 + len(options.opening)
        alone = [word[0] for word in options.bad_words if len(word) == 1]
        self._always = (*options.suppressed_ids, *alone)
        longer = [word for word in options.bad_words if len(word) > 1]
        self._phrases = [
            np.array([word for word in longer if len(word) == length])
            for length in sorted({len(word) for word in longer})
        ]

    def best(
        self, decoding: Decoding, history: Ints, parents: Ints | None, k: int
    ) -> tuple[Ints, Floats]:
        """Step on from `history` [rows, beams, length], which begins with the start id.

        Return each beam's best allowed ids and their log-probabilities, best first.
        """
        tokens = history[:, :, -1]
        if (forced := self._forced(history.shape[2])) is not None:
            decoding.step(tokens, parents, k)
            return np.full((*tokens.shape, 1), forced), np.zeros((*tokens.shape, 1), np.float32)
        banned = self._banned(history)
        seen = history if self._options.repetition_penalty != 1 else None
        changed = sum(ids.shape[2] for ids in (banned, seen) if ids is not None)
        wanted = seen
        if self._options.renormalize and banned is not None:
            wanted = banned if seen is None else np.concatenate([seen, banned], axis=2)
        top = decoding.step(
            tokens, parents, k + changed, None if wanted is None else wanted.clip(0)
        )
        ids, scores = top.ids, top.logits - top.log_normalizer
        if not changed:
            return ids, scores
        if seen is not None:
            scores[_among(ids, seen, decoding.vocabulary)] = -np.inf
            ids = np.concatenate([ids, seen], axis=2)
            scores = np.concatenate([scores, self._penalised(top, seen)], axis=2)
        if banned is not None:
            scores[_among(ids, banned, decoding.vocabulary)] = -np.inf
        if self._options.renormalize and wanted is not None:
            scores -= _log_total(top, wanted, scores)
        order = np.argsort(-scores, axis=2, kind="stable")[:, :, :k]
        return np.take_along_axis(ids, order, 2), np.take_along_axis(scores, order, 2)

    def _forced(self, length: int) -> int | None:
        options = self._options
        if (
            length - self._given + 1 == options.max_new_tokens
            and options.forced_last_id is not None
        ):
            return options.forced_last_id
        return options.forced_first_id if length == 1 else None

    def _banned(self, history: Ints) -> Ints | None:
        options, length = self._options, history.shape[2]
        everywhere = self._always
        if length - self._given < options.min_new_tokens:
            everywhere += self._end_ids
        if length == max(self._given, 1 + (options.forced_first_id is not None)):
            everywhere += options.suppressed_first_ids
        groups = [_completions(history, p) for p in self._phrases if p.shape[1] <= length]
        if 0 < options.no_repeat_ngram_size <= length:
            ngrams = sliding_window_view(history, options.no_repeat_ngram_size, axis=2)
            groups.append(_completions(history, ngrams))
        if everywhere:
            groups.append(np.broadcast_to(everywhere, (*history.shape[:2], len(everywhere))))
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
    """What the probabilities now sum to. `scores` has the top candidates', then the penalised."""
    before = np.where(_repeats(changed), 0, np.exp(top.wanted_logits - top.log_normalizer))
    listed, penalised = (
        part.sum(axis=2, keepdims=True) for part in np.split(np.exp(scores), [top.ids.shape[2]], 2)
    )
    # The subtraction is all rounding when a banned token was near certain.
    untouched = np.maximum(1 - before.sum(axis=2, keepdims=True), listed)
    return np.log((untouched + penalised).clip(min=1e-38))


def _completions(history: Ints, phrases: Ints) -> Ints:
    """The last id of each phrase whose other ids end a beam's history, padded with `_NO_ID`."""
    tail = history[:, :, None, history.shape[2] - phrases.shape[-1] + 1 :]
    matches = (phrases[..., :-1] == tail).all(axis=3)
    ids = np.sort(np.where(matches, phrases[..., -1], _NO_ID), axis=2)
    return ids[:, :, ids.shape[2] - matches.sum(axis=2).max() :]


def _among(ids: Ints, others: Ints, vocabulary: int) -> NDArray[np.bool_]:
    """Whether each of `ids` is one of the same beam's `others`."""
    if others.shape[2] <= 16:
        return np.asarray((ids[..., None] == others[:, :, None]).any(axis=3))
    apart = np.arange(ids[..., 0].size).reshape(*ids.shape[:2], 1) * (vocabulary + 1)
    return np.isin(ids + apart, others + apart)


def _repeats(ids: Ints) -> NDArray[np.bool_]:
    """True at all but one of each id's places along the last axis."""
    order = np.argsort(ids, axis=2)
    repeated = np.diff(np.take_along_axis(ids, order, 2), axis=2, prepend=_NO_ID) == 0
    result = np.empty_like(repeated)
    np.put_along_axis(result, order, repeated, 2)
    return result
