"""Recording a bundle's self-test, and running all of it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqport.arrays import pad
from seqport.bundle.cases import Case, read_cases, write_cases
from seqport.bundle.manifest import SELFTEST, Precision
from seqport.bundle.snapshot import Snapshot
from seqport.errors import CheckFailed, SeqportError
from seqport.options import SearchOptions
from seqport.runtime.backends.sessions import create_session, session_options
from seqport.runtime.diagnostics import noisy_outputs
from seqport.runtime.translator import Translator

_ROUNDING: dict[Precision, float] = {"fp32": 0.002, "fp16": 0.05, "int8": 0.15}  # in a logit
# A GPU rounds fp16 more often than the CPU that records the cases, which computes in fp32.
_GPU_ROUNDING = 0.2
_LENGTHS = 40, 20, 10, 5, 2, 1
_SHORT = 5  # tokens, in the first text's cases, which a driver may have to run as it opens
_NOISY_RUNS = 8
_EARLY_RUNS = 2  # of those; most candidates fail them, and need no others
_SPARE_TEXTS, _MOST_CASES = 32, 8


@dataclass(frozen=True)
class SelfTest:
    cases: tuple[Case, ...]

    @classmethod
    def record(cls, translators: Sequence[Translator], texts: Sequence[str]) -> "SelfTest":
        """Each case stops before any near-tie, which another device might break the other way.

        The translators run one bundle in different ways, and must all pass it. If every text has
        a near-tie at its first step, shorter parts of them are tried.
        """
        precision = translators[0].manifest.precision
        attempts = [(texts, _ROUNDING[precision]), (_parts_of(texts), _ROUNDING[precision])]
        if precision == "fp16":
            attempts.insert(0, (texts, _GPU_ROUNDING))
        cases = next(filter(None, (_record(translators, *each) for each in attempts)), None)
        if not cases:
            raise CheckFailed(
                f"no self-test case is stable in {precision}: "
                "the model's likeliest tokens are nearly tied on every probe"
            )
        return cls(cases)

    @classmethod
    def of(cls, bundle: Snapshot) -> "SelfTest":
        return cls(read_cases(bundle))

    def write(self, bundle: Path) -> None:
        write_cases(self.cases, bundle)

    def run(self, translator: Translator) -> None:
        if not self.cases:
            raise SeqportError(f"{translator.bundle.path / SELFTEST} has no cases; export again")
        for number, case in enumerate(self.cases, 1):
            if fault := _fault(case, translator):
                raise CheckFailed(f"self-test case {number} fails on {translator.device}: {fault}")

    def run_in_one_call(self, translator: Translator, graph: str, threads: int) -> None:
        """Hold a graph of the whole search to the same cases, on a stock ONNX Runtime."""
        path = translator.bundle.path / graph
        session = create_session(path, path, session_options(threads))
        for number, case in enumerate(self.cases, 1):
            ids, mask = pad([case.source_ids], translator.manifest.special_ids.pad)
            codec, options = translator.codec.for_languages(case.options(translator.options))
            inputs = {
                "source_ids": ids,
                "source_mask": mask,
                "beams": np.array([case.beams]),
                "max_new_tokens": np.array([case.max_new_tokens]),
                "start_ids": np.array([codec.special.start]),
                "forced_first_ids": np.array([options.forced_first_id]),
            }
            declared = *session.get_inputs(), *session.get_overridable_initializers()
            feed = {each.name: inputs[each.name] for each in declared}
            [tokens], _, [score] = session.run(None, feed)
            if fault := case.fault(tokens.tolist(), score):
                raise CheckFailed(f"self-test case {number} fails in {graph}: {fault}")


def _fault(case: Case, translator: Translator) -> str | None:
    options = case.options(translator.options)
    codec, _ = translator.codec.for_languages(options)
    if (source_ids := tuple(codec.encode_whole(case.text))) != case.source_ids:
        return f"source ids {source_ids}, expected {case.source_ids}"
    [result] = translator.translate([case.source_ids], options, raw=True)
    if fault := case.fault(result.token_ids, result.score):
        return fault
    if result.text != case.translation:
        return f"text {result.text!r}, expected {case.translation!r}"
    return None


def _record(
    translators: Sequence[Translator], texts: Iterable[str], margin: float
) -> tuple[Case, ...]:
    first, *others = translators

    def agreed(text: str, beams: int, is_short: bool) -> Case | None:
        cases = _stable_cases(first, text, beams, _SHORT if is_short else max(_LENGTHS), margin)
        return next((c for c in cases if not any(_fault(c, other) for other in others)), None)

    found = (agreed(text, beams, n == 0) for n, text in enumerate(texts) for beams in (1, 4))
    return tuple(itertools.islice(filter(None, found), _MOST_CASES))


def _parts_of(texts: Sequence[str]) -> list[str]:
    words = " ".join(texts).split()
    parts = (" ".join(words[start : start + 1 + start % 4]) for start in range(len(words)))
    return list(dict.fromkeys(parts))[:_SPARE_TEXTS]


def _stable_cases(
    translator: Translator, text: str, beams: int, longest: int, margin: float
) -> Iterator[Case]:
    """Yield the cases, longest first, in which no near-tie is within about `margin`."""
    source, rounding = translator.codec.encode(text), _ROUNDING[translator.manifest.precision]
    streams = list(range(_NOISY_RUNS))

    def is_stable(ids: list[int], options: SearchOptions) -> bool:
        for group in streams[:_EARLY_RUNS], streams[_EARLY_RUNS:]:
            copies = [source.ids] * len(group)
            noisy = noisy_outputs(translator, copies, options, margin / 2, 0, group)
            if changed := [n for n, other in zip(group, noisy, strict=True) if other != ids]:
                streams.sort(key=lambda n: n not in changed)  # they may change a shorter case too
                return False
        return True

    for length in (n for n in _LENGTHS if source.ids and n <= longest):
        options = translator.options.deterministic(
            beams=beams, max_new_tokens=min(length, translator.options.max_new_tokens)
        )
        [result] = translator.translate([source.ids], options, raw=True)
        if is_stable(result.token_ids, options):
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
