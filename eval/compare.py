"""Whether a release is worse than the one before it, and on which lines. It needs no PyTorch."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seqport.errors import SegmentError, SeqportError
from seqport.eval.quality import drops, sanity, symptoms
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import MetricChoice, Quality, Scorer
from seqport.eval.reports.comparison import Comparison, Slice, System
from seqport.eval.reports.report import Check, Estimate
from seqport.fields import settings_of
from seqport.progress import progress_bar
from seqport.runtime import Result, RunSettings, Translator
from seqport.text.lines import read_lines

# A bundle, open or not, or another engine's outputs as a file or a list.
Release = Translator | str | os.PathLike[str] | Sequence[str]

# Releases differ on many lines, and each of several metrics has a chance to raise a false alarm.
_CHANCE = 0.01
_LENGTHS = 5, 10, 20, 40, 80  # words
_WORD = re.compile(r"[\u0e00-\u0eff]{1,4}|[\u2e80-\u9fff]{1,2}|\S+")  # estimated, without spaces


@dataclass
class _Run:
    name: str
    results: list[Result]
    description: str = "outputs"
    seconds: float | None = None
    bytes: int | None = None
    languages: sanity.Languages = (None, None)

    @property
    def texts(self) -> list[str]:
        return [result.text for result in self.results]

    def system(self, scores: dict[str, Estimate]) -> System:
        rate = len(self.results) / self.seconds if self.seconds else None
        return System(self.name, self.description, scores, rate, self.bytes, tuple(self.texts))


def compare(
    old: Release,
    new: Release,
    sources: Sequence[str],
    references: Sequence[Sequence[str]],
    *,
    groups: Sequence[str] | None = None,
    metric: MetricChoice | Sequence[MetricChoice] | None = None,
    max_drop: float | None = None,
    strict: bool = False,
    tokenize: str | None = None,
    **keywords: Any,
) -> Comparison:
    """Score two releases on one test set. `references` has a list of lines for each set of them.

    Each bundle keeps its own search defaults. Other keywords, which apply to both, are those of
    `Translator` and of its `translate`.
    """
    drops.require_sane(max_drop)
    corpus = Corpus.of(sources, references, groups)
    settings = {
        name: keywords.pop(name) for name in settings_of(RunSettings).keys() & keywords.keys()
    }
    sanity.require_text(corpus, Scorer(corpus, None, tokenize, metric).tokenize)
    given = {"old": old, "new": new}
    # A file is read first, so that a mistake in it does not wait for the other side to translate.
    runs = {side: _read(each, side, corpus) for side, each in given.items() if not _is_bundle(each)}
    for side in [side for side in given if side not in runs]:
        runs[side] = _translate(given[side], corpus, settings, keywords)
    before, after = runs["old"], runs["new"]
    languages = after.languages if any(after.languages) else before.languages
    scorer = Scorer(corpus, keywords.get("target_lang") or languages[1], tokenize, metric)
    qualities = scorer.measure(before.texts), scorer.measure(after.texts)
    judgement = drops.judge(scorer, *qualities, max_drop, "the old release", _CHANCE)
    checks, warnings = (
        judgement.checks,
        [*judgement.warnings, *symptoms.in_the_set(corpus, qualities[1])],
    )
    warnings += symptoms.in_the_outputs(corpus, after.results)
    for side, quality in zip(given, qualities, strict=True):
        if mistake := sanity.find_mistake(corpus, scorer, runs[side].texts, quality, languages):
            checks.append(Check("floor", False, f"for the {side} release, {mistake}"))
            break
    checks += [drops.strict_check(warnings)] * strict
    lost, gained = drops.changed_lines(corpus, scorer, qualities, before.texts, after.texts)
    by_group, ranking = _slices(corpus.groups or (), scorer, qualities), scorer.ranking
    by_length = _slices(map(_length_of, corpus.sources), scorer, qualities)
    return Comparison(
        passed=all(check.passed for check in checks),
        lines=len(corpus.sources),
        changed_lines=sum(a != b for a, b in zip(before.texts, after.texts, strict=True)),
        old=before.system({name: each.before for name, each in judgement.by_metric.items()}),
        new=after.system({name: each.after for name, each in judgement.by_metric.items()}),
        changes={name: each.change for name, each in judgement.by_metric.items()},
        signatures=scorer.signatures,
        labels=scorer.labels,
        ranked_by=ranking,
        checks=tuple(checks),
        warnings=tuple(warnings),
        lost=lost,
        gained=gained,
        by_length=tuple(sorted(by_length, key=lambda each: int(each.name.split()[0]))),
        by_group=tuple(sorted(by_group, key=lambda each: each.new[ranking] - each.old[ranking])),
    )


def _is_bundle(release: Release) -> bool:
    if isinstance(release, str | os.PathLike) and not Path(release).exists():
        raise SeqportError(f"{release}: no such bundle, or file of outputs")
    return isinstance(release, Translator) or (
        isinstance(release, str | os.PathLike) and Path(release).is_dir()
    )


def _read(release: Any, side: str, corpus: Corpus) -> _Run:
    is_file = isinstance(release, str | os.PathLike)
    name, lines = (str(release), list(read_lines(Path(release)))) if is_file else (side, release)
    return _Run(name, [Result(text, [], 0.0) for text in corpus.aligned(lines, name)])


def _translate(
    bundle: Any, corpus: Corpus, settings: dict[str, Any], changes: dict[str, Any]
) -> _Run:
    is_open = isinstance(bundle, Translator)
    with (
        contextlib.nullcontext(bundle) if is_open else Translator(bundle, **settings) as translator
    ):
        manifest, name = translator.manifest, str(translator.bundle.path)
        changes = {"sample": False, "n_best": 1} | changes
        options = translator.processor(**changes).options
        with progress_bar(len(corpus.sources), "lines", desc=name, leave=False) as progress:
            began = time.perf_counter()
            try:
                results = translator.translate(corpus.sources, progress=progress, **changes)
            except SegmentError as error:
                raise SegmentError(corpus.numbers[error.line - 1], error.reason) from None
            seconds = time.perf_counter() - began
        search = "greedy" if options.beams == 1 else f"{options.beams} beams"
        description = f"{manifest.precision} on {translator.device}, {search}"
    languages = (
        options.source_lang or manifest.source_lang,
        options.target_lang or manifest.target_lang,
    )
    size = sum(record.bytes for record in manifest.files.values())
    return _Run(name, results, description, seconds, size, languages)


def _length_of(source: str) -> str:
    words = len(_WORD.findall(source))
    for least, most in zip((0, *_LENGTHS), _LENGTHS, strict=False):
        if words <= most:
            return f"{least + 1} to {most} words"
    return f"{_LENGTHS[-1] + 1} words or more"


def _slices(
    labels: Iterable[str], scorer: Scorer, qualities: tuple[Quality, Quality]
) -> Iterator[Slice]:
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label or "(none)"].append(index)
    for label, lines in members.items():
        old, new = (scorer.total(each.statistics, lines).scores for each in qualities)
        yield Slice(label, len(lines), old, new)
