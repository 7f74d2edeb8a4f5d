"""The eager half of an evaluation: every stage of parity."""

from collections.abc import Sequence
from typing import NamedTuple

from seqport.eval.parity.cache import run_eagerly
from seqport.eval.parity.differences import Line, SearchStage
from seqport.eval.parity.stages import Stages, eager_codec
from seqport.eval.reports.report import Check, Parity
from seqport.model.checkpoint import Checkpoint
from seqport.options import SearchOptions
from seqport.runtime import Result, Translator
from seqport.text.codec import Source


class Outcome(NamedTuple):
    checks: list[Check]
    parity: Parity
    first_layer: str | None
    eager_texts: list[str]
    eager_tokens_per_second: float


def check_parity(
    translator: Translator,
    options: SearchOptions,
    checkpoint: Checkpoint,
    texts: Sequence[str],
    sources: Sequence[Source],
    results: Sequence[Result],
    cache: bool,
) -> Outcome:
    processor = translator.processor(options, raw=True)
    options, codec = processor.options, eager_codec(translator, checkpoint)
    likely_lengths = [len(result.token_ids) + 1 for result in results]
    run = run_eagerly(checkpoint, [s.ids for s in sources], options, likely_lengths, cache)
    lines = list(map(Line, texts, sources, results, run.lines))
    stages = Stages(translator, processor.codec, options, checkpoint, codec, lines)
    search = SearchStage(checkpoint.oracle, codec.target, options, stages.tolerance)
    search_check, differences = search.run(lines)
    checks = [*stages.checks(), search_check]
    failed = next((check.stage for check in checks if not check.passed), None)
    parity = Parity(
        lines=len(lines),
        identical_fraction=1 - len(differences) / len(lines),
        max_error=stages.errors.max_error,
        mean_error=stages.errors.mean_error,
        max_error_limit=stages.tolerance.max_error,
        max_error_by_step=stages.errors.max_by_step,
        differences=tuple(differences),
    )
    return Outcome(
        checks,
        parity,
        first_layer=stages.first_layer() if failed in ("encoder", "decoder") else None,
        eager_texts=[codec.target.decode(line.ids) for line in run.lines],
        eager_tokens_per_second=sum(len(line.ids) for line in run.lines) / run.seconds,
    )
