"""The search of docs/bundle.md, in ONNX Script. Arrays begin with [rows, beams].

`n` is the step's number from 1, and so also the length of each history. An id of -1 is no id.
"""

from typing import Any, Union

import numpy as np
from onnx import TensorProto
from onnxscript import BOOL, FLOAT, INT64, script, values
from onnxscript.onnx_opset import opset24

op: Any = opset24
SEARCH = values.Opset("seqport.search", 1)
Tensor = Union[BOOL, INT64]  # noqa: UP007 (ONNX Script reads only this form)
NEVER = -np.inf


@script(SEARCH, default_opset=op)
def count(flags: BOOL) -> FLOAT:
    """Along the last axis."""
    return op.ReduceSum(op.Cast(flags, to=TensorProto.FLOAT), [-1], keepdims=0)


@script(SEARCH, default_opset=op)
def among(ids: INT64, others: INT64) -> BOOL:
    return count(op.Equal(op.Unsqueeze(ids, [3]), op.Unsqueeze(others, [2]))) > 0.0


@script(SEARCH, default_opset=op)
def repeats(ids: INT64) -> BOOL:
    """Mark every -1, and each id that came before."""
    places = op.Range(0, op.Squeeze(op.Shape(ids, start=2)), 1)
    same = op.Equal(op.Unsqueeze(ids, [3]), op.Unsqueeze(ids, [2]))
    return op.Or(count(op.And(same, op.Unsqueeze(places, [1]) > places)) > 0.0, ids < 0)


@script(SEARCH, default_opset=op)
def for_each_beam(x: Tensor, history: INT64) -> Tensor:
    return op.Expand(x, op.Concat(op.Shape(history, end=2), [1], axis=0))


@script(SEARCH, default_opset=op)
def of_parents(x: Tensor, parents: INT64) -> Tensor:
    return op.GatherND(x, op.Unsqueeze(parents, [2]), batch_dims=1)


@script(SEARCH, default_opset=op)
def begin(
    source_ids: INT64, beams: INT64, limit: INT64, start: INT64
) -> tuple[INT64, FLOAT, BOOL, INT64, INT64, FLOAT]:
    """The beams start equal, so only the first counts."""
    rows = op.Shape(source_ids, end=1)
    shape = op.Concat(rows, beams, axis=0)
    history = op.Expand(start, op.Concat(shape, [1], axis=0))
    zeros = op.ConstantOfShape(shape)
    totals = op.Where(op.Equal(op.Range(0, op.Squeeze(beams), 1), 0), zeros, NEVER)
    ancestry = op.Cast(op.ConstantOfShape(op.Concat(shape, [0], axis=0)), to=TensorProto.BOOL)
    best = op.Expand(start, op.Concat(rows, limit, axis=0))
    return (
        history,
        totals,
        ancestry,
        best,
        op.Expand([0], op.Concat(rows, [1], axis=0)),
        zeros + NEVER,
    )


@script(SEARCH, default_opset=op)
def feed(history: INT64, ancestry: BOOL) -> tuple[INT64, INT64, BOOL, INT64]:
    """Each beam gets a new slot, which only it sees."""
    n, beams = op.Shape(history, start=2), op.Shape(history, start=1, end=2)
    numbers = op.Range(0, op.Squeeze(beams), 1)
    own = for_each_beam(op.Equal(op.Unsqueeze(numbers, [1]), numbers), history)
    positions = op.Expand(n - 1, op.Shape(history, end=1))
    return op.Gather(history, -1, axis=2), positions, op.Concat(ancestry, own, axis=2), n


@script(SEARCH, default_opset=op)
def banned_if(applies: BOOL, ids: INT64, history: INT64) -> INT64:
    return for_each_beam(op.Where(applies, ids, -1), history)


@script(SEARCH, default_opset=op)
def ngrams(history: INT64, size: INT64) -> INT64:
    """The run that ends at each id. Those that begin too early are filled with -1."""
    padded = op.Pad(history, op.Concat([0, 0], size - 1, [0, 0, 0], axis=0), -1)
    starts = op.Unsqueeze(op.Range(0, op.Squeeze(op.Shape(history, start=2)), 1), [1])
    return op.Gather(padded, starts + op.Range(0, op.Squeeze(size), 1), axis=2)


@script(SEARCH, default_opset=op)
def completions(history: INT64, phrases: INT64) -> INT64:
    """The last id of each phrase whose other ids end the history."""
    n, size = op.Shape(history, start=2), op.Shape(phrases, start=-1)
    padded = op.Pad(history, op.Concat([0, 0], size, [0, 0, 1], axis=0), -1)
    tail = op.Unsqueeze(op.Slice(padded, n + 1, n + 1 + size, [2]), [2])
    matches = count(op.Equal(phrases, tail)) >= op.Cast(size - 1, to=TensorProto.FLOAT)
    return op.Where(op.And(matches, n >= size), op.Gather(phrases, -1, axis=-1), -1)


@script(SEARCH, default_opset=op)
def most_named(ids: INT64) -> INT64:
    most, _ = op.TopK(op.Reshape(count(ids >= 0), [-1]), [1])
    return op.Cast(most, to=TensorProto.INT64)


@script(SEARCH, default_opset=op)
def penalised(logits: FLOAT, normalizer: FLOAT, history: INT64, penalty: FLOAT) -> FLOAT:
    """generate() scales the logit when greedy, and the log-probability with beams."""
    before = op.Where(op.Shape(history, start=1, end=2) > 1, normalizer, 0.0)
    x = op.Slice(logits, [0], op.Shape(history, start=2), [2]) - before
    scores = op.Where(x < 0.0, x * penalty, x / penalty) - (normalizer - before)
    return op.Where(repeats(history), NEVER, scores)


