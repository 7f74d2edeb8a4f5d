"""For each output that is not eager's: where it first differs, and whether rounding explains it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from seqport.eval.parity import eager
from seqport.eval.parity.eager import Expected
from seqport.eval.parity.errors import Tolerance
from seqport.eval.reports.report import Check, Difference
from seqport.model.eager_search import step_scores
from seqport.model.oracle import Oracle
from seqport.options import SearchOptions
from seqport.runtime import Result
from seqport.text.codec import Source
from seqport.text.tokenizers import Tokenizer

_BANNED = 1e9  # the margin of an output that the options forbid; JSON has no infinity


class Line(NamedTuple):
    """One source, and what each side made of it."""

    text: str
    source: Source
    result: Result
    expected: Expected


class _Fork(NamedTuple):
    line: Line
    ours: list[int]  # the bundle's ids, ended as eager's are
    step: int  # the first at which they differ, from 0


@dataclass(frozen=True)
class SearchStage:
    oracle: Oracle
    target: Tokenizer
    options: SearchOptions
    tolerance: Tolerance

    def run(self, lines: Sequence[Line]) -> tuple[Check, list[Difference]]:
        """The differences list the faults before the near-ties, and the widest margins first."""
        forks = list(self._forks(lines))
        differences = sorted(
            map(self._describe, forks, self._margins(forks)),
            key=lambda each: (each.near_tie, -abs(each.margin)),
        )
        return self._check(len(lines), differences), differences

    def _check(self, lines: int, differences: list[Difference]) -> Check:
        """A beam that is dropped at a near-tie can lead far away, so a few outputs may stray."""
        faults = [each for each in differences if not each.near_tie]
        detail = f"{lines - len(differences):,} of {lines:,} outputs are eager's"
        may_stray = self.options.beams > 1 and all(each.margin < _BANNED for each in faults)
        allowed = math.ceil(self.tolerance.strays * lines) if may_stray else 0
        if differences:
            rest = f"further off (at most {allowed:,} may be)" if may_stray else "faults"
            detail += f"; {len(differences) - len(faults):,} near-ties, {len(faults):,} {rest}"
        return Check("search", len(faults) <= allowed, detail)

    def _forks(self, lines: Sequence[Line]) -> Iterator[_Fork]:
        end, most = self.oracle.special.end, len(self.options.opening) + self.options.max_new_tokens
        for line in lines:
            theirs = line.expected.ids
            ended = bool(theirs) and theirs[-1] in end
            if line.result.token_ids != theirs[: len(theirs) - ended]:
                ours = [*line.result.token_ids, theirs[-1] if ended else end[0]][:most]
                pairs = list(zip(theirs, ours, strict=False))
                step = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
                yield _Fork(line, ours, step)

    def _describe(self, fork: _Fork, margin: float) -> Difference:
        line, ours, step = fork
        theirs, decode = line.expected.ids, self.target.decode
        margin = _BANNED if step < len(self.options.opening) else min(margin, _BANNED)
        return Difference(
            line=line.source.line,
            step=step + 1,
            eager_id=theirs[step],
            bundle_id=ours[step],
            eager_token=decode([theirs[step]], keep_special_tokens=True),
            bundle_token=decode([ours[step]], keep_special_tokens=True),
            margin=margin,
            near_tie=abs(margin) <= self.tolerance.near_tie,
            source=line.text,
            eager_text=decode(theirs),
            bundle_text=line.result.text,
        )

    def _margins(self, forks: Sequence[_Fork]) -> list[float]:
        """By how much eager prefers its own choice: of a token, or with beams of an output."""
        if self.options.beams == 1 and self.options.repetition_penalty == 1:
            return list(map(_margin_from_known_scores, forks))
        sources = [fork.line.source.ids for fork in forks]
        margins = [math.inf] * len(forks)
        if self.options.beams == 1:
            for i, scores in self._scores(sources, [fork.line.expected.ids for fork in forks]):
                line, ours, step = forks[i]
                row = scores[max(step - len(self.options.opening), 0)]
                margins[i] = float(row[line.expected.ids[step]] - row[ours[step]])
            return margins
        of_eager = self._totals(sources, [fork.line.expected.ids for fork in forks])
        of_bundle = self._totals(sources, [fork.ours for fork in forks])
        for i, (theirs, length) in of_eager.items():
            own, own_length = of_bundle[i]
            margins[i] = theirs - own * (length / own_length) ** self.options.length_penalty
        return margins

    def _totals(
        self, sources: list[list[int]], targets: list[list[int]]
    ) -> dict[int, tuple[float, int]]:
        """Give each target's summed score, and the number of steps that are scored."""
        totals = {}
        for i, scores in self._scores(sources, targets):
            chosen = scores[range(len(scores)), targets[i][-len(scores) :]]
            totals[i] = float(chosen.sum()), len(scores)
        return totals

    def _scores(
        self, sources: list[list[int]], targets: list[list[int]]
    ) -> Iterator[tuple[int, Tensor]]:
        for i, logits in eager.logits(self.oracle, sources, targets):
            yield i, step_scores(logits, sources[i], targets[i], self.oracle.special, self.options)


def _margin_from_known_scores(fork: _Fork) -> float:
    expected, step = fork.line.expected, fork.step
    ids, log_probs = expected.scored_ids[step].tolist(), expected.log_probs[step].tolist()
    known = dict(zip(ids, log_probs, strict=True))
    # A token that is not among eager's likeliest is at most as likely as the last of them.
    return known[expected.ids[step]] - known.get(fork.ours[step], log_probs[-2])
