"""One side of a comparison: a bundle's translations, or another engine's outputs."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from seqport.bundle.files import sha256
from seqport.bundle.location import is_on_hub
from seqport.bundle.lookalikes import hub_advice, refuse_lookalike
from seqport.errors import SegmentError, SeqportError
from seqport.eval.evidence import Evidence
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.sanity import Languages
from seqport.eval.reports.tested import Tested
from seqport.eval.speed import Race, race
from seqport.fields import settings_of
from seqport.progress import progress_bar
from seqport.runtime import Result, RunSettings, Translator
from seqport.text.lines import read_lines

# A bundle, open or not, or another engine's outputs as a file or a list.
Release = Translator | str | os.PathLike[str] | Sequence[str]


@dataclass
class Run:
    """Only a bundle has the fields after `results`."""

    tested: Tested
    results: list[Result]
    description: str = "outputs"
    lines_per_second: float | None = None
    bytes: int | None = None
    languages: Languages = (None, None)
    inspector: Inspector | None = None
    warnings: LineWarnings | None = None

    @property
    def texts(self) -> list[str]:
        return [result.text for result in self.results]


class Releases:
    """`keywords` are those of `Translator` and of its `translate`."""

    def __init__(self, old: Release, new: Release, keywords: dict[str, Any]) -> None:
        self._given = {"old": old, "new": new}
        self._bundles = [side for side, release in self._given.items() if _is_bundle(release)]
        self._settings = {k: v for k, v in keywords.items() if k in settings_of(RunSettings)}
        changes = {k: v for k, v in keywords.items() if k not in self._settings}
        self._changes: dict[str, Any] = {"sample": False, "n_best": 1} | changes

    @property
    def are_bundles(self) -> bool:
        return len(self._bundles) == len(self._given)

    def run(self, corpus: Corpus, evidence: Evidence) -> tuple[Run, Run]:
        """A file is read first, so that a mistake in it does not wait for a translation."""
        runs = {
            side: _read(release, side, corpus, evidence)
            for side, release in self._given.items()
            if side not in self._bundles
        }
        for side in self._bundles:
            with self._open(side) as translator:
                runs[side] = _translate(translator, corpus, evidence, self._changes)
        return runs["old"], runs["new"]

    def race(self, sources: Sequence[str], slower_rate: float) -> Race:
        with self._open("old") as old, self._open("new") as new:
            by_old, by_new = (partial(each.translate, **self._changes) for each in (old, new))
            return race(by_old, by_new, sources, slower_rate)

    def _open(self, side: str) -> contextlib.AbstractContextManager[Translator]:
        bundle: Any = self._given[side]
        if isinstance(bundle, Translator):
            return contextlib.nullcontext(bundle)
        return Translator(bundle, **self._settings)


def _is_bundle(release: Release) -> bool:
    if not isinstance(release, str | os.PathLike):
        return isinstance(release, Translator)
    path = Path(release)
    if is_on_hub(release) or path.is_dir():
        return True
    if not path.exists():
        raise SeqportError(f"{release}: no such bundle, or file of outputs{hub_advice(path)}")
    refuse_lookalike(path)
    return False


def _read(release: Any, side: str, corpus: Corpus, evidence: Evidence) -> Run:
    name, lines, digest = side, release, None
    if isinstance(release, str | os.PathLike):
        path = Path(release)
        name, lines = str(release), list(read_lines(path))
        digest = sha256(path) if path.is_file() else None
    outputs = corpus.aligned(lines, name)
    return Run(evidence.for_outputs(name, outputs, digest), [Result(t, [], 0.0) for t in outputs])


def _translate(
    translator: Translator, corpus: Corpus, evidence: Evidence, changes: dict[str, Any]
) -> Run:
    manifest, processor = translator.manifest, translator.processor(**changes)
    options = processor.options
    with progress_bar(len(corpus.sources), "lines", label=translator.location) as progress:
        began = time.perf_counter()
        try:
            results = translator.translate(corpus.sources, progress=progress, **changes)
        except SegmentError as error:
            raise SegmentError(corpus.numbers[error.line - 1], error.reason) from None
        rate = len(results) / (time.perf_counter() - began)
    search = "greedy" if options.beams == 1 else f"{options.beams} beams"
    description = f"{manifest.precision} on {translator.device}, {search}"
    languages = (
        options.source_lang or manifest.source_lang,
        options.target_lang or manifest.target_lang,
    )
    size = sum(record.bytes for record in manifest.files.values())
    inspector = Inspector.for_bundle(processor.codec, processor.languages)
    if processor.text.checks is False:
        inspector = dataclasses.replace(inspector, checks=())
    if processor.checks:
        warnings = inspector.of_checked(corpus.sources, results)
    else:
        warnings = inspector.of_unchecked(corpus.sources, results, options)
    tested = evidence.for_bundle(translator, **changes)
    return Run(tested, results, description, rate, size, languages, inspector, warnings)
