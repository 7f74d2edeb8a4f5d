"""For each output that is not eager's: where it first differs, and whether rounding explains it."""

import math
from collections.abc import Iterator

from torch import Tensor

from seqport.eval.parity.stages import Stages
from seqport.eval.reports.report import Check, Difference
from seqport.model.eager_search import step_scores

_BANNED = 1e9  # the margin of an output that the options forbid; JSON has no infinity


def find_differences(stages: Stages) -> list[Difference]:
    """List the faults before the near-ties, and the widest margins first."""
    return sorted(_differences(stages), key=lambda each: (each.near_tie, -abs(each.margin)))


def search_check(stages: Stages, differences: list[Difference]) -> Check:
    """A beam that is dropped at a near-tie can lead far away, so a few outputs may stray."""
    lines, faults = len(stages.sources), [each for each in differences if not each.near_tie]
    detail = f"{lines - len(differences):,} of {lines:,} outputs are eager's"
    may_stray = stages.options.beams > 1 and all(each.margin < _BANNED for each in faults)
    allowed = math.ceil(stages.tolerance.strays * lines) if may_stray else 0
    if differences:
        rest = f"further off (at most {allowed:,} may be)" if may_stray else "faults"
        detail += f"; {len(differences) - len(faults):,} near-ties, {len(faults):,} {rest}"
    return Check("search", len(faults) <= allowed, detail)


def _differences(stages: Stages) -> Iterator[Difference]:
    end, decode = stages.checkpoint.oracle.special.end, stages.codec.target.decode
    most = len(stages.options.opening) + stages.options.max_new_tokens
    for index, (line, result) in enumerate(zip(stages.expected, stages.results, strict=True)):
        ended = bool(line.ids) and line.ids[-1] in end
        if result.token_ids == line.ids[: len(line.ids) - ended]:
            continue
        ours = [*result.token_ids, line.ids[-1] if ended else end[0]][:most]
        pairs = list(zip(line.ids, ours, strict=False))
        step = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
        margin = min(_margin(stages, index, ours, step), _BANNED)
        yield Difference(
            line=stages.sources[index].line,
            step=step + 1,
            eager_id=line.ids[step],
            bundle_id=ours[step],
            eager_token=decode([line.ids[step]], keep_special_tokens=True),
            bundle_token=decode([ours[step]], keep_special_tokens=True),
            margin=margin,
            near_tie=abs(margin) <= stages.tolerance.near_tie,
            source=stages.corpus.sources[index],
            eager_text=decode(line.ids),
            bundle_text=result.text,
        )


def _margin(stages: Stages, index: int, ours: list[int], step: int) -> float:
    """By how much eager prefers its own choice: of a token, or with beams of an output."""
    line, options = stages.expected[index], stages.options
    if step < len(options.opening):
        return math.inf
    if options.beams > 1:
        (theirs, length), (own, own_length) = (
            _total(stages, index, ids) for ids in (line.ids, ours)
        )
        return theirs - own * (length / own_length) ** options.length_penalty
    if options.repetition_penalty != 1:
        scores = _scores(stages, index, line.ids[: step + 1])[-1]
        return float(scores[line.ids[step]] - scores[ours[step]])
    known = dict(zip(line.scored_ids[step].tolist(), line.log_probs[step].tolist(), strict=True))
    # A token that is not among eager's likeliest is at most as likely as the last of them.
    return known[line.ids[step]] - known.get(ours[step], float(line.log_probs[step, -2]))


def _total(stages: Stages, index: int, ids: list[int]) -> tuple[float, int]:
    scores = _scores(stages, index, ids)
    return float(scores[range(len(scores)), ids[-len(scores) :]].sum()), len(scores)


def _scores(stages: Stages, index: int, ids: list[int]) -> Tensor:
    oracle = stages.checkpoint.oracle
    [logits] = oracle.logits([stages.sources[index].ids], [[oracle.special.start, *ids[:-1]]])
    return step_scores(logits.float(), ids, oracle.special, stages.options)
