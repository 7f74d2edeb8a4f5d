"""Parity, stage by stage in the order that data flows, so that the first failure is the cause."""

import dataclasses
from collections.abc import Iterator, Sequence

import torch

from seqport.arrays import Ids
from seqport.eval.parity import layers
from seqport.eval.parity.differences import Line
from seqport.eval.parity.eager import Expected
from seqport.eval.parity.errors import TOLERANCES, compare, force_targets
from seqport.eval.parity.probes import Probes
from seqport.eval.parity.text import check_text
from seqport.eval.quality.corpus import spread
from seqport.eval.reports.report import Check
from seqport.model.checkpoint import Checkpoint
from seqport.model.onednn import linear_on_onednn
from seqport.model.oracle import as_tensors
from seqport.options import SearchOptions
from seqport.runtime import Translator
from seqport.runtime.diagnostics import StepScores, encoder_output
from seqport.text.codec import Codec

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
    lines: list[Line]

    def __post_init__(self) -> None:
        self.tolerance = TOLERANCES[self.translator.manifest.precision]
        self._ids = [line.source.ids for line in self.lines]
        self.expected = [line.expected for line in self.lines]
        self.errors = compare(self.expected, self._force(self._ids, self.expected, 1))

    def checks(self) -> Iterator[Check]:
        yield self._tokenizer()
        yield self._encoder()
        errors, tolerance = self.errors, self.tolerance
        yield Check("decoder", errors.within(tolerance), errors.describe(tolerance))
        yield self._beams()
        yield self._batching()
        if self.translator.manifest.precision in _PROBE_GROWTH:
            yield self._probes()

    def first_layer(self) -> str | None:
        worst = self.errors.worst_line - 1
        inputs = [self.bundle_codec.special.start, *self.expected[worst].ids[:-1]]
        where = self.translator, self.checkpoint.model, self._ids[worst], inputs
        return layers.first_departure(*where, self.tolerance.layer_error) if where[2] else None

    def _tokenizer(self) -> Check:
        lines = ((line.text, line.source, line.expected.ids) for line in self.lines)
        return check_text(self.bundle_codec, self.codec, self.checkpoint.oracle.text, lines)

    @torch.no_grad()
    def _encoder(self) -> Check:
        errors = []
        sample = [ids for ids in spread(self._ids, _SAMPLED) if ids]
        for batch in (sample[i::6] for i in range(min(6, len(sample)))):  # of mixed lengths
            ids, mask = as_tensors(batch, self.bundle_codec.special.pad)
            with linear_on_onednn():
                by_layer = self.checkpoint.model.encode(ids, mask)
            expected = [tensor.numpy() for pair in by_layer for tensor in pair]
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
        ids, expected = spread(self._ids, _SAMPLED), spread(self.expected, _SAMPLED)
        errors = compare(expected, self._force(ids, expected, _BEAMS))
        detail = f"error {errors.max_error:.2g} at most, {errors.mean_error:.2g} on average"
        return Check("beams", errors.within(self.tolerance), f"{detail}, across {_BEAMS} beams")

    def _batching(self) -> Check:
        pairs = [(line.source.ids, line.result) for line in spread(self.lines, _SAMPLED)]
        translate, options = self.translator.translate, self.options
        same = sum(translate([ids], options)[0].token_ids == r.token_ids for ids, r in pairs)
        passed = len(pairs) - same <= max(1, self.tolerance.batch_changes * len(pairs))
        return Check("batching", passed, f"{same} of {len(pairs)} lines are the same alone")

    def _probes(self) -> Check:
        """A precision's limits must suit any model, and export's own figure suits this one."""
        manifest, device = self.translator.manifest, self.translator.device.partition(":")[0]
        if not (recorded := manifest.parity.get(device)):
            return Check.skip("probes", f"export recorded no error on {device} to hold it to")
        languages = self.translator.codec.own_languages
        if languages(self.options) != languages(manifest.search):
            return Check.skip("probes", "export recorded its error between other languages")
        probes = Probes(self.bundle_codec, self.checkpoint.oracle)
        error = probes.measure(self.translator).mean_error
        limit = _PROBE_GROWTH[manifest.precision] * recorded.mean_error
        detail = f"mean error {error:.2g}, and {recorded.mean_error:.2g} at export"
        return Check("probes", error <= limit, f"{detail} (limit {limit:.2g})")

    def _force(
        self, ids: Sequence[Ids], expected: Sequence[Expected], beams: int
    ) -> list[StepScores | None]:
        return force_targets(
            self.translator, ids, expected, beams, self.checkpoint.oracle.special.start
        )
