"""The evaluation from end to end. Only its eager half needs PyTorch."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from seqport.errors import CheckFailed, SeqportError
from seqport.eval.quality.baseline import Baseline, Conditions, read_baseline, require_replaceable
from seqport.eval.quality.metrics import Quality, Scorer
from seqport.eval.quality.significance import p_value
from seqport.eval.quality.symptoms import find_symptoms
from seqport.eval.quality.testsets import Corpus
from seqport.eval.reports.report import Check, Parity, Report, Scores
from seqport.options import SearchOptions
from seqport.runtime import Result, SelfTest, Translator
from seqport.runtime.diagnostics import state_width
from seqport.text.codec import Source

if TYPE_CHECKING:
    from seqport.model.checkpoint import Checkpoint
    from seqport.model.importers import Model

MAX_DROP = 0.5  # in BLEU, and in chrF
_NOISE = 0.05  # a p-value above this


def evaluate(
    bundle: Translator | str | os.PathLike[str],
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    *,
    options: SearchOptions | None = None,
    model: Model | None = None,
    eager: bool = True,
    cache: bool = True,
    baseline: str | os.PathLike[str] | None = None,
    update_baseline: bool = False,
    max_drop: float = MAX_DROP,
    min_bleu: float | None = None,
    tokenize: str | None = None,
) -> Report:
    """Run the gate. `references` has a list of lines for each reference set.

    `model` defaults to the one that the bundle was made from. The baseline is updated only if
    every other check passes.
    """
    if not (0 <= max_drop < math.inf and 0 <= (min_bleu or 0) <= 100):
        raise SeqportError("--max-drop must be 0 or more, and --min-bleu from 0 to 100")
    if update_baseline and baseline is None:
        raise SeqportError("--update-baseline needs --baseline FILE")
    corpus = Corpus.of(sources, references)
    translator = bundle if isinstance(bundle, Translator) else Translator(bundle)
    gate = _Gate(translator, corpus, options or translator.options, tokenize, max_drop)
    stored = None
    if baseline is not None and update_baseline:
        require_replaceable(Path(baseline))
    elif baseline is not None:
        stored = read_baseline(Path(baseline), gate.conditions, len(corpus.sources))
    checkpoint = gate.load(model) if eager else None
    gate.translate()
    if checkpoint:
        gate.compare_with_eager(checkpoint, cache)
    else:
        gate.run_self_test()
    if stored:
        gate.compare_quality("baseline", stored)
    if min_bleu is not None:
        gate.hold_to_floor(min_bleu)
    report = gate.report()
    if baseline is not None and update_baseline and report.passed:
        Baseline.of(gate.quality, gate.conditions, report.precision).write(Path(baseline))
    return report


class _Gate:
    results: list[Result]
    quality: Quality

    def __init__(
        self,
        translator: Translator,
        corpus: Corpus,
        options: SearchOptions,
        tokenize: str | None,
        max_drop: float,
    ) -> None:
        self.translator, self.corpus, self.max_drop = translator, corpus, max_drop
        self.processor = translator.processor(options.deterministic())
        self.sources: list[Source] = list(
            map(self.processor.codec.encode, corpus.sources, corpus.numbers)
        )
        language = options.target_lang or translator.manifest.target_lang
        self.scorer = Scorer(corpus.references, language, tokenize)
        self.conditions = Conditions(corpus.digest, self.scorer.signatures, self.processor.options)
        self.checks: list[Check] = []
        self.scores: dict[str, Scores] = {}
        self.warnings = ["sampling is off, so that outputs can be compared"] * options.sample
        self.parity: Parity | None = None
        self.first_layer: str | None = None

    def load(self, model: Model | None) -> Checkpoint:
        from seqport.model.importers import load_checkpoint, recorded_location

        manifest, options = self.translator.manifest, self.processor.options
        hints = dataclasses.replace(
            manifest.model.hints,
            source_lang=options.source_lang or manifest.model.hints.source_lang,
            target_lang=options.target_lang or manifest.model.hints.target_lang,
        )
        if model is not None:  # these say where the bundle's own model had its parts
            hints = dataclasses.replace(hints, revision=None, adapter=None)
        checkpoint = load_checkpoint(model or recorded_location(manifest.model), hints)
        config = checkpoint.model.config
        ours = (
            manifest.source_vocabulary.size,
            manifest.target_vocabulary.size,
            state_width(self.translator),
        )
        if ours != (
            config.source_vocab,
            config.target_vocab,
            2 * config.decoder_layers * config.d_cache,
        ):
            raise SeqportError(
                f"{model or manifest.model.location} is not the shape of this bundle's model"
            )
        return checkpoint

    def translate(self) -> None:
        began = time.perf_counter()
        self.results = self.translator.translate(
            [s.ids for s in self.sources], self.processor.options
        )
        seconds = time.perf_counter() - began
        tokens = sum(len(result.token_ids) + (not result.truncated) for result in self.results)
        self.quality = self.scorer.score([result.text for result in self.results])
        self.scores["bundle"] = Scores(self.quality.bleu, self.quality.chrf, tokens / seconds)
        self.warnings += find_symptoms(self.corpus, self.results, self.quality)

    def compare_with_eager(self, checkpoint: Checkpoint, cache: bool) -> None:
        from seqport.eval.parity.cache import run_eagerly
        from seqport.eval.parity.differences import find_differences, search_check
        from seqport.eval.parity.stages import Stages, eager_codec

        run = run_eagerly(checkpoint, [s.ids for s in self.sources], self.processor.options, cache)
        codec = eager_codec(self.translator, checkpoint)
        stages = Stages(
            self.translator,
            self.processor.codec,
            self.processor.options,
            checkpoint,
            codec,
            self.corpus,
            self.sources,
            self.results,
            run.lines,
        )
        differences, lines = find_differences(stages), len(self.sources)
        self.checks += [*stages.checks(), search_check(differences, lines)]
        if self._failed_stage() in ("encoder", "decoder"):
            self.first_layer = stages.first_layer()
        self.parity = Parity(
            identical_fraction=1 - len(differences) / lines,
            max_error=stages.errors.max_error,
            mean_error=stages.errors.mean_error,
            max_error_limit=stages.tolerance.max_error,
            max_error_by_step=stages.errors.max_by_step,
            differences=tuple(differences),
        )
        quality = self.scorer.score([codec.target.decode(line.ids) for line in run.lines])
        self.compare_quality(
            "eager", quality, sum(len(line.ids) for line in run.lines) / run.seconds
        )

    def run_self_test(self) -> None:
        selftest = SelfTest.of(self.translator.bundle)
        try:
            selftest.run(self.translator)
            self.checks.append(Check("self-test", True, f"{len(selftest.cases)} cases pass"))
        except CheckFailed as failure:
            self.checks.append(Check("self-test", False, str(failure)))

    def compare_quality(self, name: str, other: Quality, rate: float | None = None) -> None:
        self.scores[name] = Scores(other.bleu, other.chrf, rate)
        passed, parts = True, []
        for key, label in ("bleu", "BLEU"), ("chrf", "chrF"):
            change = getattr(self.quality, key) - getattr(other, key)
            p = p_value(
                getattr(self.scorer, key), other.statistics[key], self.quality.statistics[key]
            )
            parts.append(f"{label} {round(change, 2) + 0.0:+.2f} (p = {p:.2g})")
            if change < -self.max_drop - 1e-4:  # a baseline's scores are rounded
                passed &= p > _NOISE
                if p > _NOISE:
                    self.warnings.append(
                        f"the set is too small to decide if {label}'s drop from {name} is noise"
                    )
        detail = f"{', '.join(parts)} against {name}; may drop {self.max_drop:g}"
        self.checks.append(Check("quality" if name == "eager" else name, passed, detail))

    def hold_to_floor(self, floor: float) -> None:
        passed, eager = self.quality.bleu >= floor, self.scores.get("eager")
        detail = f"BLEU {self.quality.bleu:.2f} (at least {floor:g})"
        if not passed and eager and eager.bleu < floor:
            detail += f"; the source model itself is under the floor, at {eager.bleu:.2f}"
        self.checks.append(Check("floor", passed, detail))

    def report(self) -> Report:
        return Report(
            passed=self._failed_stage() is None,
            failed_stage=self._failed_stage(),
            first_layer=self.first_layer,
            precision=self.translator.manifest.precision,
            device=self.translator.device,
            lines=len(self.sources),
            search=self.processor.options,
            signatures=self.scorer.signatures,
            bundle=self.scores["bundle"],
            eager=self.scores.get("eager"),
            baseline=self.scores.get("baseline"),
            parity=self.parity,
            checks=tuple(self.checks),
            warnings=tuple(self.warnings),
        )

    def _failed_stage(self) -> str | None:
        return next((check.stage for check in self.checks if not check.passed), None)
