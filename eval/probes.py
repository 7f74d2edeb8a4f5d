"""The check that every export must pass: made-up inputs, at shapes that were never traced."""

from __future__ import annotations

import itertools
import random
from typing import TYPE_CHECKING

from seqport.errors import CheckFailed, SeqportError
from seqport.eval import eager, parity
from seqport.runtime.translator import Translator

if TYPE_CHECKING:
    from seqport.model.oracle import Oracle

SENTENCES = (
    "Where is the station?",
    "I would like a cup of tea, please.",
    "It rained all day, so we stayed at home and read.",
    "My sister has worked in this city for three years, and she still does not know the way to "
    "the library.",
)
# Source lengths, a batch a row: 1 x 1, 3 x 5, 5 x 61, and a short one beside a long one.
_BATCHES = (1,), (5, 5, 4), (61, 47, 30, 12, 9), (3, 200)
_STEPS = 40
_BEAMS = 1, 4


def probe_texts(translator: Translator) -> list[str]:
    """English if the vocabulary can spell it, and otherwise some of its own entries."""
    vocabulary, special = translator.manifest.source_vocabulary, translator.manifest.special_ids
    try:
        ids = [i for text in SENTENCES for i in translator.codec.encode(text).ids]
        if ids.count(vocabulary.unknown_id) < len(ids) / 4:  # type: ignore[arg-type]
            return list(SENTENCES)
    except SeqportError:
        pass
    rng, silent = random.Random(0), {*vocabulary.control_ids, vocabulary.unknown_id, special.pad}
    entries = [i for i in range(translator.codec.source.size) if i not in silent]
    room = max(1, translator.manifest.limits.source_tokens // 4)
    return [
        translator.codec.source.decode(rng.choices(entries, k=min(n, room))) for n in (3, 6, 11)
    ]


def verify(translator: Translator, oracle: Oracle) -> parity.Errors:
    """Compare every step of the cached decoder with an uncached eager pass, or raise."""
    manifest, tolerance = translator.manifest, parity.TOLERANCES[translator.manifest.precision]
    expected, traces = [], []
    steps = min(_STEPS, manifest.limits.new_tokens)
    greedy = manifest.search.replace(beams=1, max_new_tokens=steps)
    for sources in _batches(translator):
        outputs = eager.generate(oracle, sources, greedy)
        targets = [list(itertools.islice(itertools.cycle(ids), steps)) for ids in outputs]
        scored = eager.score(oracle, sources, targets)
        for beams in _BEAMS:
            expected += scored
            traces += parity.trace(translator, sources, scored, beams)
    errors = parity.compare(expected, traces)
    if not errors.within(tolerance):
        raise CheckFailed(
            f"the {manifest.precision} export does not match the eager model on "
            f"{translator.device}: {errors.describe(tolerance)}"
        )
    return errors


def _batches(translator: Translator) -> list[list[list[int]]]:
    manifest, special = translator.manifest, translator.manifest.special_ids
    body = [i for text in probe_texts(translator) for i in translator.codec.source.encode(text)]
    words = itertools.cycle(i for i in body if i != special.pad)
    opening = [*special.before_source, *translator.codec.source.encode(manifest.prefix)]

    def source(length: int) -> list[int]:
        room = min(length, manifest.limits.source_tokens) - len(special.after_source)
        ids = itertools.chain(opening if room > len(opening) else (), words)
        return [*itertools.islice(ids, max(room, 0)), *special.after_source]

    return [[source(length) for length in batch] for batch in _BATCHES]
