"""Measuring how a model translates ordinary sentences, for the checks to hold its outputs to."""

import json
import logging
import statistics
from importlib import resources

from seqport.bundle.manifest import Usual
from seqport.runtime import Translator
from seqport.text.checks import length_of
from seqport.text.languages import closest

log = logging.getLogger(__name__)

_MOST_TOKENS = 200
_LEAST_FINISHED = 0.75  # of the samples; a model that ends fewer of them gives no measure


def measure_usual(translator: Translator) -> Usual | None:
    """The samples are model-written. There is no measure for a source language that they lack."""
    manifest = translator.manifest
    samples = json.loads(resources.files(__package__).joinpath("samples.json").read_bytes())
    language = closest(manifest.source_lang or "", samples)
    if not (manifest.translates and language and manifest.target_lang):
        return None
    log.info("measuring its usual score and length")
    greedy = translator.options.deterministic(
        beams=1, length_penalty=1.0, max_new_tokens=min(_MOST_TOKENS, manifest.limits.new_tokens)
    )
    sources = samples[language]
    results = translator.translate(
        sources, greedy.replace(target_prefix=()), raw=True, truncate=True
    )
    pairs = [(s, r) for s, r in zip(sources, results, strict=True) if r.text and not r.truncated]
    if len(pairs) < _LEAST_FINISHED * len(sources):
        return None
    # An invented sentence may be among them, so the extreme ratios are left out.
    pairs.sort(key=lambda pair: length_of(pair[1].text) / length_of(pair[0]))
    middle = pairs[len(pairs) // 8 : len(pairs) - len(pairs) // 8]
    ratio = sum(length_of(r.text) for _, r in middle) / sum(length_of(s) for s, _ in middle)
    score = statistics.median(result.score for _, result in pairs)
    return Usual(round(min(score, 0.0), 3), round(ratio, 3))
