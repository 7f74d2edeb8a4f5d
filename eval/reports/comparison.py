"""The outcome of comparing two releases. `report.json` is `Comparison`, field for field."""

from dataclasses import dataclass, field

from seqport.eval.reports.report import Change, ChangedLine, Check, Estimate, WarningCounts
from seqport.eval.reports.tested import PastRun, Tested


@dataclass(frozen=True)
class System:
    name: str
    description: str
    tested: Tested
    scores: dict[str, Estimate]  # by metric; none without references
    line_warnings: WarningCounts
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


@dataclass(frozen=True)
class FlaggedTest:
    """The lines that have a warning in only one release, and McNemar's test of a rise."""

    only_old: int
    only_new: int
    p_value: float
    text_only: bool  # the two sides' own warnings are not comparable, so their texts were checked

    @property
    def summary(self) -> str:
        basis = ", judged by their text alone" if self.text_only else ""
        return (
            f"{self.only_new:,} line(s) newly flagged and {self.only_old:,} no longer{basis} "
            f"(p = {self.p_value:.2g})"
        )


@dataclass(frozen=True)
class LinePair:
    """The warnings are those that `FlaggedTest` counts."""

    line: int
    source: str
    old_text: str
    new_text: str
    old_warnings: tuple[str, ...]
    new_warnings: tuple[str, ...]

    @property
    def is_newly_flagged(self) -> bool:
        return bool(self.new_warnings) and not self.old_warnings

    @property
    def summary(self) -> str:
        if not (self.old_warnings or self.new_warnings):
            return ""
        old, new = (", ".join(w) or "no warning" for w in (self.old_warnings, self.new_warnings))
        return f"{new} (before: {old})"


@dataclass(frozen=True, kw_only=True)
class Comparison:
    passed: bool
    lines: int
    changed_lines: int
    old: System
    new: System
    changes: dict[str, Change]  # new minus old, by metric
    flagged: FlaggedTest
    signatures: dict[str, str]
    labels: dict[str, str]
    ranked_by: str  # the metric of the lines' scores, and of the groups' order
    checks: tuple[Check, ...]
    warnings: tuple[str, ...]
    lost: tuple[ChangedLine, ...]
    gained: tuple[ChangedLine, ...]
    by_length: tuple[Slice, ...]
    by_group: tuple[Slice, ...]  # the one that lost most first
    changed: tuple[LinePair, ...]  # in text or in warnings; the newly flagged first
    history: tuple[PastRun, ...] = field(default=(), repr=False)  # only for the charts

    @property
    def has_references(self) -> bool:
        return bool(self.changes)

    @property
    def lines_to_show(self) -> list[LinePair]:
        """With references, `lost` and `gained` show what changed, and these only add to them."""
        return [line for line in self.changed if line.is_newly_flagged or not self.has_references]

    @property
    def line_warnings_by_side(self) -> dict[str, WarningCounts]:
        return {"old": self.old.line_warnings, "new": self.new.line_warnings}

    @property
    def tested_by_side(self) -> dict[str, Tested]:
        return {"old": self.old.tested, "new": self.new.tested}

    @property
    def run_rows(self) -> dict[str, str]:
        """A file of outputs needs no ONNX Runtime, so a bundle's rows say more."""
        return (self.new if self.new.tested.bundle_sha256 else self.old).tested.run_rows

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
