"""A bundle's scores on a test set, in a file to commit. Later bundles must match them."""

import dataclasses
import re
from dataclasses import dataclass
from pathlib import Path

from seqport.bundle import records
from seqport.bundle.files import replacing_file
from seqport.errors import SeqportError
from seqport.eval.quality.metrics import Quality
from seqport.options import SearchOptions

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Conditions:
    """What two sets of scores must share to be compared."""

    test_set_sha256: str
    signatures: dict[str, str]
    search: SearchOptions

    def differences(self, other: "Conditions") -> list[str]:
        ours, theirs = dataclasses.asdict(self.search), dataclasses.asdict(other.search)
        for name in self.signatures:
            ours[f"the {name} signature"], theirs[f"the {name} signature"] = (
                re.sub(r"\|version:.*", "", each.signatures.get(name, "")) for each in (self, other)
            )
        data = ["another test set"] * (self.test_set_sha256 != other.test_set_sha256)
        return data or [f"{k} {theirs[k]}, not {v}" for k, v in ours.items() if v != theirs[k]]


@dataclass(frozen=True)
class Baseline:
    precision: str
    bleu: float
    chrf: float
    conditions: Conditions
    lines: tuple[str, ...]  # sacrebleu's counts: BLEU's, a bar, then chrF's

    @classmethod
    def of(cls, quality: Quality, conditions: Conditions, precision: str) -> "Baseline":
        rows = zip(quality.statistics["bleu"], quality.statistics["chrf"], strict=True)
        lines = tuple(" ".join(map(str, [*bleu, "|", *chrf])) for bleu, chrf in rows)
        return cls(precision, round(quality.bleu, 4), round(quality.chrf, 4), conditions, lines)

    def write(self, path: Path) -> None:
        with replacing_file(path) as stream:
            stream.write(records.dumps(self, FORMAT_VERSION))


def read_baseline(path: Path, conditions: Conditions, lines: int) -> Quality:
    if not path.exists():
        raise SeqportError(f"{path}: no such baseline; --update-baseline writes it")
    stored = records.load(Baseline, path, FORMAT_VERSION)
    if differences := conditions.differences(stored.conditions):
        raise SeqportError(f"{path} was made with {'; '.join(differences)}")
    row = re.compile(r"([0-9]{1,9} ){10}\|( [0-9]{1,9}){18}")
    if len(stored.lines) != lines or not all(map(row.fullmatch, stored.lines)):
        raise SeqportError(f"{path}: its lines are damaged")
    counts = [[int(word) for word in line.split() if word != "|"] for line in stored.lines]
    statistics = {"bleu": [row[:10] for row in counts], "chrf": [row[10:] for row in counts]}
    return Quality(stored.bleu, stored.chrf, statistics)


def require_replaceable(path: Path) -> None:
    """Refuse to overwrite a file that is not a baseline, such as the references."""
    if path.exists() and path.stat().st_size:
        records.load(Baseline, path, FORMAT_VERSION)
