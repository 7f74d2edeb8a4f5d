"""What a run tested, in enough detail to tie its report to a deployed bundle."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Tested:
    """A bundle, or another engine's outputs, which leave the bundle's fields empty."""

    name: str  # its folder, address or file, as it was given
    bundle_sha256: str | None = None  # of the manifest, which holds every other file's hash
    outputs_sha256: str | None = None
    notes: dict[str, str] = field(default_factory=dict)
    precision: str | None = None
    checkpoint: str | None = None
    checkpoint_revision: str | None = None
    checkpoint_sha256: str | None = None
    exported_with: dict[str, str] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)  # those that differ from the defaults
    text: dict[str, Any] = field(default_factory=dict)  # what the text layer did
    device: str | None = None
    hardware: str | None = None
    threads: int | None = None
    kernels: str | None = None  # their instruction set and build, if they were used
    test_set_sha256: str  # of its sources and references, however they were saved
    gate: dict[str, Any]  # the options of the gate that were given
    versions: dict[str, str]
    date: str  # ISO 8601, in UTC

    @property
    def sha256(self) -> str:
        return str(self.bundle_sha256 or self.outputs_sha256)

    @property
    def release_rows(self) -> dict[str, str]:
        """Describe the release for people."""
        if self.bundle_sha256 is None:
            return {"outputs sha256": self.sha256}
        rows = {
            "bundle sha256": self.bundle_sha256,
            "precision": self.precision,
            "checkpoint": self.checkpoint,
            "checkpoint revision": self.checkpoint_revision,
            "checkpoint sha256": self.checkpoint_sha256,
            "exported with": _listed(self.exported_with),
            "search": _listed(self.search),
            "text": _listed(self.text),
            "device": f"{self.device}, {self.threads} thread(s)",
            "hardware": self.hardware,
            "kernels": self.kernels or "none",
        }
        return {label: text for label, text in rows.items() if text}

    @property
    def run_rows(self) -> dict[str, str]:
        """Describe the run, which the two sides of a comparison share."""
        return {
            "test set sha256": self.test_set_sha256,
            "gate": _listed(self.gate) or "the defaults",
            "versions": _listed(self.versions),
            "date": self.date,
        }


@dataclass(frozen=True, kw_only=True)
class PastRun:
    """One line of a history file. A comparison records its new release."""

    command: Literal["eval", "compare"]
    passed: bool
    lines: int
    scores: dict[str, float]  # by metric
    signatures: dict[str, str]  # none without references
    lines_per_second: float | None
    tested: Tested


def _listed(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
