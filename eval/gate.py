"""The evaluation from end to end. Only its eager half needs PyTorch."""

from __future__ import annotations

import dataclasses
import logging
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from seqport.errors import CheckFailed, SeqportError
from seqport.eval.evidence import Evidence
from seqport.eval.history import History
from seqport.eval.quality import drops, sanity, symptoms
from seqport.eval.quality.baseline import Baseline, Conditions
from seqport.eval.quality.corpus import Corpus, spread
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.metrics import MetricChoice, Quality, Scorer, chosen_metrics
from seqport.eval.reports.report import ChangedLine, Check, Parity, Report, Scores
from seqport.eval.reports.tested import PastRun, Tested
from seqport.options import SearchOptions, Truncation
from seqport.progress import progress_bar
from seqport.runtime import Result, SelfTest, Translator

if TYPE_CHECKING:
    from seqport.model.checkpoint import Checkpoint
    from seqport.model.importers import Model

log = logging.getLogger(__name__)


def evaluate(
    bundle: Translator | str | os.PathLike[str],
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    *,
    options: SearchOptions | None = None,
    model: Model | None = None,
    eager: bool = True,
    parity_lines: int | None = None,
    cache: bool = True,
    baseline: str | os.PathLike[str] | None = None,
    update_baseline: bool = False,
    accept_drop: bool = False,
    metric: MetricChoice | Sequence[MetricChoice] | None = None,
    metric_command: str | Sequence[str] | None = None,
    max_drop: float | None = None,
    min_bleu: float | None = None,
    strict: bool = False,
    tokenize: str | None = None,
    truncate: Truncation = False,
    history: str | os.PathLike[str] | None = None,
) -> Report:
    """Run the gate. `references` has a list of lines for each reference set.

    `model` defaults to the one that the bundle was made from. A `metric` is a name, a function of
    a source, an output and its references, or a `batch_metric`. The baseline is updated only if
    every check passes.
    """
    drops.require_sane(max_drop, min_bleu)
    if (update_baseline and baseline is None) or (accept_drop and not update_baseline):
        raise SeqportError("--accept-drop needs --update-baseline, which needs --baseline FILE")
    if parity_lines is not None and not (eager and parity_lines > 0):
        raise SeqportError("--parity-lines must be 1 or more, and cannot be used with --no-eager")
    metrics = chosen_metrics(metric, metric_command)
    corpus, path = Corpus.of(sources, references), Path(baseline) if baseline else None
    if not corpus.references:
        raise SeqportError("give a list of lines for each reference set; only compare needs none")
    with (
        nullcontext(bundle) if isinstance(bundle, Translator) else Translator(bundle) as translator
    ):
        options = options or translator.options
        stored = Baseline.read(path, update_baseline) if path else None
        if stored and not update_baseline:  # the usual choice may have changed since it was written
            tokenize = tokenize or stored.tokenize
        scorer = Scorer(
            corpus, options.target_lang or translator.manifest.target_lang, tokenize, metrics
        )
        sanity.require_text(corpus, scorer.tokenize)
        gate = _Gate(translator, corpus, options, scorer, max_drop, truncate)
        earlier = gate.read_baseline(stored, path, update_baseline) if stored and path else None
        past = History(history) if history else None
        checkpoint = gate.load(model) if eager else None
        given = {
            "metrics": " ".join(scorer.gating),
            "model": None if model is None else str(model),
            "no_eager": not eager,
            "parity_lines": parity_lines,
            "baseline": str(path) if path else None,
            "accept_drop": accept_drop,
            "max_drop": max_drop,
            "min_bleu": min_bleu,
            "strict": strict,
        }
        evidence = Evidence.of(corpus, given, ["torch", "transformers"] if eager else [])
        tested = evidence.for_bundle(translator, gate.options, raw=True, truncate=truncate)
        gate.translate()
        if checkpoint:
            gate.compare_with_eager(checkpoint, parity_lines or len(corpus.sources), cache)
        else:
            gate.run_self_test()
        if earlier:
            gate.compare_with_baseline(earlier, accept_drop)
        gate.hold_to_floor(min_bleu, update_baseline)
        if strict:
            gate.checks.append(drops.strict_check(gate.warnings))
        report = gate.report(tested)
    if path and update_baseline and report.passed:
        Baseline.of(gate.quality, gate.conditions, report.precision).write(path)
    if past is None:
        return report
    run = PastRun(
        command="eval",
        passed=report.passed,
        lines=report.lines,
        scores=report.bundle.by_metric,
        signatures=report.signatures,
        lines_per_second=report.lines / gate.seconds,
        tested=tested,
    )
    return dataclasses.replace(report, history=past.append(run))


