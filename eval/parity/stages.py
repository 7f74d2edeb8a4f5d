"""Parity, stage by stage in the order that data flows, so that the first failure is the cause."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch

from seqport.arrays import Ids
from seqport.eval.parity import layers
from seqport.eval.parity.eager import Expected
from seqport.eval.parity.errors import TOLERANCES, compare, force_targets
from seqport.eval.quality.testsets import Corpus
from seqport.eval.reports.report import Check
from seqport.model.checkpoint import Checkpoint
from seqport.model.oracle import as_tensors
from seqport.options import SearchOptions
from seqport.runtime import Result, Translator
from seqport.runtime.diagnostics import StepScores, encoder_output
from seqport.text.codec import Codec, Source

T = TypeVar("T")

_SAMPLED = 48  # lines, for the stages that do not read them all
_BEAMS = 4
_LIBRARY_QUIRKS = 0.02  # the share of lines on which a library's own tokenizer may differ


def eager_codec(translator: Translator, checkpoint: Checkpoint) -> Codec:
    """Build a codec from the checkpoint's vocabularies, and not from the bundle's copies."""
    names = "source_vocabulary", "target_vocabulary", "special_ids", "prefix", "languages"
    fields = {name: getattr(checkpoint, name) for name in names}
    return Codec(checkpoint.files, dataclasses.replace(translator.manifest, **fields))


@dataclasses.dataclass
class Stages:
    translator: Translator
    bundle_codec: Codec  # set to the languages of the test set
    options: SearchOptions
    checkpoint: Checkpoint
    codec: Codec  # the eager side's
    corpus: Corpus
    sources: list[Source]
    results: list[Result]
    expected: list[Expected]

    def __post_init__(self) -> None:
        self.tolerance = TOLERANCES[self.translator.manifest.precision]
        self._ids = [source.ids for source in self.sources]
        self.errors = compare(self.expected, self._force(self._ids, self.expected, 1))

    def checks(self) -> Iterator[Check]:
        yield self._tokenizer()
        yield self._encoder()
        errors, tolerance = self.errors, self.tolerance
        yield Check("decoder", errors.within(tolerance), errors.describe(tolerance))
        yield self._beams()
        yield self._batching()

    def first_layer(self) -> str | None:
        worst = self.errors.worst_line - 1
        inputs = [self.bundle_codec.special.start, *self.expected[worst].ids[:-1]]
        where = self.translator, self.checkpoint.model, self._ids[worst], inputs
        return layers.first_departure(*where, self.tolerance.layer_error) if where[2] else None

    def _tokenizer(self) -> Check:
        ours, theirs = self.bundle_codec, self.codec
        for name, value in dataclasses.asdict(theirs.special).items():
            if (own := getattr(ours.special, name)) != value:
                return Check("tokenizer", False, f"special id `{name}` is {own}, not {value}")
        if ours.manifest.languages != theirs.manifest.languages:
            return Check("tokenizer", False, "the language tags are not the model's")
        quirks = []
        for text, source, line in zip(
            self.corpus.sources, self.sources, self.expected, strict=True
        ):
            if source.ids != theirs.encode(text, source.line).ids:
                return Check(
                    "tokenizer", False, f"line {source.line} gets other ids than the model's"
                )
            if ours.target.decode(line.ids) != theirs.target.decode(line.ids):
                return Check("tokenizer", False, f"line {source.line}'s output ids get other text")
            if source.ids and not self._library_agrees(text, source):
                quirks.append(source.line)
        detail = f"ids and text agree on {len(self.sources) - len(quirks):,} lines"
        if quirks:
            detail += f"; Transformers' ids differ on {len(quirks):,}, first on line {quirks[0]}"
        return Check(
            "tokenizer", len(quirks) <= max(1, _LIBRARY_QUIRKS * len(self.sources)), detail
        )

    def _library_agrees(self, text: str, source: Source) -> bool:
        theirs = self.checkpoint.oracle.tokenize(self.checkpoint.prefix + text)
        languages = self.checkpoint.languages
        tag_added = languages is not None and languages.target_tag == "source"
        return theirs in (None, source.ids) or (tag_added and theirs == source.ids[1:])

    @torch.no_grad()
    def _encoder(self) -> Check:
        errors = []
        sample = [ids for ids in _spread(self._ids) if ids]
        for batch in (sample[i::6] for i in range(min(6, len(sample)))):  # of mixed lengths
            ids, mask = as_tensors(batch, self.bundle_codec.special.pad)
            expected = [t.numpy() for pair in self.checkpoint.model.encode(ids, mask) for t in pair]
            memory = encoder_output(self.translator, ids.numpy(), mask.numpy())
            pairs = list(zip(memory, expected, strict=True))
            for row, real in enumerate(mask.numpy()):
                errors.append(
                    max(layers.relative_error(a[row, real], b[row, real]) for a, b in pairs)
                )
        # In int8 an outlying activation can put one line far off, with no harm to its output.
        error, limit = sum(errors) / max(len(errors), 1), self.tolerance.layer_error
        return Check(
            "encoder", error <= limit, f"mean relative error {error:.2g} (limit {limit:g})"
        )

    def _beams(self) -> Check:
        """A target that moves to another beam at every step must score as it does alone."""
        ids, expected = _spread(self._ids), _spread(self.expected)
        errors = compare(expected, self._force(ids, expected, _BEAMS))
        detail = f"error {errors.max_error:.2g} at most, {errors.mean_error:.2g} on average"
        return Check("beams", errors.within(self.tolerance), f"{detail}, across {_BEAMS} beams")

    def _batching(self) -> Check:
        pairs = _spread(list(zip(self._ids, self.results, strict=True)))
        translate, options = self.translator.translate, self.options
        same = sum(translate([ids], options)[0].token_ids == r.token_ids for ids, r in pairs)
        passed = len(pairs) - same <= max(1, self.tolerance.batch_changes * len(pairs))
        return Check("batching", passed, f"{same} of {len(pairs)} lines are the same alone")

    def _force(
        self, ids: Sequence[Ids], expected: Sequence[Expected], beams: int
    ) -> list[StepScores | None]:
        return force_targets(
            self.translator, ids, expected, beams, self.checkpoint.oracle.special.start
        )


def _spread(items: Sequence[T]) -> list[T]:
    count = min(_SAMPLED, len(items))
    return [items[i * len(items) // count] for i in range(count)]
