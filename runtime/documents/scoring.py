"""The log-probability of a given translation."""

import numpy as np

from seqport.errors import SegmentError
from seqport.runtime.documents.processor import Processor
from seqport.runtime.results import Score
from seqport.runtime.search.teacher_forcing import ForcedTarget, StepScores
from seqport.text.codec import Segment


class ScoredPair:
    """A source and its translation. A blank pair has no task."""

    def __init__(self, processor: Processor, segment: Segment, target: Segment, line: int) -> None:
        codec, self._forced = processor.codec, processor.options.forced_first_id
        source, ids = codec.encode(segment, line).ids, codec.encode_target(target, line)
        if ids and not source:
            raise SegmentError(line, "a blank segment has no translation to score")
        if isinstance(target, str) and self._forced is not None:
            ids.insert(0, self._forced)
        if len(ids) >= (limit := codec.manifest.limits.new_tokens):
            raise SegmentError(
                line, f"the translation is over this bundle's limit of {limit} tokens"
            )
        self._ids = [*ids, codec.special.end[0]]
        inputs, wanted = [codec.special.start, *ids], np.array(self._ids)[:, None]
        self.tasks = [ForcedTarget(source, inputs, wanted)] if source else []

    def result(self, outcomes: list[StepScores]) -> Score:
        if not outcomes:
            return Score(0.0, [], [])
        log_probabilities = outcomes[0].wanted[:, 0].tolist()
        if self._ids[0] == self._forced:
            log_probabilities[0] = 0.0
        return Score(sum(log_probabilities), self._ids, log_probabilities)
