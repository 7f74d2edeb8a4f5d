"""One side of a comparison: a bundle's translations, or another engine's outputs."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqport.bundle.location import is_on_hub
from seqport.bundle.lookalikes import hub_advice, refuse_lookalike
from seqport.errors import SegmentError, SeqportError
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.sanity import Languages
from seqport.fields import settings_of
from seqport.progress import progress_bar
from seqport.runtime import Result, RunSettings, Translator
from seqport.text.lines import read_lines

# A bundle, open or not, or another engine's outputs as a file or a list.
Release = Translator | str | os.PathLike[str] | Sequence[str]


@dataclass
class Run:
    """Only a bundle has the fields after `results`."""

    name: str
    results: list[Result]
    description: str = "outputs"
    seconds: float | None = None
    bytes: int | None = None
    languages: Languages = (None, None)
    inspector: Inspector | None = None
    warnings: LineWarnings | None = None
    notes: dict[str, str] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        return [result.text for result in self.results]


def run_both(
    old: Release, new: Release, corpus: Corpus, keywords: dict[str, Any]
) -> tuple[Run, Run]:
    """`keywords` are those of `Translator` and of its `translate`."""
    settings = {k: v for k, v in keywords.items() if k in settings_of(RunSettings)}
    changes = {k: v for k, v in keywords.items() if k not in settings}
    given = {"old": old, "new": new}
    # A file is read first, so that a mistake in it does not wait for the other side to translate.
    runs = {side: _read(each, side, corpus) for side, each in given.items() if not _is_bundle(each)}
    for side in [side for side in given if side not in runs]:
        runs[side] = _translate(given[side], corpus, settings, changes)
    return runs["old"], runs["new"]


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


def _read(release: Any, side: str, corpus: Corpus) -> Run:
    is_file = isinstance(release, str | os.PathLike)
    name, lines = (str(release), list(read_lines(Path(release)))) if is_file else (side, release)
    return Run(name, [Result(text, [], 0.0) for text in corpus.aligned(lines, name)])


def _translate(
    bundle: Any, corpus: Corpus, settings: dict[str, Any], changes: dict[str, Any]
) -> Run:
    is_open = isinstance(bundle, Translator)
    with (
        contextlib.nullcontext(bundle) if is_open else Translator(bundle, **settings) as translator
    ):
        manifest, name = translator.manifest, translator.location
        changes = {"sample": False, "n_best": 1} | changes
        processor = translator.processor(**changes)
        options = processor.options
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
    inspector = Inspector.for_bundle(processor.codec, processor.languages)
    if processor.text.checks is False:
        inspector = dataclasses.replace(inspector, checks=())
    if processor.checks:
        warnings = inspector.of_checked(corpus.sources, results)
    else:
        warnings = inspector.of_unchecked(corpus.sources, results, options)
    return Run(
        name, results, description, seconds, size, languages, inspector, warnings, manifest.notes
    )
