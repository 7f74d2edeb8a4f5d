"""One step of the search, from the pieces in `script` that a bundle's options call for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from seqport.bundle.manifest import SpecialIds
from seqport.export.builder import Builder
from seqport.export.generate import script
from seqport.options import SearchOptions

Value = ir.Value
# Runs the decoder on the given inputs, and returns its four ranking outputs.
Decode = Callable[[dict[str, Value]], list[Value]]
_NEVER = np.float32(-np.inf)


class State(NamedTuple):
    """Every one has rows first."""

    history: Value
    totals: Value
    ancestry: Value
    best: Value  # the ids of the best finished hypothesis, and their number
    length: Value
    finished: Value  # the best scores


def call(op: Builder, function: Any, *inputs: Any) -> Any:
    outputs = len(function.function_ir.outputs)
    return getattr(op, function.name)(*inputs, domain=script.SEARCH.domain, outputs=outputs)


@dataclass(frozen=True)
class Search:
    """`beams` and `limit` are the graph's inputs, which stand in for those two options."""

    options: SearchOptions
    special: SpecialIds
    vocabulary: int
    beams: Value
    limit: Value

    def step(
        self,
        op: Builder,
        state: State,
        source: Value | None,
        decode: Decode,
        forced_first: Value | int | None,
    ) -> tuple[State, Value, Value]:
        """Return the next state, which rows go on, and whether most do.

        `source` is [rows, 1, length], with -1 for padding, if an option bans its runs.
        `forced_first` is one id for all rows, or has the shape [rows, 1, 1].
        """
        options, history, ends = self.options, state.history, list(self.special.end)
        tokens, positions, mask, n = call(op, script.feed, history, state.ancestry)
        # Enough candidates go on even if every beam's best ones are end tokens.
        kept = op.Where(op.Greater(self.beams, 1), op.Mul(self.beams, 1 + len(ends)), 1)
        inputs = {"tokens": tokens, "positions": positions, "target_mask": mask}
        banned = self._banned(op, history, source, n)
        ids, scores = self._allowed(op, history, banned, kept, lambda more: decode(inputs | more))
        at_limit = op.GreaterOrEqual(n, self.limit)
        for applies, token in (
            (op.Equal(n, 1), forced_first),
            (at_limit, options.forced_last_id),
        ):
            if token is not None:
                ids, scores = call(op, script.forced, applies, token, ids, scores)
        chosen = call(op, script.choose, ids, scores, state.totals, kept, ends, at_limit)
        best, length, finished = call(
            op, script.finish, *chosen, history, self._divisor(op, n), ends, *state[3:]
        )
        history, totals, ancestry = call(op, script.advance, *chosen, history, mask)
        at_any_length = options.early_stopping == "never" and options.length_penalty > 0
        divisor = self._divisor(op, self.limit if at_any_length else n)
        totals, going, most = call(
            op, script.settle, totals, finished, divisor, options.early_stopping is True
        )
        return State(history, totals, ancestry, best, length, finished), going, most

    def _divisor(self, op: Builder, length: Value) -> Value:
        return op.Pow(
            op.Cast(length, to=ir.DataType.FLOAT), np.float32(self.options.length_penalty)
        )

    def _allowed(
        self, op: Builder, history: Value, banned: Value | None, k: Value, decode: Decode
    ) -> tuple[Value, Value]:
        """If m ids' scores change, the best k are among the best k + m before, and those m."""
        penalty = np.float32(self.options.repetition_penalty)
        changed = None
        if lists := [history] * bool(penalty != 1) + ([banned] if banned else []):
            changed = op.Concat(*lists, axis=2)
            k = op.Add(k, call(op, script.most_named, changed))
        k = op.Min(k, self.vocabulary)
        wanted = op.Max(changed, 0) if changed else op.Slice(history, [0], [1], [2])
        by_beam = op.Concat(op.Shape(history, end=2), [-1], axis=0)
        outputs = decode({"k": k, "wanted_ids": op.Flatten(wanted, axis=2)})
        ids, logits, wanted_logits, normalizer = (op.Reshape(each, by_beam) for each in outputs)
        scores = op.Sub(logits, normalizer)
        if penalty != 1:
            scores = op.Where(call(op, script.among, ids, history), _NEVER, scores)
            more = call(op, script.penalised, wanted_logits, normalizer, history, penalty)
            ids, scores = op.Concat(ids, history, axis=2), op.Concat(scores, more, axis=2)
        if banned:
            scores = op.Where(call(op, script.among, ids, banned), _NEVER, scores)
        if changed and self.options.renormalize:
            scores = call(
                op, script.renormalized, scores, k, changed, op.Sub(wanted_logits, normalizer)
            )
        return ids, scores

    def _banned(self, op: Builder, history: Value, source: Value | None, n: Value) -> Value | None:
        options, words = self.options, self.options.bad_words
        first = 1 + (options.forced_first_id is not None)
        bans = [
            call(op, script.banned_if, applies, list(ids), history)
            for applies, ids in (
                (True, (*options.suppressed_ids, *(word[0] for word in words if len(word) == 1))),
                (
                    op.LessOrEqual(n, options.min_new_tokens),
                    self.special.end * (options.min_new_tokens > 0),
                ),
                (op.Equal(n, first), options.suppressed_first_ids),
            )
            if ids
        ]
        phrases: list[Any] = [
            [word for word in words if len(word) == size] for size in {*map(len, words)} - {1}
        ]
        if options.no_repeat_ngram_size:
            phrases.append(call(op, script.ngrams, history, [options.no_repeat_ngram_size]))
        bans += (call(op, script.completions, history, each) for each in phrases)
        if source:  # such a run may take in the whole history, which a phrase may not
            runs = call(op, script.ngrams, source, [options.encoder_no_repeat_ngram_size])
            longer = op.Pad(history, [0, 0, 1, 0, 0, 0], -2)
            bans.append(call(op, script.completions, longer, runs))
        return op.Concat(*bans, axis=2) if bans else None
