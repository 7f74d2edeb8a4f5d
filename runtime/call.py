"""One request's options, resolved against a bundle, and the results that it gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqport.codec import Codec, Source, checked
from seqport.errors import SeqportError
from seqport.options import SearchOptions
from seqport.runtime.decoding import Decoding
from seqport.runtime.search import Hypothesis, Listener, OnEarlyEnd, search

_USUAL = SearchOptions()


@dataclass(frozen=True)
class Result:
    text: str
    token_ids: list[int]  # without the start and end ids
    score: float  # the sum of log-probabilities, over length ** length_penalty
    truncated: bool = False  # the output met the length limit, or the source was cut
    source_truncated: bool = False
    divided: bool = False  # in splitting, a sentence was over the limit, and went in parts
    alternatives: tuple["Result", ...] = ()  # the rest of an n-best list, best first


class Call:
    """`codec` speaks the call's languages, and `options` holds ids where they had text."""

    def __init__(self, codec: Codec, options: SearchOptions) -> None:
        if not options.sample and (options.temperature, options.top_k, options.top_p) not in {
            (each.temperature, each.top_k, each.top_p) for each in (_USUAL, codec.manifest.search)
        }:
            raise SeqportError("temperature, top_k and top_p do nothing without sample")
        self.codec, options = codec.speaking(options)
        if isinstance(options.target_prefix, str):
            options = options.replace(
                target_prefix=codec.target.encode(checked(options.target_prefix))
            )
        room = codec.manifest.limits.new_tokens - len(options.opening)
        if 0 < room < options.max_new_tokens == codec.manifest.search.max_new_tokens:
            options = options.replace(max_new_tokens=room)  # a default gives way to a prefix
        codec.manifest.admit(options)
        self.options = options

    def decode(
        self,
        decoding: Decoding,
        batch: Sequence[Source],
        listener: Listener | None = None,
        on_early_end: OnEarlyEnd | None = None,
    ) -> list[list[Hypothesis]]:
        lines = [source.line for source in batch]
        return search(decoding, self.options, self.codec.special, lines, listener, on_early_end)

    def result(self, source: Source, hypotheses: Sequence[Hypothesis] | None) -> Result:
        if not hypotheses:
            return Result("", [], 0.0)
        best, *others = hypotheses
        return self._result(source, best, *(self._result(source, other) for other in others))

    def _result(self, source: Source, found: Hypothesis, *others: Result) -> Result:
        ended = found.ids[-1] in self.codec.special.end
        ids = found.ids[:-1] if ended else found.ids
        longest = len(self.options.opening) + self.options.max_new_tokens
        forced = self.options.forced_last_id is not None and len(found.ids) == longest
        cut = forced or not ended or source.truncated
        return Result(
            self.codec.target.decode(ids),
            ids,
            found.score,
            cut,
            source.truncated,
            alternatives=others,
        )
