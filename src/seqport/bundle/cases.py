"""`selftest.json`: cases that any driver, on any device, must reproduce."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seqport.arrays import Ids
from seqport.bundle import records
from seqport.bundle.manifest import SELFTEST
from seqport.bundle.snapshot import Snapshot
from seqport.options import SearchOptions

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Case:
    """The other search options are the manifest's, without sampling or an n-best list."""

    text: str
    source_ids: tuple[int, ...]
    beams: int
    max_new_tokens: int
    token_ids: tuple[int, ...]
    translation: str
    score: float
    score_tolerance: float
    source_lang: str | None
    target_lang: str | None

    def options(self, usual: SearchOptions) -> SearchOptions:
        return usual.deterministic(
            beams=self.beams,
            max_new_tokens=self.max_new_tokens,
            source_lang=self.source_lang,
            target_lang=self.target_lang,
        )

    def fault(self, token_ids: Ids, score: float) -> str | None:
        """Say how a search's result differs from this case's, if it does."""
        if tuple(token_ids) != self.token_ids:
            return f"tokens {tuple(token_ids)}, expected {self.token_ids}"
        if not abs(score - self.score) <= self.score_tolerance:
            return f"score {score:.4g}, expected {self.score:.4g}"
        return None


@dataclass(frozen=True)
class _File:
    cases: tuple[Case, ...]


def read_cases(bundle: Snapshot) -> tuple[Case, ...]:
    return records.loads(_File, bundle.read(SELFTEST), bundle.path / SELFTEST, FORMAT_VERSION).cases


def write_cases(cases: Sequence[Case], bundle: Path) -> None:
    content = records.dumps(_File(tuple(cases)), FORMAT_VERSION)
    (bundle / SELFTEST).write_text(content, encoding="utf-8", newline="\n")
