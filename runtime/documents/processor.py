"""One request's options, resolved against a bundle: it makes tasks, and reads their outcomes."""

import secrets
from collections.abc import Sequence

from seqport.arrays import Ids
from seqport.errors import SeqportError
from seqport.options import SearchOptions, TextOptions
from seqport.runtime.results import Result
from seqport.runtime.search.generation import Generation
from seqport.runtime.search.hypotheses import Hypothesis, SearchConfig
from seqport.text.codec import Codec, Segment, Source, checked

_DEFAULTS = SearchOptions()


class Processor:
    """`codec` is set to the request's languages, and `options` holds ids in place of text."""

    def __init__(self, codec: Codec, options: SearchOptions, text: TextOptions) -> None:
        self.text, codec = text, codec.for_strangers() if text.from_strangers else codec
        if not options.sample and (options.temperature, options.top_k, options.top_p) not in {
            (each.temperature, each.top_k, each.top_p)
            for each in (_DEFAULTS, codec.manifest.search)
        }:
            raise SeqportError("temperature, top_k and top_p do nothing without sample")
        self.codec, options = codec.for_languages(options)
        if isinstance(options.target_prefix, str):
            options = options.replace(
                target_prefix=codec.target.encode(checked(options.target_prefix))
            )
        room = codec.manifest.limits.new_tokens - len(options.opening)
        if 0 < room < options.max_new_tokens == codec.manifest.search.max_new_tokens:
            options = options.replace(max_new_tokens=room)  # the default makes room for a prefix
        codec.manifest.check_options(options)
        self.options, self.config = options, SearchConfig(options, self.codec.special)

    def encode(self, segment: Segment, line: int) -> Source:
        return self.codec.encode(segment, line, self.text.truncate)

    def decode(self, ids: Ids) -> str:
        return self.codec.target.decode(ids, self.text.keep_special_tokens)

    def task(self, source: Source) -> Generation:
        if not self.options.sample:
            return Generation(source.ids, self.config)
        # A seed is chosen here even if none was given, so that a restart repeats its draws.
        seed = secrets.randbits(64) if self.options.seed is None else self.options.seed
        return Generation(source.ids, self.config, (seed, source.line))

    def result(self, source: Source, hypotheses: Sequence[Hypothesis]) -> Result:
        best, *others = hypotheses
        return self._result(source, best, *(self._result(source, other) for other in others))

    def _result(self, source: Source, found: Hypothesis, *others: Result) -> Result:
        ended = found.ids[-1] in self.codec.special.end
        ids = found.ids[:-1] if ended else found.ids
        forced = self.options.forced_last_id is not None and len(found.ids) == self.config.max_steps
        truncated = forced or not ended or source.truncated
        return Result(
            self.decode(ids), ids, found.score, truncated, source.truncated, alternatives=others
        )
