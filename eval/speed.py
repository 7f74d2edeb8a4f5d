"""Timing two bundles in turns, so that a machine's changing load falls on both alike."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from seqport.errors import SeqportError
from seqport.eval.quality.corpus import spread
from seqport.eval.reports.report import Check
from seqport.progress import progress_bar

Translate = Callable[[Sequence[str]], object]

_ROUNDS = 7
_RUN_SECONDS = 2
_FEWEST_LINES = 8


class Race(NamedTuple):
    lines: int
    old_seconds: list[float]  # of each round
    new_seconds: list[float]

    @property
    def lines_per_second(self) -> tuple[float, float]:
        old, new = statistics.median(self.old_seconds), statistics.median(self.new_seconds)
        return self.lines / old, self.lines / new

    def check(self, max_slowdown: float) -> Check:
        ratios = [new / old for old, new in zip(self.old_seconds, self.new_seconds, strict=True)]
        slowdown = statistics.median(ratios)
        detail = (
            f"it takes {slowdown:.2f} times as long (limit {max_slowdown:g}): the median of "
            f"{len(ratios)} alternating runs of {self.lines:,} lines, "
            f"from {min(ratios):.2f} to {max(ratios):.2f}"
        )
        return Check("speed", slowdown <= max_slowdown, detail)


def require_factor(max_slowdown: float) -> None:
    if not 1 <= max_slowdown < math.inf:
        raise SeqportError(
            "--max-slowdown is a factor of 1 or more: 1.2 lets the new release take 20% longer"
        )


def race(old: Translate, new: Translate, sources: Sequence[str], slower_rate: float) -> Race:
    """Each run takes a spread sample of the sources, sized by `slower_rate` in lines a second."""
    lines = spread(sources, max(_FEWEST_LINES, int(_RUN_SECONDS * slower_rate)))
    result = Race(len(lines), [], [])
    turns = [(old, result.old_seconds), (new, result.new_seconds)]
    for translate in old, new:  # the first run also allocates buffers
        translate(lines)
    with progress_bar(_ROUNDS, "rounds", label="timing") as progress:
        for _ in range(_ROUNDS):
            for translate, seconds in turns:
                began = time.perf_counter()
                translate(lines)
                seconds.append(time.perf_counter() - began)
            turns.reverse()
            progress(1)
    return result
