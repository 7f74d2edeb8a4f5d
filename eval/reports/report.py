"""The outcome of an evaluation. `report.json` is this, field for field."""

from dataclasses import dataclass

from seqport.options import SearchOptions

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Check:
    stage: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    tokens_per_second: float | None = None


@dataclass(frozen=True)
class Difference:
    line: int
    step: int  # the first at which the two outputs differ, from 1
    eager_id: int
    bundle_id: int
    eager_token: str
    bundle_token: str
    margin: float  # by which the eager model prefers its own token, in log-probability
    near_tie: bool
    source: str
    eager_text: str
    bundle_text: str


@dataclass(frozen=True)
class Parity:
    identical_fraction: float
    max_error: float
    mean_error: float
    max_error_limit: float
    max_error_by_step: tuple[float, ...]
    differences: tuple[Difference, ...]  # the worst first


@dataclass(frozen=True, kw_only=True)
class Report:
    passed: bool
    failed_stage: str | None  # the first, which is the likely cause of the others
    first_layer: str | None  # the first module that departs from the eager model's
    precision: str
    device: str
    lines: int
    search: SearchOptions
    signatures: dict[str, str]
    bundle: Scores
    eager: Scores | None
    baseline: Scores | None
    parity: Parity | None
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]

    @property
    def verdict(self) -> str:
        if self.passed:
            return "passed"
        return f"failed at {self.failed_stage}" + (
            f", first in {self.first_layer}" if self.first_layer else ""
        )

    @property
    def systems(self) -> dict[str, Scores]:
        named = {"bundle": self.bundle, "eager": self.eager, "baseline": self.baseline}
        return {name: scores for name, scores in named.items() if scores}
