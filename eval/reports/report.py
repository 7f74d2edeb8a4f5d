"""The outcome of an evaluation. `report.json` is `Report`, field for field."""

import math
from dataclasses import dataclass, field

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
    others: dict[str, float] = field(default_factory=dict)  # by metric

    def __getitem__(self, metric: str) -> float:
        return {"bleu": self.bleu, "chrf": self.chrf, **self.others}.get(metric, math.nan)


@dataclass(frozen=True)
class WarningCounts:
    """A code that was looked for is present even if no line has it."""

    flagged: int  # lines with any warning
    counts: dict[str, int]  # by code
    lines: dict[str, list[int]]  # their numbers, by code


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # of a 95% interval
    high: float


@dataclass(frozen=True)
class Change(Estimate):
    p_value: float


@dataclass(frozen=True)
class ChangedLine:
    line: int
    source: str
    reference: str  # the first
    old_text: str | None  # a baseline keeps none
    new_text: str
    old_score: float
    new_score: float


@dataclass(frozen=True)
class Difference:
    line: int
    step: int  # the first at which the two outputs differ, from 1
    eager_id: int
    bundle_id: int
    eager_token: str
    bundle_token: str
    margin: float  # by which eager prefers its own token or, with beams, its own output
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
    name: str  # the bundle's folder or address, as it was given
    notes: dict[str, str]  # the bundle's
    precision: str
    device: str
    lines: int
    search: SearchOptions
    signatures: dict[str, str]
    labels: dict[str, str]  # the metrics' names for people
    ranked_by: str  # the metric of the lines' scores
    bundle: Scores
    eager: Scores | None
    baseline: Scores | None
    parity: Parity | None
    line_warnings: WarningCounts
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    lost: tuple[ChangedLine, ...]  # most, against the baseline or else a failed quality stage
    outputs: tuple[str, ...] = field(repr=False)  # saved beside the report

    @property
    def texts(self) -> dict[str, tuple[str, ...]]:
        return {"outputs.txt": self.outputs}

    @property
    def line_warnings_by_side(self) -> dict[str, WarningCounts]:
        return {"bundle": self.line_warnings}

    @property
    def releases_by_side(self) -> dict[str, tuple[str, dict[str, str]]]:
        """The bundle's name and notes, in the shape that a comparison gives them."""
        return {"bundle": (self.name, self.notes)}

    @property
    def title(self) -> str:
        return f"{self.precision} on {self.device}"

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
