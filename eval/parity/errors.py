"""How far the bundle's log-probabilities lie from the eager model's, step by step."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqport.arrays import Floats, Ids
from seqport.bundle.manifest import Precision
from seqport.eval.parity.eager import Expected
from seqport.runtime import Translator
from seqport.runtime.diagnostics import ForcedTarget, StepScores, teacher_force


@dataclass(frozen=True)
class Tolerance:
    """The first three are in natural-log units. docs/evaluation.md has the measurements."""

    max_error: float
    mean_error: float
    near_tie: float  # the widest margin that rounding may overturn
    layer_error: float  # in a layer's output, relative to its norm
    batch_changes: float  # the share of outputs that other neighbours may change
    strays: float  # with beams, the share of outputs whose score may differ by over a near-tie


TOLERANCES: dict[Precision, Tolerance] = {
    "fp32": Tolerance(
        2e-3, 1e-4, near_tie=4e-3, layer_error=1e-3, batch_changes=0.02, strays=0.001
    ),
    "fp16": Tolerance(0.5, 0.02, near_tie=0.25, layer_error=0.02, batch_changes=0.15, strays=0.02),
    "int8": Tolerance(4.0, 0.12, near_tie=2.0, layer_error=0.15, batch_changes=0.02, strays=0.03),
}


@dataclass(frozen=True)
class Errors:
    max_error: float  # the largest at any step, among the tokens that either side finds likeliest
    mean_error: float  # over all steps, each token's error weighted by its probability
    steps: int
    max_by_step: tuple[float, ...]
    worst_line: int  # from 1

    def within(self, tolerance: Tolerance) -> bool:
        return self.max_error <= tolerance.max_error and self.mean_error <= tolerance.mean_error

    def describe(self, tolerance: Tolerance) -> str:
        return (
            f"log-probability error {self.max_error:.2g} at most (limit {tolerance.max_error:g}), "
            f"{self.mean_error:.2g} on average (limit {tolerance.mean_error:g}), "
            f"over {self.steps:,} steps"
        )


def force_targets(
    translator: Translator,
    sources: Sequence[Ids],
    expected: Sequence[Expected],
    beams: int,
    start: int,
) -> list[StepScores | None]:
    """Teacher-force the cached decoder with the eager model's output. A blank line gives None."""
    targets = [
        ForcedTarget(source, [start, *line.ids[:-1]], line.scored_ids, beams)
        for source, line in zip(sources, expected, strict=True)
        if line.ids
    ]
    scores = iter(teacher_force(translator, targets))
    return [next(scores) if line.ids else None for line in expected]


def compare(expected: Sequence[Expected], traces: Sequence[StepScores | None]) -> Errors:
    by_step = np.zeros(max((len(line.ids) for line in expected), default=0))
    by_line, total, steps = np.zeros(max(1, len(expected))), 0.0, 0
    for number, (line, traced) in enumerate(zip(expected, traces, strict=True)):
        if traced is not None:
            worst, weighted = _step_errors(line, traced)
            by_step[: len(worst)] = np.maximum(by_step[: len(worst)], worst)
            by_line[number], total, steps = worst.max(), total + weighted.sum(), steps + len(worst)
    return Errors(
        max_error=float(by_line.max()),
        mean_error=float(total / max(steps, 1)),
        steps=steps,
        max_by_step=tuple(by_step.tolist()),
        worst_line=int(by_line.argmax()) + 1,
    )


def _step_errors(line: Expected, traced: StepScores) -> tuple[Floats, Floats]:
    eager, errors = line.log_probs[:, :-1], np.abs(traced.wanted - line.log_probs)[:, :-1]
    # If the bundle's best token is not among eager's likeliest, it is off by at least this much.
    listed = (line.scored_ids[:, :-1] == traced.best_ids[:, None]).any(axis=1)
    unlisted = np.where(listed, 0, traced.best - eager[:, -1])
    weights = np.exp(eager - eager[:, :1])
    weighted = (weights * errors).sum(axis=1) / weights.sum(axis=1)
    return np.maximum(errors.max(axis=1), unlisted), weighted
