"""Whether any one group of lines has really got worse, however well the whole set does."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seqport.errors import SeqportError
from seqport.eval.quality.significance import sign_flip
from seqport.eval.reports.comparison import Slice
from seqport.eval.reports.report import Check, figure

_CHANCE = 0.05  # of any false alarm, among all the groups and metrics
_MOST_NAMED = 3


class GroupMetric(NamedTuple):
    label: str
    max_drop: float
    line_changes: Sequence[float]  # new minus old, for each line of the test set


class _Drop(NamedTuple):
    p_value: float
    group: str
    detail: str


def require_groups(max_group_drop: float, has_groups: bool) -> None:
    if not 0 <= max_group_drop < math.inf:
        raise SeqportError("--max-group-drop must be 0 or more")
    if not has_groups:
        raise SeqportError("--max-group-drop needs --group or --group-column")


def judge_groups(
    groups: Sequence[Slice], members: Mapping[str, list[int]], metrics: Mapping[str, GroupMetric]
) -> tuple[Check, list[str]]:
    """A large drop fails if it is significant after Bonferroni's correction.

    One that would be significant if it were the only test gives a warning.
    """
    drops = []
    for group in groups:
        for name, metric in metrics.items():
            change = group.new[name] - group.old[name]
            if change < -metric.max_drop:
                p_value = sign_flip([metric.line_changes[i] for i in members[group.name]])
                detail = (
                    f"{group.name!r:.60}, {metric.label} {figure(change, group.old[name], '+')} "
                    f"on {group.lines:,} line(s) (p = {p_value:.2g})"
                )
                drops.append(_Drop(p_value, group.name, detail))
    limit = _CHANCE / (len(groups) * len(metrics))
    strongest = {drop.group: drop for drop in sorted(drops, reverse=True)}.values()
    real = [drop for drop in strongest if drop.p_value <= limit]
    doubtful = [drop for drop in strongest if limit < drop.p_value <= _CHANCE]
    rule = ", ".join(f"{metric.max_drop:g} in {metric.label}" for metric in metrics.values())
    summary = f"{len(real):,} of {len(groups):,} dropped by over {rule}, with p at most {limit:.2g}"
    check = Check("groups", not real, f"{summary}: {_listed(real)}" if real else summary)
    return check, [f"a group's drop may be noise: {_listed(doubtful)}"] if doubtful else []


def _listed(drops: list[_Drop]) -> str:
    named = "; ".join(drop.detail for drop in sorted(drops)[:_MOST_NAMED])
    return f"{named}; and {len(drops) - _MOST_NAMED:,} more" if drops[_MOST_NAMED:] else named