@script(SEARCH, default_opset=op)
def renormalized(scores: FLOAT, k: INT64, changed: INT64, before: FLOAT) -> FLOAT:
    """After the `k` top candidates' scores come the penalised ids'."""
    highest, _ = op.TopK(scores, [1])
    peak = op.Relu(highest)
    shares = op.Exp(scores - peak)
    listed = op.ReduceSum(op.Slice(shares, [0], k, [2]), [2])
    removed = op.ReduceSum(op.Where(repeats(changed), 0.0, op.Exp(before)), [2])
    # If a banned token was nearly certain, the subtraction leaves only rounding error.
    untouched = op.Max((1.0 - removed) * op.Exp(-peak), listed)
    total = untouched + (op.ReduceSum(shares, [2]) - listed)
    return scores - (peak + op.Log(op.Max(total, 1e-37)))


@script(SEARCH, default_opset=op)
def forced(applies: BOOL, token: INT64, ids: INT64, scores: FLOAT) -> tuple[INT64, FLOAT]:
    is_first = op.Equal(op.Range(0, op.Squeeze(op.Shape(ids, start=2)), 1), 0)
    only = op.Log(op.Cast(is_first, to=TensorProto.FLOAT))
    return op.Where(applies, token, ids), op.Where(applies, only, scores)


@script(SEARCH, default_opset=op)
def choose(
    ids: INT64, scores: FLOAT, totals: FLOAT, kept: INT64, end_ids: INT64, at_limit: BOOL
) -> tuple[FLOAT, INT64, INT64, BOOL]:
    """A row's best candidates, of all its beams: their totals, tokens, parents, and if they end."""
    best, places = op.TopK(op.Flatten(scores + op.Unsqueeze(totals, [2])), kept)
    tokens = op.GatherElements(op.Flatten(ids), places, axis=1)
    ends = op.Or(count(op.Equal(op.Unsqueeze(tokens, [2]), end_ids)) > 0.0, at_limit)
    return best, tokens, places / op.Shape(ids, start=2), ends


@script(SEARCH, default_opset=op)
def finish(
    candidates: FLOAT,
    tokens: INT64,
    parents: INT64,
    ends: BOOL,
    history: INT64,
    divisor: FLOAT,
    end_ids: INT64,
    best: INT64,
    length: INT64,
    finished: FLOAT,
) -> tuple[INT64, INT64, FLOAT]:
    """Keep as many finished scores as beams, and the ids of the best alone."""
    n, beams = op.Shape(history, start=2), op.Shape(finished, start=1)
    scores = op.Slice(op.Where(ends, candidates / divisor, NEVER), [0], beams, [1])
    score, rank = op.TopK(scores, [1])
    token = op.GatherElements(tokens, rank, axis=1)
    before = op.Flatten(of_parents(history, op.GatherElements(parents, rank, axis=1)))
    rest = op.Slice(best, n, op.Shape(best, start=1), [1])
    ids = op.Concat(op.Slice(before, [1], n, [1]), token, rest, axis=1)
    is_end = op.Cast(count(op.Equal(op.Unsqueeze(token, [2]), end_ids)) > 0.0, to=TensorProto.INT64)
    is_better = score > op.Slice(finished, [0], [1], [1])
    merged, _ = op.TopK(op.Concat(finished, scores, axis=1), beams)
    return op.Where(is_better, ids, best), op.Where(is_better, n - is_end, length), merged


@script(SEARCH, default_opset=op)
def advance(
    candidates: FLOAT, tokens: INT64, parents: INT64, ends: BOOL, history: INT64, ancestry: BOOL
) -> tuple[INT64, FLOAT, BOOL]:
    totals, going = op.TopK(op.Where(ends, NEVER, candidates), op.Shape(history, start=1, end=2))
    chosen = op.GatherElements(parents, going, axis=1)
    latest = op.Unsqueeze(op.GatherElements(tokens, going, axis=1), [2])
    return (
        op.Concat(of_parents(history, chosen), latest, axis=2),
        totals,
        of_parents(ancestry, chosen),
    )


@script(SEARCH, default_opset=op)
def settle(
    totals: FLOAT, finished: FLOAT, divisor: FLOAT, stops_early: BOOL
) -> tuple[FLOAT, BOOL, BOOL]:
    """A row that cannot improve loses its beams. Say which go on, and if over three quarters do."""
    to_beat = op.Gather(finished, [-1], axis=1)
    is_full = op.And(stops_early, to_beat > NEVER)
    goes_on = op.And(op.Gather(totals, [0], axis=1) / divisor > to_beat, op.Not(is_full))
    rows = op.Squeeze(goes_on, [1])
    most = count(rows) > 0.75 * op.Cast(op.Size(rows), to=TensorProto.FLOAT)
    return op.Where(goes_on, totals, NEVER), rows, most


@script(SEARCH, default_opset=op)
def trimmed(ids: INT64, lengths: INT64, pad: INT64) -> tuple[INT64, INT64]:
    flat = op.Squeeze(lengths, [1])
    longest, _ = op.TopK(flat, [1])
    is_token = op.Range(0, op.Squeeze(longest), 1) < lengths
    return op.Where(is_token, op.Slice(ids, [0], longest, [1]), pad), flat
