"""The log-probability of a given translation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqport.codec import Segment
from seqport.errors import SegmentError, SeqportError
from seqport.runtime.call import Call
from seqport.runtime.forcing import Guided, follow
from seqport.runtime.runner import Runner


@dataclass(frozen=True)
class Score:
    log_probability: float
    token_ids: list[int]  # the end id is last
    token_log_probabilities: list[float]  # a forced first token's is 0, as in a search


def score_targets(
    runner: Runner, call: Call, segments: Sequence[Segment], targets: Sequence[Segment]
) -> list[Score]:
    if len(segments) != len(targets):
        raise SeqportError(f"{len(segments)} segments, but {len(targets)} translations")
    pairs = enumerate(zip(segments, targets, strict=True), 1)
    guided = (_guide(call, *pair, line) for line, pair in pairs)
    scores = []
    for item, trace in runner.map(follow, guided):
        ids, each = (item.wanted[:, 0].tolist(), trace.wanted[:, 0].tolist()) if trace else ([], [])
        if ids and ids[0] == call.options.forced_first_id:
            each[0] = 0.0
        scores.append(Score(sum(each, 0.0), ids, each))
    return scores


def _guide(call: Call, segment: Segment, target: Segment, line: int) -> Guided:
    codec, forced = call.codec, call.options.forced_first_id
    source, ids = codec.encode(segment, line).ids, codec.encode_target(target, line)
    if ids and not source:
        raise SegmentError(line, "a blank segment has no translation to score")
    if isinstance(target, str) and forced is not None:
        ids.insert(0, forced)
    if len(ids) >= (limit := codec.manifest.limits.new_tokens):
        raise SegmentError(line, f"the translation is over this bundle's limit of {limit} tokens")
    wanted = np.array([*ids, codec.special.end[0]])[:, None]
    return Guided(source, [codec.special.start, *ids], wanted)
