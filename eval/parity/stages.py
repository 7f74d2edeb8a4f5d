"""Parity, stage by stage in the order that data flows, so that the first failure is the cause."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch

from seqport.arrays import Ids
from seqport.eval.parity import layers
from seqport.eval.parity.eager import Expected
from seqport.eval.parity.errors import compare, force_targets, tolerance_of
from seqport.eval.parity.probes import Probes
from seqport.eval.parity.text import check_text
from seqport.eval.quality.corpus import Corpus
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
_PROBE_GROWTH = {"int8": 1.5, "fp16": 4}  # GPUs differ in how they accumulate fp16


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
        self.tolerance = tolerance_of(self.translator.manifest)
        self._ids = [source.ids for source in self.sources]
        self.errors = compare(self.expected, self._force(self._ids, self.expected, 1))

    def checks(self) -> Iterator[Check]:
        yield self._tokenizer()
        yield self._encoder()
        errors, tolerance = self.errors, self.tolerance
        yield Check("decoder", errors.within(tolerance), errors.describe(tolerance))
        yield self._beams()
        yield self._batching()
        yield from self._probes()

    def first_layer(self) -> str | None:
        worst = self.errors.worst_line - 1
        inputs = [self.bundle_codec.special.start, *self.expected[worst].ids[:-1]]
        where = self.translator, self.checkpoint.model, self._ids[worst], inputs
        return layers.first_departure(*where, self.tolerance.layer_error) if where[2] else None

    def _tokenizer(self) -> Check:
        outputs = (line.ids for line in self.expected)
        lines = zip(self.corpus.sources, self.sources, outputs, strict=True)
        return check_text(self.bundle_codec, self.codec, self.checkpoint.oracle.text, lines)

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

    def _probes(self) -> Iterator[Check]:
        """A precision's limits must suit any model, and export's own figure suits this one."""
        manifest = self.translator.manifest
        recorded = manifest.parity.get(self.translator.device.partition(":")[0])
        has_own_languages = not (self.options.source_lang or self.options.target_lang)
        if recorded and has_own_languages and (growth := _PROBE_GROWTH.get(manifest.precision)):
            probes = Probes(self.bundle_codec, self.checkpoint.oracle)
            error, limit = probes.measure(self.translator).mean_error, growth * recorded.mean_error
            detail = f"mean error {error:.2g}, and {recorded.mean_error:.2g} at export"
            yield Check("probes", error <= limit, f"{detail} (limit {limit:.2g})")

    def _force(
        self, ids: Sequence[Ids], expected: Sequence[Expected], beams: int
    ) -> list[StepScores | None]:
        return force_targets(
            self.translator, ids, expected, beams, self.checkpoint.oracle.special.start
        )


def _spread(items: Sequence[T]) -> list[T]:
    count = min(_SAMPLED, len(items))
    return [items[i * len(items) // count] for i in range(count)]
