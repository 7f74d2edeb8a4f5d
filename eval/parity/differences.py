"""For each output that is not eager's: where it first differs, and whether rounding explains it."""

from collections.abc import Iterator

from seqport.eval.parity.stages import Stages
from seqport.eval.reports.report import Check, Difference
from seqport.runtime.diagnostics import noisy_outputs

_NOISY_RUNS = 16  # each flips a true tie with probability 0.5


def find_differences(stages: Stages) -> list[Difference]:
    """List the faults before the near-ties, and the widest margins first."""
    end = stages.checkpoint.oracle.special.end
    differing = [
        i
        for i, (line, result) in enumerate(zip(stages.expected, stages.results, strict=True))
        if result.token_ids != (line.ids[:-1] if line.ids and line.ids[-1] in end else line.ids)
    ]
    options = stages.options
    # Only a plain greedy choice is decided by the two candidates' own margin.
    by_margin = options.beams == 1 and options.repetition_penalty == 1
    close = None if by_margin else set(_fragile(stages, differing))
    found = [_describe(stages, i, None if close is None else i in close) for i in differing]
    return sorted(found, key=lambda each: (each.near_tie, -each.margin))


def search_check(differences: list[Difference], lines: int) -> Check:
    faults = [each for each in differences if not each.near_tie]
    detail = f"{lines - len(differences):,} of {lines:,} outputs are eager's"
    if differences:
        detail += f"; {len(differences) - len(faults):,} near-ties, {len(faults):,} faults"
    return Check("search", not faults, detail)


def _describe(stages: Stages, index: int, near_tie: bool | None) -> Difference:
    line, result = stages.expected[index], stages.results[index]
    ours = [*result.token_ids, stages.bundle_codec.special.end[0]]
    pairs = list(zip(line.ids, ours, strict=False))
    step = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
    scores = dict(zip(line.scored_ids[step].tolist(), line.log_probs[step].tolist(), strict=True))
    # A token that is not among eager's likeliest is at most as likely as the last of them.
    margin = scores[line.ids[step]] - scores.get(ours[step], float(line.log_probs[step, -2]))
    if near_tie is None:
        near_tie = ours[step] != line.ids[step] and abs(margin) <= stages.tolerance.near_tie
    decode = stages.codec.target.decode
    return Difference(
        line=stages.sources[index].line,
        step=step + 1,
        eager_id=line.ids[step],
        bundle_id=ours[step],
        eager_token=decode([line.ids[step]]),
        bundle_token=decode([ours[step]]),
        margin=margin,
        near_tie=near_tie,
        source=stages.corpus.sources[index],
        eager_text=decode(line.ids),
        bundle_text=result.text,
    )


def _fragile(stages: Stages, lines: list[int]) -> Iterator[int]:
    """Yield the lines whose output changes under noise as large as the rounding error."""
    noise = stages.tolerance.near_tie / 2
    for seed in range(_NOISY_RUNS):
        sources = [stages.sources[i].ids for i in lines]
        noisy = noisy_outputs(stages.translator, sources, stages.options, noise, seed)
        moved = {
            i for i, ids in zip(lines, noisy, strict=True) if ids != stages.results[i].token_ids
        }
        lines = [i for i in lines if i not in moved]
        yield from moved
