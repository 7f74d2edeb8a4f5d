"""The outcome of an evaluation. `report.json` is `Report`, field for field."""

import math
from dataclasses import dataclass, field

from seqport.eval.reports.tested import PastRun, Tested
from seqport.options import SearchOptions

FORMAT_VERSION = 1


def figure(value: float, score: float, sign: str = "") -> str:
    """Write a score or its change, with more decimals if `score` is on a scale of 1."""
    decimals = 4 if 0 < abs(score) <= 1 else 2
    return f"{round(value, decimals) + 0.0:{sign}.{decimals}f}"  # the sum drops a zero's sign


@dataclass(frozen=True)
class Check:
    stage: str
    passed: bool  # whether it lets the run pass
    detail: str
    skipped: bool = False  # then it checked nothing, and `detail` says why

    @classmethod
    def skip(cls, stage: str, reason: str) -> "Check":
        return cls(stage, True, reason, skipped=True)

    @property
    def result(self) -> str:
        if self.skipped:
            return "skip"
        return "pass" if self.passed else "FAIL"


@dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    tokens_per_second: float | None = None
    others: dict[str, float] = field(default_factory=dict)  # by metric

    @property
    def by_metric(self) -> dict[str, float]:
        return {"bleu": self.bleu, "chrf": self.chrf, **self.others}

    def __getitem__(self, metric: str) -> float:
        return self.by_metric.get(metric, math.nan)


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
    lines: int  # that were compared with eager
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
    tested: Tested
    precision: str
    device: str
    lines: int
    search: SearchOptions
    signatures: dict[str, str]
    labels: dict[str, str]  # the metrics' names for people
    ranked_by: str  # the metric of the lines' scores
    bundle: Scores
    eager: Scores | None  # on the parity lines
    sample: Scores | None  # the bundle's on those lines, if they are not all of them
    baseline: Scores | None
    parity: Parity | None
    line_warnings: WarningCounts
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    lost: tuple[ChangedLine, ...]  # most, against the baseline or else a failed quality stage
    outputs: tuple[str, ...] = field(repr=False)  # saved beside the report
    history: tuple[PastRun, ...] = field(default=(), repr=False)  # only for the charts

    @property
    def texts(self) -> dict[str, tuple[str, ...]]:
        return {"outputs.txt": self.outputs}

    @property
    def line_warnings_by_side(self) -> dict[str, WarningCounts]:
        return {"bundle": self.line_warnings}

    @property
    def tested_by_side(self) -> dict[str, Tested]:
        return {"bundle": self.tested}

    @property
    def run_rows(self) -> dict[str, str]:
        return self.tested.run_rows

    @property
    def title(self) -> str:
        return f"{self.precision} on {self.device}"

    @property
    def verdict(self) -> str:
        if self.passed:
            return "passed"
        place = f", first in {self.first_layer}" if self.first_layer else ""
        return f"failed at {self.failed_stage}{place}"

    @property
    def systems(self) -> dict[str, Scores]:
        named = {"bundle": self.bundle, "eager": self.eager, "baseline": self.baseline}
        if self.sample:
            on_sample = {"bundle, sample": self.sample, "eager, sample": named.pop("eager")}
            named |= on_sample
        return {name: scores for name, scores in named.items() if scores}
