"""A file of past runs, with a JSON object on each line. Runs only append to it."""

import dataclasses
import json
import os
from pathlib import Path

from seqport.bundle import records
from seqport.errors import SeqportError, reading, writing
from seqport.eval.quality.metrics import without_version
from seqport.eval.reports.tested import PastRun

FORMAT_VERSION = 1


class History:
    """Opening it refuses a file that is no history, such as the references, before a run starts."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)
        if self._path.exists() and not self._path.is_file():
            raise SeqportError(f"{path}: a history must be a file")
        with writing(path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.open("ab").close()
        with reading(path, "a history"):
            lines = self._path.read_text(encoding="utf-8-sig").split("\n")
        self._runs = [self._parse(line, n) for n, line in enumerate(lines, 1) if line.strip()]

    def append(self, run: PastRun) -> tuple[PastRun, ...]:
        """Record a run. Return the runs whose scores can be charted with it, and then itself."""
        line = json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(run)})
        with writing(self._path), self._path.open("a+b") as stream:
            stream.seek(max(stream.tell() - 1, 0))
            is_closed = stream.read(1) in (b"", b"\n")
            stream.write(f"{line}\n".encode() if is_closed else f"\n{line}\n".encode())
        return *(_in_terms_of(run, each) for each in self._runs if _is_comparable(run, each)), run

    def _parse(self, line: str, number: int) -> PastRun:
        place = Path(f"{self._path}, line {number}")
        data = records.parse(line.encode(), place, FORMAT_VERSION)
        return records.convert(PastRun, data, place, ignore_unknown_keys=True)


def _is_comparable(run: PastRun, earlier: PastRun) -> bool:
    """`eval` and `compare` score different text. Without references, each day's traffic counts."""
    if run.command != earlier.command or bool(run.signatures) != bool(earlier.signatures):
        return False
    return not run.signatures or run.tested.test_set_sha256 == earlier.tested.test_set_sha256


def _in_terms_of(run: PastRun, earlier: PastRun) -> PastRun:
    """Drop the scores that were measured in another way."""
    ours, theirs = without_version(run.signatures), without_version(earlier.signatures)
    scores = {k: v for k, v in earlier.scores.items() if ours.get(k) == theirs.get(k)}
    return dataclasses.replace(earlier, scores=scores)
