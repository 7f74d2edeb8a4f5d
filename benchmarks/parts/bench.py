"""What every part is given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import contenders
from benchmarks.contenders import Contender
from benchmarks.racing import race
from benchmarks.tables import titled
from benchmarks.trial import Job
from seqport.bundle.manifest import Precision

PRECISIONS: tuple[Precision, ...] = "int8", "fp32"


@dataclass(frozen=True, kw_only=True)
class Bench:
    folder: Path
    data: Path
    lines: list[str]
    references: list[str]
    threads: int
    repeats: int
    precisions: Sequence[Precision]
    models: Sequence[str]
    earlier: Path | None  # the tree of the commit to race

    @property
    def median(self) -> str:
        return "one run" if self.repeats == 1 else f"the median of {self.repeats} runs"

    def t5_pair(self, precision: Precision) -> tuple[Contender, Contender]:
        """seqport, and the earlier commit or else CTranslate2."""
        ours = contenders.seqport(self.folder, precision, self.threads)
        if self.earlier:
            return ours, contenders.seqport(self.folder, precision, self.threads, tree=self.earlier)
        return ours, contenders.ctranslate2(self.folder, ours)

    def rates(
        self, title: str, field: Mapping[str, Contender], jobs: Mapping[str, Job]
    ) -> Iterator[str]:
        """A table with a row for each contender, and a column for each job."""
        cells = [race(list(field.values()), job, self.repeats) for job in jobs.values()]
        rows = [[name, *(f"{c[each].rate:,.0f}" for c in cells)] for name, each in field.items()]
        yield titled(f"{title}: tokens a second, {self.median}", ["Engine", *jobs], rows)
