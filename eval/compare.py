"""Whether a release is worse than the one before it, and on which lines. It needs no PyTorch."""

import dataclasses
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqport.errors import SeqportError
from seqport.eval.evidence import Evidence
from seqport.eval.flagged import Flagged, compare_flagged
from seqport.eval.groups import GroupMetric, judge_groups, require_groups
from seqport.eval.history import History
from seqport.eval.quality import drops, sanity, symptoms
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.metrics import Metric, MetricChoice, Scorer, chosen_metrics
from seqport.eval.quality.significance import Paired
from seqport.eval.releases import Release, Releases, Run
from seqport.eval.reports.comparison import Comparison, Slice, System
from seqport.eval.reports.report import ChangedLine, Check, Estimate
from seqport.eval.reports.tested import PastRun
from seqport.eval.speed import require_factor

# Releases differ on many lines, and each of several metrics has a chance to raise a false alarm.
_CHANCE = 0.01
_GROUP_ROOM = 4  # times a metric's usual limit, since a group's score is noisier than the set's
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
    for_groups: dict[str, GroupMetric]  # those that gate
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
    metric_command: str | Sequence[str] | None = None,
    max_drop: float | None = None,
    max_group_drop: float | None = None,
    max_slowdown: float | None = None,
    strict: bool = False,
    history: str | os.PathLike[str] | None = None,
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
    metrics, releases = chosen_metrics(metric, metric_command), Releases(old, new, keywords)
    gate: dict[str, Any] = {
        "max_drop": max_drop,
        "max_group_drop": max_group_drop,
        "max_slowdown": max_slowdown,
        "strict": strict,
    }
    if max_group_drop is not None:
        require_groups(max_group_drop, corpus.groups is not None)
    if max_slowdown is not None:
        require_factor(max_slowdown)
        if not releases.are_bundles:
            raise SeqportError("--max-slowdown needs two bundles; a file of outputs has no speed")
    is_summary = False
    if corpus.references:
        scorer = Scorer(corpus, None, tokenize, metrics)
        sanity.require_text(corpus, scorer.tokenize)
        is_summary, gate["metrics"] = "rouge1" in scorer.gating, " ".join(scorer.gating)
    else:
        _refuse_scoring(
            metric=metric or None,
            metric_command=metric_command or None,
            max_drop=max_drop,
            tokenize=tokenize,
        )
    past = History(history) if history else None

    before, after = releases.run(corpus, Evidence.of(corpus, gate))
    corpus = dataclasses.replace(
        corpus,
        references=list(map(_composed, corpus.references)),
        groups=corpus.groups and _composed(corpus.groups),
    )
    flagged = compare_flagged(corpus, before, after, _inspector_of_files(keywords, is_summary))
    if corpus.references:
        languages = after.languages if any(after.languages) else before.languages
        scorer = Scorer(corpus, keywords.get("target_lang") or languages[1], tokenize, metrics)
        found = _by_references(corpus, scorer, (before, after), max_drop, languages)
        if flagged.test.p_value <= _CHANCE:
            found.warnings.append(f"the new release has more warnings: {flagged.test.summary}")
    else:
        found = _by_warnings(corpus, flagged)
    by_group = _gate_groups(corpus, found, max_group_drop)
    if max_slowdown is not None:
        race = releases.race(corpus.sources, min(r.lines_per_second or 0 for r in (before, after)))
        before.lines_per_second, after.lines_per_second = race.lines_per_second
        found.checks.append(race.check(max_slowdown))
    found.warnings += symptoms.in_the_outputs(corpus, after.results, flagged.new)
    if strict:
        found.checks.append(drops.strict_check(found.warnings))

    comparison = _comparison(corpus, (before, after), flagged, found, by_group)
    if past is None:
        return comparison
    _, scores = found.score_lines(list(range(comparison.lines)))
    run = PastRun(
        command="compare",
        passed=comparison.passed,
        lines=comparison.lines,
        scores=scores,
        signatures=comparison.signatures,
        lines_per_second=after.lines_per_second,
        tested=after.tested,
    )
    return dataclasses.replace(comparison, history=past.append(run))


def _composed(texts: Sequence[str]) -> list[str]:
    """Another tool may have saved its accents decomposed, which no reader would see."""
    return [unicodedata.normalize("NFC", text) for text in texts]