class _Gate:
    results: list[Result]
    seconds: float
    quality: Quality
    line_warnings: LineWarnings

    def __init__(
        self,
        translator: Translator,
        corpus: Corpus,
        options: SearchOptions,
        scorer: Scorer,
        max_drop: float | None,
        truncate: Truncation,
    ) -> None:
        self.translator, self.corpus = translator, corpus
        self.scorer, self.max_drop = scorer, max_drop
        self.options = options.deterministic()
        self.processor = translator.processor(self.options, raw=True, truncate=truncate)
        self.sources = list(map(self.processor.encode, corpus.sources, corpus.numbers))
        self.conditions = Conditions(corpus.digest, scorer.signatures, self.processor.options)
        self.checks: list[Check] = []
        self.scores: dict[str, Scores] = {}
        self.warnings: list[str] = []
        if options.sample:
            self.warnings.append("sampling is off, so that outputs can be compared")
        self.lost: tuple[ChangedLine, ...] = ()
        self.parity: Parity | None = None
        self.first_layer: str | None = None
        self._unmeasured: list[str] = []  # metrics that only the baseline has

    @property
    def outputs(self) -> list[str]:
        return [result.text for result in self.results]

    def read_baseline(self, stored: Baseline, path: Path, updating: bool) -> Quality | None:
        """An update may change the search, and is still held to the scores that it replaces."""
        if updating and (differences := self.conditions.scoring_differences(stored.conditions)):
            old = f"BLEU {stored.bleu:.2f} and chrF {stored.chrf:.2f}"
            log.warning("%s had %s, with %s, so it cannot be compared", path, old, differences[0])
            return None
        if not updating and (differences := self.conditions.differences(stored.conditions)):
            raise SeqportError(f"{path} was made with {'; '.join(differences)}")
        self._unmeasured = [name for name in stored.line_scores if name not in self.scorer.metrics]
        return stored.quality(self.scorer, len(self.sources), path)

    def load(self, model: Model | None) -> Checkpoint:
        from seqport.eval.parity.source_model import load_source_model

        return load_source_model(self.translator, model, self.processor.options)

    def translate(self) -> None:
        ids, options = [source.ids for source in self.sources], self.processor.options
        with progress_bar(len(ids), "lines", label="bundle") as progress:
            began = time.perf_counter()
            results = self.translator.translate(ids, options, raw=True, progress=progress)
            self.seconds = time.perf_counter() - began
        tokens = sum(len(result.token_ids) + (not result.truncated) for result in results)
        self.results = [
            dataclasses.replace(result, truncated=True, source_truncated=True)
            if source.truncated
            else result
            for result, source in zip(results, self.sources, strict=True)
        ]
        self.quality = self.scorer.measure(self.outputs)
        self.scores["bundle"] = _scores(self.quality, tokens / self.seconds)
        inspector = Inspector.for_bundle(self.processor.codec, self.processor.languages)
        self.line_warnings = inspector.of_unchecked(
            self.corpus.sources, self.results, self.processor.options
        )
        self.warnings += symptoms.in_the_set(self.corpus, self.quality)
        self.warnings += symptoms.in_the_outputs(self.corpus, self.results, self.line_warnings)

    def compare_with_eager(self, checkpoint: Checkpoint, most_lines: int, cache: bool) -> None:
        from seqport.eval.parity.run import check_parity

        corpus, results = self.corpus.sample(most_lines), spread(self.results, most_lines)
        sources = spread(self.sources, most_lines)
        outcome = check_parity(
            self.translator, self.options, checkpoint, corpus.sources, sources, results, cache
        )
        self.checks += outcome.checks
        self.parity, self.first_layer = outcome.parity, outcome.first_layer
        scorer, ours, against = self.scorer, self.quality, "eager"
        if len(results) < len(self.results):
            scorer, against = scorer.on(corpus), f"eager, on {len(results):,} lines"
            ours = scorer.total(ours.statistics, spread(range(len(self.results)), most_lines))
            self.scores["sample"] = _scores(ours, None)
        theirs = scorer.measure(outcome.eager_texts)
        self.scores["eager"] = _scores(theirs, outcome.eager_tokens_per_second)
        found = drops.judge(scorer, theirs, ours, self.max_drop, "eager")
        self.checks.append(Check("quality", found.passed, f"{found.summary} against {against}"))
        self.warnings += found.warnings
        if not found.passed:
            texts = outcome.eager_texts, [result.text for result in results]
            self.lost, _ = drops.changed_lines(corpus, scorer, (theirs, ours), *texts)

    def run_self_test(self) -> None:
        selftest = SelfTest.of(self.translator.bundle)
        try:
            selftest.run(self.translator)
            self.checks.append(Check("self-test", True, f"{len(selftest.cases)} cases pass"))
        except CheckFailed as failure:
            self.checks.append(Check("self-test", False, str(failure)))
        self.checks.append(Check.skip("parity", "the eager model was not run"))

    def compare_with_baseline(self, stored: Quality, is_accepted: bool) -> None:
        self.scores["baseline"] = _scores(stored, None)
        found = drops.judge(self.scorer, stored, self.quality, self.max_drop, "baseline")
        detail = f"{found.summary} against baseline"
        if is_accepted and not found.passed:
            detail += "; the drop is accepted"
        self.checks.append(Check("baseline", found.passed or is_accepted, detail))
        for name in self._unmeasured:
            self.checks.append(Check.skip(name, "the baseline has it, but this run does not"))
        if not is_accepted:
            self.warnings += found.warnings
        if self.scorer.ranking in stored.statistics:
            pair = stored, self.quality
            self.lost, _ = drops.changed_lines(self.corpus, self.scorer, pair, None, self.outputs)

    def hold_to_floor(self, floor: float | None, storing: bool) -> None:
        """A score near zero fails too, unless the floor is given as 0."""
        manifest, options, bleu = (
            self.translator.manifest,
            self.processor.options,
            self.scores["bundle"].bleu,
        )
        languages = (
            options.source_lang or manifest.source_lang,
            options.target_lang or manifest.target_lang,
        )
        mistake = None
        if floor != 0:
            mistake = sanity.find_mistake(
                self.corpus, self.scorer, self.outputs, self.quality, languages
            )
            if not mistake and sanity.is_near_zero(self.quality):
                self.warnings.append("the score is near zero, on too few lines to tell why")
                mistake = "a score near zero cannot be a baseline" if storing else None
        if floor is None and not mistake:
            return
        parts = [f"BLEU {bleu:.2f}" + (f" (at least {floor:g})" if floor else "")]
        if floor and bleu < floor and (eager := self.scores.get("eager")) and eager.bleu < floor:
            parts.append(f"the source model itself is under the floor, at {eager.bleu:.2f}")
        passed = bleu >= (floor or 0) and not mistake
        self.checks.append(Check("floor", passed, "; ".join(filter(None, [*parts, mistake]))))

    def report(self, tested: Tested) -> Report:
        return Report(
            passed=self._failed_stage() is None,
            failed_stage=self._failed_stage(),
            first_layer=self.first_layer,
            tested=tested,
            precision=self.translator.manifest.precision,
            device=self.translator.device,
            lines=len(self.sources),
            search=self.processor.options,
            signatures=self.scorer.signatures,
            labels=self.scorer.labels,
            ranked_by=self.scorer.ranking,
            bundle=self.scores["bundle"],
            eager=self.scores.get("eager"),
            sample=self.scores.get("sample"),
            baseline=self.scores.get("baseline"),
            parity=self.parity,
            line_warnings=self.line_warnings.counted(self.corpus),
            checks=tuple(self.checks),
            warnings=tuple(self.warnings),
            lost=self.lost,
            outputs=tuple(self.outputs),
        )

    def _failed_stage(self) -> str | None:
        return next((check.stage for check in self.checks if not check.passed), None)


def _scores(quality: Quality, rate: float | None) -> Scores:
    others = dict(quality.scores)
    return Scores(others.pop("bleu"), others.pop("chrf"), rate, others)
