"""The evaluation from end to end."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tqdm import tqdm

from seqport.eval import eager, parity
from seqport.eval.quality import Scorer
from seqport.eval.report import Check, Parity, Report, Scores
from seqport.options import SearchOptions
from seqport.runtime.translator import Translator

if TYPE_CHECKING:
    from seqport.model.oracle import Oracle


def run_gate(
    translator: Translator,
    oracle: Oracle | None,
    lines: Sequence[str],
    scorer: Scorer,
    options: SearchOptions,
) -> Report:
    sources = [translator.codec.encode(line, n).ids for n, line in enumerate(lines, 1)]
    began = time.perf_counter()
    results = translator.translate(sources, options)
    rate = sum(len(r.token_ids) + 1 for r in results) / (time.perf_counter() - began)
    quality = scorer.score([result.text for result in results])
    eager_scores = measured = None
    checks = []
    if oracle is not None:
        with tqdm(desc="eager", total=len(lines), disable=None, leave=False) as bar:
            outputs = eager.generate(oracle, sources, options, bar.update)
        expected = eager.score(oracle, sources, outputs)
        errors = parity.compare(expected, parity.trace(translator, sources, expected))
        tolerance = parity.TOLERANCES[translator.manifest.precision]
        checks.append(Check("decoder", errors.within(tolerance), errors.describe(tolerance)))
        bare = [ids[:-1] if ids and ids[-1] in oracle.special.end else ids for ids in outputs]
        same = sum(ids == result.token_ids for ids, result in zip(bare, results, strict=True))
        measured = Parity(
            same / len(lines), errors.max_error, errors.mean_error, errors.max_by_step
        )
        theirs = scorer.score([translator.codec.target.decode(ids) for ids in bare])
        eager_scores = Scores(theirs.bleu, theirs.chrf)
    return Report(
        passed=all(check.passed for check in checks),
        precision=translator.manifest.precision,
        device=translator.device,
        lines=len(lines),
        search=options,
        signatures=scorer.signatures,
        bundle=Scores(quality.bleu, quality.chrf, rate),
        eager=eager_scores,
        parity=measured,
        checks=tuple(checks),
    )
