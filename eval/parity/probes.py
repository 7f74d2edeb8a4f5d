"""The check that every export must pass: made-up inputs, at shapes that were never traced."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqport.arrays import Ids
from seqport.errors import CheckFailed, SeqportError
from seqport.eval.parity import eager
from seqport.eval.parity.errors import TOLERANCES, Errors, compare, force_targets
from seqport.runtime import Translator
from seqport.text.codec import Codec

if TYPE_CHECKING:
    from seqport.model.oracle import Oracle

# A narrow precision is calibrated on the first, and verified on the second.
CALIBRATION = (
    "Where is the station?",
    "I would like a cup of tea, please.",
    "It rained all day, so we stayed at home and read.",
    "My sister has worked in this city for three years, and she still does not know the way to "
    "the library.",
)
HELD_OUT = (
    "Who opened the window?",
    "Our neighbor sells fresh bread every morning.",
    "If the children are tired, they can sleep in the car.",
    "He told me that his father had never seen the sea before last summer, when they went there "
    "by train.",
)
# Source lengths, a batch a row: 1 x 1, 3 x 5, 5 x 61, and a short one beside a long one.
_BATCHES = (1,), (5, 5, 4), (61, 47, 30, 12, 9), (3, 200)
_STEPS, _PAIR_STEPS = 40, 20
_BEAMS = 1, 4


class Probes:
    """Made-up sources, with the eager model's outputs and scores for them.

    With `calibrate`, `calibration` has other sources than those that are measured, each with the
    decoder's inputs. The oracle is not used afterwards.
    """

    def __init__(self, codec: Codec, oracle: Oracle, calibrate: bool = False) -> None:
        self._start = oracle.special.start
        self.texts = _texts(codec, CALIBRATION, seed=0)
        batches = _sources(codec, _texts(codec, HELD_OUT, seed=1))
        samples = list(itertools.chain(*_sources(codec, self.texts))) if calibrate else []
        targets = iter(_targets(codec, oracle, [*itertools.chain(*batches), *samples]))
        self._batches = [
            (sources, eager.score(oracle, sources, [next(targets) for _ in sources]))
            for sources in batches
        ]
        self.calibration: list[tuple[Ids, Ids]] = [
            (source, [self._start, *target[:-1]])
            for source, target in zip(samples, targets, strict=True)
        ]

    @property
    def pair(self) -> tuple[Ids, Ids]:
        """One source of a sentence's length, with the decoder's first inputs."""
        sources, scored = self._batches[2]
        return sources[2], [self._start, *scored[2].ids][: min(_PAIR_STEPS, len(scored[2].ids))]

    def measure(self, translator: Translator) -> Errors:
        """Compare every step of the cached decoder with an uncached eager pass."""
        expected, traces = [], []
        for (sources, scored), beams in itertools.product(self._batches, _BEAMS):
            expected += scored
            traces += force_targets(translator, sources, scored, beams, self._start)
        return compare(expected, traces)

    def verify(self, translator: Translator) -> Errors:
        precision = translator.manifest.precision
        errors, tolerance = self.measure(translator), TOLERANCES[precision]
        if not errors.within(tolerance):
            cure = "" if precision == "fp32" else "; export it in fp32"
            raise CheckFailed(
                f"the {precision} export does not match the eager model on "
                f"{translator.device}: {errors.describe(tolerance)}{cure}"
            )
        return errors


def _targets(codec: Codec, oracle: Oracle, sources: list[list[int]]) -> list[list[int]]:
    """Return the eager model's outputs, repeated to one length.

    The search reads as many source tokens as it takes steps, so that one batch has little padding.
    """
    manifest, closing = codec.manifest, codec.manifest.special_ids.after_source
    steps = min(_STEPS, manifest.limits.new_tokens)
    greedy = manifest.search.deterministic(beams=1, max_new_tokens=steps)
    shortened = [[*ids[: len(ids) - len(closing)][:_STEPS], *closing] for ids in sources]
    outputs = eager.generate(oracle, shortened, greedy)
    return [list(itertools.islice(itertools.cycle(ids), steps)) for ids in outputs]


def _texts(codec: Codec, sentences: Sequence[str], seed: int) -> list[str]:
    """Return English if the vocabulary can spell it, and otherwise some of its own entries."""
    manifest, vocabulary = codec.manifest, codec.manifest.source_vocabulary
    with contextlib.suppress(SeqportError):
        ids = [i for text in sentences for i in codec.encode(text).ids]
        if sum(i == vocabulary.unknown_id for i in ids) < len(ids) / 4:
            return list(sentences)
    silent = {*vocabulary.control_ids, vocabulary.unknown_id, manifest.special_ids.pad}
    entries = [i for i in range(codec.source.size) if i not in silent]
    rng, room = random.Random(seed), max(1, manifest.limits.source_tokens // 4)
    return [codec.source.decode(rng.choices(entries, k=min(n, room))) for n in (3, 6, 11)]


def _sources(codec: Codec, texts: list[str]) -> list[list[list[int]]]:
    manifest, special = codec.manifest, codec.manifest.special_ids
    body = [i for text in texts for i in codec.source.encode(text) if i != special.pad]
    words, opening = itertools.cycle(body), [*special.before_source]
    opening += codec.source.encode(manifest.prefix)

    def source(length: int) -> list[int]:
        room = min(length, manifest.limits.source_tokens) - len(special.after_source)
        ids = itertools.chain(opening if room > len(opening) else (), words)
        return [*itertools.islice(ids, max(room, 0)), *special.after_source]

    return [[source(length) for length in batch] for batch in _BATCHES]
