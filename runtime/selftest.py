"""`selftest.json`: cases that any driver, on any device, must reproduce."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from seqport import records
from seqport.codec import Source
from seqport.errors import CheckFailed
from seqport.manifest import SELFTEST, Precision
from seqport.options import SearchOptions
from seqport.runtime.decoding import Candidates, Decoding, Ints
from seqport.runtime.search import Hypothesis, search
from seqport.runtime.translator import Translator

FORMAT_VERSION = 1
_ROUNDING: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.05, "int8": 0.15}  # in a logit
_LENGTHS = 40, 20, 10, 5, 2, 1


@dataclass(frozen=True)
class Case:
    """All other search options are the manifest's."""

    text: str
    source_ids: tuple[int, ...]
    beams: int
    max_new_tokens: int
    token_ids: tuple[int, ...]
    translation: str
    score: float
    score_tolerance: float


@dataclass(frozen=True)
class SelfTest:
    cases: tuple[Case, ...]

    @classmethod
    def record(cls, translator: Translator, texts: Sequence[str]) -> "SelfTest":
        """Each case stops before any choice that another device might make otherwise."""
        found = (next(_firm_cases(translator, t, beams), None) for t in texts for beams in (1, 4))
        return cls(tuple(case for case in found if case))

    @classmethod
    def read(cls, bundle: Path) -> "SelfTest":
        return records.load(cls, bundle / SELFTEST, FORMAT_VERSION)

    def write(self, bundle: Path) -> None:
        (bundle / SELFTEST).write_text(records.dumps(self, FORMAT_VERSION), encoding="utf-8")

    def run(self, translator: Translator) -> None:
        for number, case in enumerate(self.cases, 1):
            [result] = translator.translate(
                [case.source_ids], beams=case.beams, max_new_tokens=case.max_new_tokens
            )
            close = abs(result.score - case.score) <= case.score_tolerance
            for what, got, expected in (
                ("source ids", tuple(translator.codec.encode(case.text).ids), case.source_ids),
                ("tokens", tuple(result.token_ids), case.token_ids),
                ("text", result.text, case.translation),
                ("score", case.score if close else result.score, case.score),
            ):
                if got != expected:
                    raise CheckFailed(
                        f"self-test case {number} fails on {translator.device}: "
                        f"{what} {got!r}, expected {expected!r}"
                    )


def _firm_cases(translator: Translator, text: str, beams: int) -> Iterator[Case]:
    source, rounding = translator.codec.encode(text), _ROUNDING[translator.manifest.precision]
    for length in _LENGTHS:
        options = translator.options.replace(
            beams=beams, max_new_tokens=min(length, translator.options.max_new_tokens)
        )
        [result] = translator.translate([source.ids], options)
        shaken = _shaken_outputs(translator, source, options, rounding / 2)
        if all(result.token_ids in (ids, ids[:-1]) for ids in shaken):
            steps = min(len(result.token_ids) + 1, options.max_new_tokens)
            yield Case(
                text=text,
                source_ids=tuple(source.ids),
                beams=beams,
                max_new_tokens=options.max_new_tokens,
                token_ids=tuple(result.token_ids),
                translation=result.text,
                score=result.score,
                score_tolerance=rounding * steps ** (1 - options.length_penalty),
            )


def _shaken_outputs(
    translator: Translator, source: Source, options: SearchOptions, noise: float
) -> list[list[int]]:
    def job(decoding: Decoding, _: object) -> list[Hypothesis]:
        shaken = cast(Decoding, _Shaken(decoding, noise))
        return search(shaken, options, translator.manifest.special_ids)

    return [best.ids for _, best in translator.runner.map(job, [source] * 8, options.beams) if best]


class _Shaken:
    """A decoding whose candidates' logits are each off by some noise."""

    def __init__(self, decoding: Decoding, noise: float) -> None:
        self._decoding, self._noise = decoding, noise
        self._random = np.random.default_rng(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoding, name)

    def step(
        self, tokens: Ints, parents: Ints | None, k: int, wanted: Ints | None = None
    ) -> Candidates:
        top = self._decoding.step(tokens, parents, k + 1, wanted)
        logits = top.logits + self._random.normal(0, self._noise, top.logits.shape).astype("f")
        order = np.argsort(-logits, axis=2)[:, :, :k]
        ids, logits = np.take_along_axis(top.ids, order, 2), np.take_along_axis(logits, order, 2)
        return top._replace(ids=ids, logits=logits)