def _gate_groups(corpus: Corpus, found: _Findings, max_group_drop: float | None) -> list[Slice]:
    """Add the groups' check to the findings. Return their scores, with the worst loss first."""
    if corpus.groups is None:
        return []
    members, metrics, ranking = _members(corpus.groups), found.for_groups, found.ranked_by
    if max_group_drop is not None:
        metrics = {name: each._replace(max_drop=max_group_drop) for name, each in metrics.items()}
    groups = sorted(_slices(members, found), key=lambda g: g.new[ranking] - g.old[ranking])
    check, warnings = judge_groups(groups, members, metrics)
    found.checks.append(check)
    found.warnings += warnings
    return groups


def _comparison(
    corpus: Corpus, runs: tuple[Run, Run], flagged: Flagged, found: _Findings, by_group: list[Slice]
) -> Comparison:
    before, after = runs
    by_length = _slices(_members(map(_length_of, corpus.sources)), found)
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
        ranked_by=found.ranked_by,
        checks=tuple(found.checks),
        warnings=tuple(found.warnings),
        lost=found.lost,
        gained=found.gained,
        by_length=tuple(sorted(by_length, key=lambda each: int(each.name.split()[0]))),
        by_group=tuple(by_group),
        changed=flagged.changed,
    )


def _refuse_scoring(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            flag = f"--{name.replace('_', '-')}"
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
    qualities = scorer.measure(_composed(before.texts)), scorer.measure(_composed(after.texts))
    judgement = drops.judge(scorer, *qualities, max_drop, "the old release", _CHANCE)
    checks = judgement.checks
    for side, run, quality in zip(("old", "new"), runs, qualities, strict=True):
        if mistake := sanity.find_mistake(corpus, scorer, run.texts, quality, languages):
            checks.append(Check("floor", False, f"for the {side} release, {mistake}"))
            break
    lost, gained = drops.changed_lines(corpus, scorer, qualities, before.texts, after.texts)
    for_groups = {}
    for name in scorer.gating if corpus.groups else ():
        metric = scorer.metrics[name]
        old, new = (scorer.by_line(quality, name) for quality in qualities)
        for_groups[name] = GroupMetric(
            metric.label,
            max(_GROUP_ROOM * metric.usual_max_drop, max_drop or 0),
            [b - a for a, b in zip(old, new, strict=True)],
        )
    return _Findings(
        checks=checks,
        warnings=[*judgement.warnings, *symptoms.in_the_set(corpus, qualities[1])],
        labels=scorer.labels,
        ranked_by=scorer.ranking,
        score_lines=lambda lines: (scorer.total(q.statistics, lines).scores for q in qualities),
        for_groups=for_groups,
        by_metric=judgement.by_metric,
        signatures=scorer.signatures,
        lost=lost,
        gained=gained,
    )


def _by_warnings(corpus: Corpus, flagged: Flagged) -> _Findings:
    def score_lines(lines: list[int]) -> Iterator[_Scores]:
        for side in flagged.compared:
            yield {"unflagged": 100 * sum(not side.by_line[i] for i in lines) / len(lines)}

    old, new = (side.by_line for side in flagged.compared)
    changes = [bool(a) - bool(b) for a, b in zip(old, new, strict=True)]
    return _Findings(
        checks=[Check("warnings", flagged.test.p_value > _CHANCE, flagged.test.summary)],
        warnings=list(symptoms.in_the_set(corpus, None)),
        labels={"unflagged": "% unflagged"},
        ranked_by="unflagged",
        score_lines=score_lines,
        for_groups={
            "unflagged": GroupMetric("% unflagged", _GROUP_ROOM * Metric.usual_max_drop, changes)
        },
    )


def _system(corpus: Corpus, run: Run, scores: dict[str, Estimate], found: LineWarnings) -> System:
    return System(
        name=run.tested.name,
        description=run.description,
        tested=run.tested,
        scores=scores,
        line_warnings=found.counted(corpus),
        lines_per_second=run.lines_per_second,
        bytes=run.bytes,
        outputs=tuple(run.texts),
    )


def _length_of(source: str) -> str:
    words = len(_WORD.findall(source))
    for least, most in zip((0, *_LENGTHS), _LENGTHS, strict=False):
        if words <= most:
            return f"{least + 1} to {most} words"
    return f"{_LENGTHS[-1] + 1} words or more"


def _members(labels: Iterable[str]) -> dict[str, list[int]]:
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label or "(none)"].append(index)
    return members


def _slices(members: dict[str, list[int]], found: _Findings) -> Iterator[Slice]:
    for label, lines in members.items():
        old, new = found.score_lines(lines)
        yield Slice(label, len(lines), old, new)
