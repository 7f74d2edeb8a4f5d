"""The outcome of comparing two releases. `report.json` is `Comparison`, field for field."""

from dataclasses import dataclass, field

from seqport.eval.reports.report import Change, ChangedLine, Check, Estimate


@dataclass(frozen=True)
class System:
    name: str
    description: str
    scores: dict[str, Estimate]  # by metric
    lines_per_second: float | None  # a file of outputs has no speed or size
    bytes: int | None
    outputs: tuple[str, ...] = field(repr=False)  # saved beside the report


@dataclass(frozen=True)
class Slice:
    """The scores of some of the lines."""

    name: str
    lines: int
    old: dict[str, float]
    new: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    passed: bool
    lines: int
    changed_lines: int
    old: System
    new: System
    changes: dict[str, Change]  # new minus old, by metric
    signatures: dict[str, str]
    labels: dict[str, str]
    ranked_by: str  # the metric of the lines' scores, and of the groups' order
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    lost: tuple[ChangedLine, ...]
    gained: tuple[ChangedLine, ...]
    by_length: tuple[Slice, ...]
    by_group: tuple[Slice, ...]  # the one that lost most first

    @property
    def verdict(self) -> str:
        failed = [self.labels.get(c.stage, c.stage) for c in self.checks if not c.passed]
        return f"failed on {', '.join(failed)}" if failed else "passed"

    @property
    def title(self) -> str:
        return f"{self.new.name} against {self.old.name}"

    @property
    def texts(self) -> dict[str, tuple[str, ...]]:
        return {"old.txt": self.old.outputs, "new.txt": self.new.outputs}

    @property
    def slices(self) -> dict[str, tuple[Slice, ...]]:
        named = {"source length": self.by_length, "group": self.by_group}
        return {name: each for name, each in named.items() if each}
