"""A bundle's scores on a test set, in a file to commit. Later bundles must match them."""

import dataclasses
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from seqport.bundle import records
from seqport.bundle.files import replacing_file
from seqport.errors import SeqportError
from seqport.eval.quality.metrics import Quality, Scorer, without_version
from seqport.options import SearchOptions

FORMAT_VERSION = 3
_ROW = re.compile(r"([0-9]{1,9} ){10}\|( [0-9]{1,9}){18}")
_COUNTED = "bleu", "chrf"


@dataclass(frozen=True)
class Conditions:
    """What two sets of scores must share to be compared."""

    test_set_sha256: str
    signatures: dict[str, str]
    search: SearchOptions

    def scoring_differences(self, stored: "Conditions") -> list[str]:
        if self.test_set_sha256 != stored.test_set_sha256:
            return ["another test set"]
        ours, theirs = without_version(self.signatures), without_version(stored.signatures)
        differing = (name for name in ours if theirs.get(name, ours[name]) != ours[name])
        return [f"the {name} signature {theirs[name]}, not {ours[name]}" for name in differing]

    def differences(self, stored: "Conditions") -> list[str]:
        ours, theirs = dataclasses.asdict(self.search), dataclasses.asdict(stored.search)
        search = [f"{k} {theirs[k]}, not {v}" for k, v in ours.items() if v != theirs[k]]
        lacking = [
            f"no {name} (update it)" for name in self.signatures if name not in stored.signatures
        ]
        return self.scoring_differences(stored) or search + lacking


@dataclass(frozen=True)
class Baseline:
    precision: str
    bleu: float
    chrf: float
    conditions: Conditions
    lines: tuple[str, ...]  # sacrebleu's counts: BLEU's, a bar, then chrF's
    line_scores: dict[str, tuple[float, ...]] = field(default_factory=dict)  # of other metrics

    @classmethod
    def of(cls, quality: Quality, conditions: Conditions, precision: str) -> "Baseline":
        rows = zip(*(quality.statistics[name].astype(int) for name in _COUNTED), strict=True)
        lines = tuple(" ".join(map(str, [*bleu, "|", *chrf])) for bleu, chrf in rows)
        others = {
            n: tuple(s[:, 0].tolist()) for n, s in quality.statistics.items() if n not in _COUNTED
        }
        bleu, chrf = (round(quality.scores[name], 4) for name in _COUNTED)
        return cls(precision, bleu, chrf, conditions, lines, others)

    @classmethod
    def read(cls, path: Path, updating: bool) -> "Baseline | None":
        """A file that is no baseline, such as the references, is refused and so never replaced."""
        if updating and not (path.exists() and path.stat().st_size):
            return None
        if not path.exists():
            raise SeqportError(f"{path}: no such baseline; --update-baseline writes it")
        return records.load(cls, path, FORMAT_VERSION)

    def write(self, path: Path) -> None:
        with replacing_file(path) as stream:
            stream.write(records.dumps(self, FORMAT_VERSION))

    @property
    def tokenize(self) -> str | None:
        found = re.search(
            r"\|tok:(13a|zh|char|intl|none|ja-mecab|ko-mecab)",
            self.conditions.signatures.get("bleu", ""),
        )
        return found[1] if found else None

    def quality(self, scorer: Scorer, lines: int, path: Path) -> Quality:
        """The stored scores are only for people to read, so they must follow from the lines."""
        is_whole = all(len(each) == lines for each in (self.lines, *self.line_scores.values()))
        is_finite = all(math.isfinite(x) for each in self.line_scores.values() for x in each)
        is_listed = self.conditions.signatures.keys() == {*_COUNTED, *self.line_scores}
        if not (is_whole and is_finite and is_listed and all(map(_ROW.fullmatch, self.lines))):
            raise SeqportError(f"{path}: its lines are damaged")
        counts = np.array([line.replace("|", "").split() for line in self.lines], float)
        others = {n: np.column_stack([s, np.ones(lines)]) for n, s in self.line_scores.items()}
        quality = scorer.total(others | {"bleu": counts[:, :10], "chrf": counts[:, 10:]})
        for name in _COUNTED:
            if not abs((stated := getattr(self, name)) - quality.scores[name]) < 0.01:
                found = f"its {name} is {stated}, where its lines give {quality.scores[name]:.2f}"
                raise SeqportError(f"{path}: damaged, since {found}")
        return quality
