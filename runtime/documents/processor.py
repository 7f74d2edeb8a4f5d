"""One request's options, resolved against a bundle: it makes tasks, and reads their outcomes."""

import copy
import secrets
from collections.abc import Callable, Sequence

from seqport.arrays import Ids
from seqport.bundle.manifest import ALIGNER
from seqport.errors import SeqportError
from seqport.options import SearchOptions, TextOptions
from seqport.runtime.documents.spans.masking import Protector
from seqport.runtime.results import Result
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.generation import Generation
from seqport.runtime.search.hypotheses import Hypothesis
from seqport.text.codec import Codec, Segment, Source, checked
from seqport.text.glossary import Glossary
from seqport.text.tokenizers import UNKNOWN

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
        self._variants: dict[object, Processor] = {}
        manifest = codec.manifest
        self.languages = codec.own_languages(options)
        self.can_align = ALIGNER in manifest.files
        is_safe = manifest.translates and not text.raw
        if (text.alignment or text.markup) and not self.can_align:
            raise SeqportError("this bundle is too old for alignment or markup; export it again")
        if text.markup and options.n_best > 1:
            raise SeqportError("markup cannot be used with n_best")
        if text.split_sentences and options.target_prefix:
            raise SeqportError("a target prefix cannot be used when splitting sentences")
        self.splits = is_safe if text.split_sentences is None else text.split_sentences
        self.protects = is_safe if text.protect is None else text.protect is not False
        self.checks = is_safe if text.checks is None else text.checks
        self.glossary = (
            None if text.glossary is None else Glossary.of(text.glossary, self.languages)
        )
        patterns = text.protect if isinstance(text.protect, tuple) else ()
        self.protector = (
            Protector(self.codec.source, patterns, text.from_strangers) if self.protects else None
        )

    @property
    def is_plain(self) -> bool:
        """Whether a text simply goes to the model."""
        text = self.text
        parts = self.splits, self.protects, self.checks, self.glossary, text.markup, text.alignment
        return not any(parts)

    def varied(self, keeps_prefix: bool, least_beams: int) -> "Processor":
        """A target prefix begins only a text's first sentence, and a retry may search wider."""
        options = self.options
        key = options.target_prefix if keeps_prefix else (), max(options.beams, least_beams)
        if key == (options.target_prefix, options.beams):
            return self
        if key not in self._variants:
            other = copy.copy(self)
            other.options = options.replace(target_prefix=key[0], beams=key[1])
            other.config = SearchConfig(other.options, self.codec.special)
            other._variants = {}
            self._variants[key] = other
        return self._variants[key]

    def encode(self, segment: Segment, line: int) -> Source:
        return self.codec.encode(segment, line, self.text.truncate)

    def decode(self, ids: Ids) -> str:
        return self.codec.target.decode(ids, self.text.keep_special_tokens, not self.text.raw)

    def task(
        self,
        source: Source,
        on_token: Callable[[int], object] | None = None,
        place: tuple[int, ...] = (),
    ) -> Generation:
        """`place` tells a sentence from the others of its line, so that it draws its own tokens."""
        if not self.options.sample:
            return Generation(source.ids, self.config, (), on_token)
        # A seed is chosen here even if none was given, so that a restart repeats its draws.
        seed = secrets.randbits(64) if self.options.seed is None else self.options.seed
        stream = (seed, source.line, *place) if any(place) else (seed, source.line)
        return Generation(source.ids, self.config, stream, on_token)

    def result(self, source: Source, hypotheses: Sequence[Hypothesis]) -> Result:
        best, *others = hypotheses
        return self._result(source, best, *[self._result(source, other) for other in others])

    def _result(self, source: Source, found: Hypothesis, *others: Result) -> Result:
        ended = found.ids[-1] in self.codec.special.end
        ids = found.ids[:-1] if ended else found.ids
        forced = self.options.forced_last_id is not None and len(found.ids) == self.config.max_steps
        truncated = forced or not ended or source.truncated
        text, codec = self.decode(ids), self.codec
        signs = {
            "unknown_source_character": codec.source.vocabulary.unknown_id in source.ids,
            "unknown_character": codec.target.vocabulary.unknown_id in ids or UNKNOWN in text,
            "empty_output": not (text.strip() or truncated),
        }
        warnings = tuple(code for code, applies in signs.items() if applies)
        return Result(text, ids, found.score, truncated, source.truncated, False, others, warnings)
