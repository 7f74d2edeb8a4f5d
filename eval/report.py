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
class Parity:
    identical_fraction: float
    max_error: float
    mean_error: float
    max_error_by_step: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Report:
    passed: bool
    precision: str
    device: str
    lines: int
    search: SearchOptions
    signatures: dict[str, str]
    bundle: Scores
    eager: Scores | None
    parity: Parity | None
    checks: tuple[Check, ...]
