"""Whether a release is worse than the one before it, and on which lines. It needs no PyTorch."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqport.errors import SeqportError
from seqport.eval.flagged import Flagged, compare_flagged
from seqport.eval.quality import drops, sanity, symptoms
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.metrics import MetricChoice, Scorer
from seqport.eval.quality.significance import Paired
from seqport.eval.releases import Release, Run, run_both
from seqport.eval.reports.comparison import Comparison, Slice, System
from seqport.eval.reports.report import ChangedLine, Check, Estimate

# Releases differ on many lines, and each of several metrics has a chance to raise a false alarm.
_CHANCE = 0.01
_LENGTHS = 5, 10, 20, 40, 80  # words
_WORD = re.compile(r"[\u0e00-\u0eff]{1,4}|[\u2e80-\u9fff]{1,2}|\S+")  # estimated, without spaces

_Scores = dict[str, float]  # by metric


@dataclass(kw_only=True)
class _Findings:
    """What the references show or, without them, the warnings."""

    checks: list[Check]
    warnings: list[str]
    labels: dict[str, str]
    ranked_by: str
    score_lines: Callable[[list[int]], Iterable[_Scores]]  # the old release's, then the new one's
    by_metric: dict[str, Paired] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    lost: tuple[ChangedLine, ...] = ()
    gained: tuple[ChangedLine, ...] = ()


def compare(
    old: Release,
    new: Release,
    sources: Sequence[str],
    references: Sequence[Sequence[str]] = (),
    *,
    groups: Sequence[str] | None = None,
    metric: MetricChoice | Sequence[MetricChoice] | None = None,
    max_drop: float | None = None,
    strict: bool = False,
    tokenize: str | None = None,
    **keywords: Any,
) -> Comparison:
    """Score two releases on one test set. `references` has a list of lines for each set of them.

    Without references, the new release fails if it has significantly more lines with a warning.
    Each bundle keeps its own search defaults. Other keywords, which apply to both, are those of
    `Translator` and of its `translate`.
    """
    drops.require_sane(max_drop)
    corpus = Corpus.of(sources, references, groups)
    is_summary = False
    if corpus.references:
        scorer = Scorer(corpus, None, tokenize, metric)
        sanity.require_text(corpus, scorer.tokenize)
        is_summary = "rouge1" in scorer.gating
    else:
        _refuse_scoring(metric or None, max_drop, tokenize)
    before, after = run_both(old, new, corpus, keywords)
    flagged = compare_flagged(corpus, before, after, _inspector_of_files(keywords, is_summary))
    if corpus.references:
        languages = after.languages if any(after.languages) else before.languages
        scorer = Scorer(corpus, keywords.get("target_lang") or languages[1], tokenize, metric)
        found = _by_references(corpus, scorer, (before, after), max_drop, languages)
        if flagged.test.p_value <= _CHANCE:
            found.warnings.append(f"the new release has more warnings: {flagged.test.summary}")
    else:
        found = _by_warnings(corpus, flagged)
    found.warnings += symptoms.in_the_outputs(corpus, after.results, flagged.new)
    if strict:
        found.checks.append(drops.strict_check(found.warnings))
    by_length = _slices(map(_length_of, corpus.sources), found)
    by_group, ranking = _slices(corpus.groups or (), found), found.ranked_by
    return Comparison(
        passed=all(check.passed for check in found.checks),
        lines=len(corpus.sources),
        changed_lines=sum(a != b for a, b in zip(before.texts, after.texts, strict=True)),
        old=_system(corpus, before, {k: v.before for k, v in found.by_metric.items()}, flagged.old),
        new=_system(corpus, after, {k: v.after for k, v in found.by_metric.items()}, flagged.new),
        changes={name: each.change for name, each in found.by_metric.items()},
        flagged=flagged.test,
        signatures=found.signatures,
        labels=found.labels,
        ranked_by=ranking,
        checks=tuple(found.checks),
        warnings=tuple(found.warnings),
        lost=found.lost,
        gained=found.gained,
        by_length=tuple(sorted(by_length, key=lambda each: int(each.name.split()[0]))),
        by_group=tuple(sorted(by_group, key=lambda each: each.new[ranking] - each.old[ranking])),
        changed=flagged.changed,
    )


def _refuse_scoring(metric: object, max_drop: float | None, tokenize: str | None) -> None:
    for flag, value in ("--metric", metric), ("--max-drop", max_drop), ("--tokenize", tokenize):
        if value is not None:
            raise SeqportError(f"{flag} needs references, and the test set has none")


def _inspector_of_files(keywords: dict[str, Any], is_summary: bool) -> Inspector:
    """Where no bundle tells what the task is, it is taken to be translation."""
    if keywords.get("checks") is False:
        return Inspector(checks=())
    source, target = keywords.get("source_lang"), keywords.get("target_lang")
    is_monolingual = source is not None and source == target
    return Inspector.for_task(not (is_summary or is_monolingual), (source, target))


def _by_references(
    corpus: Corpus,
    scorer: Scorer,
    runs: tuple[Run, Run],
    max_drop: float | None,
    languages: sanity.Languages,
) -> _Findings:
    before, after = runs
    qualities = scorer.measure(before.texts), scorer.measure(after.texts)
    judgement = drops.judge(scorer, *qualities, max_drop, "the old release", _CHANCE)
    checks = judgement.checks
    for side, run, quality in zip(("old", "new"), runs, qualities, strict=True):
        if mistake := sanity.find_mistake(corpus, scorer, run.texts, quality, languages):
            checks.append(Check("floor", False, f"for the {side} release, {mistake}"))
            break
    lost, gained = drops.changed_lines(corpus, scorer, qualities, before.texts, after.texts)
    return _Findings(
        checks=checks,
        warnings=[*judgement.warnings, *symptoms.in_the_set(corpus, qualities[1])],
        labels=scorer.labels,
        ranked_by=scorer.ranking,
        score_lines=lambda lines: (scorer.total(q.statistics, lines).scores for q in qualities),
        by_metric=judgement.by_metric,
        signatures=scorer.signatures,
        lost=lost,
        gained=gained,
    )


def _by_warnings(corpus: Corpus, flagged: Flagged) -> _Findings:
    def score_lines(lines: list[int]) -> Iterator[_Scores]:
        for side in flagged.compared:
            yield {"unflagged": 100 * sum(not side.by_line[i] for i in lines) / len(lines)}

    return _Findings(
        checks=[Check("warnings", flagged.test.p_value > _CHANCE, flagged.test.summary)],
        warnings=list(symptoms.in_the_set(corpus, None)),
        labels={"unflagged": "% unflagged"},
        ranked_by="unflagged",
        score_lines=score_lines,
    )


def _system(corpus: Corpus, run: Run, scores: dict[str, Estimate], found: LineWarnings) -> System:
    rate = len(run.results) / run.seconds if run.seconds else None
    counts = found.counted(corpus)
    return System(
        run.name, run.description, run.notes, scores, counts, rate, run.bytes, tuple(run.texts)
    )


def _length_of(source: str) -> str:
    words = len(_WORD.findall(source))
    for least, most in zip((0, *_LENGTHS), _LENGTHS, strict=False):
        if words <= most:
            return f"{least + 1} to {most} words"
    return f"{_LENGTHS[-1] + 1} words or more"


def _slices(labels: Iterable[str], found: _Findings) -> Iterator[Slice]:
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label or "(none)"].append(index)
    for label, lines in members.items():
        old, new = found.score_lines(lines)
        yield Slice(label, len(lines), old, new)
