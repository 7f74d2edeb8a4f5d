"""The coordinates of the HTML report's charts, which the templates draw as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from seqport.eval.reports.report import Parity
from seqport.eval.reports.tested import PastRun

_ERRORS_SIZE = 720, 160
_TREND_SIZE = 360, 110
MOST_RUNS = 52


class Point(NamedTuple):
    x: float
    y: float
    value: float
    run: PastRun


class Trend(NamedTuple):
    label: str
    points: list[Point]
    ticks: list[tuple[float, str]]  # (y, text)
    width: int
    height: int


def errors_chart(parity: Parity) -> dict[str, Any]:
    """Place the errors by step, their limit and the powers of ten on a logarithmic axis."""
    errors = [max(error, 1e-8) for error in parity.max_error_by_step or [0]]
    width, height = _ERRORS_SIZE
    low = math.floor(math.log10(min(*errors, parity.max_error_limit / 10)))
    high = math.ceil(math.log10(max(*errors, parity.max_error_limit)))

    def y(value: float) -> float:
        return round(height * (high - math.log10(value)) / (high - low), 1)

    bar = width / len(errors)
    return {
        "width": width,
        "height": height,
        "bar": round(0.8 * bar, 2),
        "steps": [(round(i * bar, 2), y(error), error) for i, error in enumerate(errors)],
        "decades": [(y(10.0**n), f"1e{n}") for n in range(low, high + 1)],
        "limit": y(parity.max_error_limit),
    }


def trends(runs: Sequence[PastRun], labels: Mapping[str, str]) -> Iterator[Trend]:
    """Chart each metric, and the speed, over the runs in their order."""
    series = {label: [run.scores.get(name) for run in runs] for name, label in labels.items()}
    series["Lines a second"] = [run.lines_per_second for run in runs]
    for label, values in series.items():
        if any(value is not None for value in values):
            yield _trend(label, values, runs)


def _trend(label: str, values: Sequence[float | None], runs: Sequence[PastRun]) -> Trend:
    width, height = _TREND_SIZE
    known = {i: value for i, value in enumerate(values) if value is not None}
    ticks = _round_ticks(min(known.values()), max(known.values()))

    def y(value: float) -> float:
        return round(height * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 1)

    points = [
        Point(round(width * (i + 0.5) / len(runs), 1), y(value), value, runs[i])
        for i, value in known.items()
    ]
    return Trend(label, points, [(y(tick), f"{tick:,g}") for tick in ticks], width, height)


def _round_ticks(low: float, high: float) -> list[float]:
    """Cover a range in steps of 1, 2 or 5. The range is widened, so that noise looks flat."""
    margin = max(abs(high), abs(low)) / 50 or 1
    low, high = low - margin, high + margin
    power = 10 ** math.floor(math.log10((high - low) / 4))
    step = next(n * power for n in (1, 2, 5, 10) if 4 * n * power >= high - low)
    return [i * step for i in range(math.floor(low / step), math.ceil(high / step) + 1)]
