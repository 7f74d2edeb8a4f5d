"""`selftest.json`: cases that any driver, on any device, must reproduce."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seqport import records
from seqport.errors import CheckFailed
from seqport.manifest import SELFTEST, Precision
from seqport.runtime.call import Call
from seqport.runtime.shaking import shaken_outputs
from seqport.runtime.translator import Translator

FORMAT_VERSION = 1
_ROUNDING: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.05, "int8": 0.15}  # in a logit
_LENGTHS = 40, 20, 10, 5, 2, 1


@dataclass(frozen=True)
class Case:
    """All other search options are the manifest's, but that there is no sampling or n-best."""

    text: str
    source_ids: tuple[int, ...]
    beams: int
    max_new_tokens: int
    token_ids: tuple[int, ...]
    translation: str
    score: float
    score_tolerance: float
    source_lang: str | None
    target_lang: str | None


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
            options = translator.options.for_checking(
                beams=case.beams,
                max_new_tokens=case.max_new_tokens,
                source_lang=case.source_lang,
                target_lang=case.target_lang,
            )
            [result] = translator.translate([case.source_ids], options)
            codec, _ = translator.codec.speaking(options)
            close = abs(result.score - case.score) <= case.score_tolerance
            for what, got, expected in (
                ("source ids", tuple(codec.encode(case.text).ids), case.source_ids),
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
        options = translator.options.for_checking(
            beams=beams, max_new_tokens=min(length, translator.options.max_new_tokens)
        )
        [result] = translator.translate([source.ids], options)
        call = Call(translator.codec, options)
        shaken = shaken_outputs(translator.runner, call, [source] * 8, rounding / 2)
        if all(ids == result.token_ids for ids in shaken):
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
                source_lang=translator.manifest.source_lang,
                target_lang=translator.manifest.target_lang,
            )
