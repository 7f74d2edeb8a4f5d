"""The models and the lines that the benchmarks share."""

from pathlib import Path

from benchmarks.revisions import ROOT
from benchmarks.trial import Job
from seqport.text.lines import read_lines, read_parallel

EXAMPLE = ROOT / "examples/en-zh"
T5 = "google-t5/t5-small"
BART = "facebook/bart-large-cnn"
PREFIX = "translate English to German: "
CELLS = {  # t5-small's lines, beams, one by one
    "Batch 1, greedy": (50, 1, True),
    "Batched, greedy": (500, 1, False),
    "Batched, 4 beams": (250, 4, False),
}


def prefix_for(model: Path | str) -> str:
    return PREFIX if "t5" in Path(model).name else ""


def t5_jobs(lines: list[str]) -> dict[str, Job]:
    return {name: Job(spread(lines, n), beams, alone) for name, (n, beams, alone) in CELLS.items()}


def read_corpus(data: Path) -> tuple[list[str], list[str]]:
    """English lines, and their German references if there are any."""
    wmt = data / "wmt22-en-de"
    if not wmt.exists():
        print(f"{wmt} is absent, so the lines are the short ones of the sample set\n")
        return list(read_lines(EXAMPLE / "sample.en")), []
    lines, references = read_parallel([wmt / "source.en", wmt / "reference-A.de"])
    return lines, references


def spread(lines: list[str], count: int) -> list[str]:
    count = min(count, len(lines))
    return [lines[i * len(lines) // count] for i in range(count)]
