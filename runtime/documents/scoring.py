"""The log-probability of a given translation."""

import numpy as np

from seqport.errors import SegmentError
from seqport.runtime.documents.processor import Processor
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Score
from seqport.runtime.search.teacher_forcing import ForcedTarget
from seqport.text.codec import Segment


def score_pair(processor: Processor, segment: Segment, target: Segment, line: int) -> Plan[Score]:
    codec, forced = processor.codec, processor.options.forced_first_id
    source, ids = codec.encode(segment, line).ids, codec.encode_target(target, line)
    if ids and not source:
        raise SegmentError(line, "a blank segment has no translation to score")
    if not source:
        return Score(0.0, [], [])
    if isinstance(target, str) and forced is not None:
        ids.insert(0, forced)
    if len(ids) >= (limit := codec.manifest.limits.new_tokens):
        raise SegmentError(line, f"the translation is over this bundle's limit of {limit} tokens")
    inputs, wanted = [codec.special.start, *ids], [*ids, codec.special.end[0]]
    [scores] = yield [ForcedTarget(source, inputs, np.array(wanted)[:, None])]
    log_probabilities = scores.wanted[:, 0].tolist()
    if wanted[0] == forced:
        log_probabilities[0] = 0.0
    return Score(sum(log_probabilities), wanted, log_probabilities)
