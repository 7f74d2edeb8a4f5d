"""Gathering the facts that a report gives about its run."""

import dataclasses
import os
import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from typing import Any, Self

import seqport
from seqport.eval.quality.corpus import Corpus, digest_of
from seqport.eval.reports.tested import Tested
from seqport.options import SearchOptions
from seqport.runtime import Translator
from seqport.runtime.diagnostics import onnxruntime, platform_in_use, threads_in_use


@dataclass(frozen=True)
class Evidence:
    """The facts of a run that do not depend on the release."""

    test_set_sha256: str
    gate: dict[str, Any]
    versions: dict[str, str]
    date: str

    @classmethod
    def of(cls, corpus: Corpus, gate: Mapping[str, Any], libraries: Sequence[str] = ()) -> Self:
        """`gate` has the options that decide the verdict. Those that are off are left out."""
        given = {name: value for name, value in gate.items() if value is not None}
        versions = {"seqport": seqport.__version__, "python": platform.python_version()}
        return cls(
            corpus.digest,
            {name: value for name, value in given.items() if value is not False},
            versions | {name: metadata.version(name) for name in ("sacrebleu", *libraries)},
            datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def for_outputs(self, name: str, outputs: Sequence[str], sha256: str | None = None) -> Tested:
        """`sha256` is their file's, if they have one that can be read again."""
        return Tested(name=name, outputs_sha256=sha256 or digest_of(outputs), **vars(self))

    def for_bundle(
        self, translator: Translator, options: SearchOptions | None = None, **changes: Any
    ) -> Tested:
        """`options` and `changes` are those that `translate` was given."""
        manifest, running_on = translator.manifest, platform_in_use(translator)
        processor = translator.processor(options, **changes)
        steps = {
            "split_sentences": processor.splits,
            "protect": processor.protects,
            "checks": processor.checks,
        }
        text = {k: _plain(v) for k, v in vars(processor.text).items() if v}
        versions = self.versions | {"onnxruntime": onnxruntime().__version__}
        return Tested(
            name=translator.location,
            bundle_sha256=translator.bundle.sha256,
            notes=manifest.notes,
            precision=manifest.precision,
            checkpoint=manifest.model.location,
            checkpoint_revision=manifest.model.revision,
            checkpoint_sha256=manifest.model.sha256,
            exported_with=manifest.tools,
            search=processor.options.notable,
            text=text if processor.text.raw else steps | text,
            device=translator.device,
            hardware=running_on.hardware or None,
            threads=threads_in_use(translator),
            kernels=running_on.kernels,
            **vars(dataclasses.replace(self, versions=versions)),
        )


def _plain(option: object) -> object:
    """A glossary may be a path, or an object that JSON cannot hold."""
    if isinstance(option, os.PathLike):
        return os.fspath(option)
    return option if isinstance(option, bool | str | tuple) else True
