"""C and JavaScript give the model Python's inputs, and make Python's result from its outputs."""

import dataclasses
import itertools
import json
import random

import pytest

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.pipeline import export
from seqport.runtime.documents.document import translate_segment
from seqport.runtime.results import WARNINGS
from seqport.runtime.search.hypotheses import Hypothesis
from seqport.text.rules import RULES, pattern
from tests.support import bundles as altering
from tests.support import fine_tunes
from tests.support.embedding import output
from tests.support.families import FAMILIES
from tests.support.paths import ROOT, SENTENCES
from tests.support.texts import (
    DOUBTFUL_TEXTS,
    HARD_TEXTS,
    NUMBER_PAIRS,
    PRODUCT_STRINGS,
    moody,
    random_text,
)

DRIVERS = {
    "c": [ROOT / "build/embed-sanitized/scripted"],
    "javascript": ["node", ROOT / "embed/js/test/scripted.js"],
}
each_driver = pytest.mark.parametrize(
    "driver",
    [pytest.param("c", marks=pytest.mark.embed), pytest.param("javascript", marks=pytest.mark.js)],
)
ICU = "plural,"


def from_python(translator, model, text, protect):
    """Return a request for the other drivers, and the answer that they must give."""
    processor = translator.processor(
        protect=protect, checks=True, split_sentences=bool(text.strip()) or None
    )
    processor.can_align = False  # so that paired marks are protected one by one, as they do it
    plan, pairs, outcomes = translate_segment(processor, text, 1), [], None
    try:
        while True:
            searches = [[task.config.options.beams, [*task.source]] for task in plan.send(outcomes)]
            end = processor.codec.special.end[0]
            written = [[[*ids, end], score] for ids, score in itertools.starmap(model, searches)]
            pairs += zip(searches, written, strict=True)
            outcomes = [[Hypothesis(*each)] for each in written]
    except StopIteration as end:
        result = end.value
    codes = {*result.warnings, "divided" if result.divided else None}
    return {"text": text, "outputs": pairs, "protect": protect}, {
        "read": sorted(source for source, _ in pairs),
        "text": result.text,
        "warnings": " ".join(code for code in WARNINGS if code in codes),
    }


def answers(driver, bundle, requests):
    lines = output(*DRIVERS[driver], bundle, text="".join(f"{json.dumps(r)}\n" for r in requests))
    found = map(json.loads, lines.split("\n")[:-1])
    return [answer | {"read": sorted(answer["read"])} for answer in found]


def assert_conforms(driver, bundle, texts, model=None, protect=()):
    """The default model is scripted. Return the warnings that were seen."""
    translator = Translator(bundle, "cpu")
    codec = translator.codec

    def scripted(beams, source):
        text = codec.source.decode(source).removeprefix(codec.manifest.prefix)
        ids = codec.target.encode(moody(text, beams))
        return ids[:200], random.Random(text * beams).choice([-0.1, *[-0.4] * 8, -1.0, -3.0])

    cases = [from_python(translator, model or scripted, text, protect) for text in texts]
    found = answers(driver, bundle, [request for request, _ in cases])
    for text, answer, (_, expected) in zip(texts, found, cases, strict=True):
        assert answer == expected, text
    return {code for _, expected in cases for code in expected["warnings"].split()}


def random_texts(count, seed):
    rng = random.Random(seed)
    return [random_text(rng) for _ in range(count)]


@each_driver
def test_product_strings_through_t5_small(bundles, driver):
    t5 = Translator(bundle := bundles("t5-small", "int8"), "cpu")

    def model(beams, source):
        [result] = t5.translate([source], beams=beams, max_new_tokens=200)
        return result.token_ids, result.score

    texts = [text for text in [*PRODUCT_STRINGS, *HARD_TEXTS, *DOUBTFUL_TEXTS] if ICU not in text]
    assert_conforms(driver, bundle, texts, model)


@each_driver
def test_random_texts(bundles, driver):
    seen = assert_conforms(driver, bundles("t5-small", "int8"), random_texts(2000, 0))
    assert seen >= {*RULES["retries"]["beams"], "copied_word", "translated_around"}


@each_driver
@pytest.mark.parametrize("protect", [False, (r"\b[0-9]\b", "Tom|tea h", "(?=x)")])
def test_with_other_spans_or_none(bundle, driver, protect):
    assert_conforms(driver, bundle, random_texts(200, 1), protect=protect)


@each_driver
def test_long_sentences_are_divided_alike(bundles, driver, tmp_path):
    manifest = Manifest.read(bundle := altering.copy(bundles("marian"), tmp_path))
    limits = dataclasses.replace(manifest.limits, source_tokens=24)
    altering.reseal(bundle, manifest, limits=limits)
    texts = [*random_texts(200, 2), "a" * 900, "😀a" * 200, "we ate, " * 100]
    assert "divided" in assert_conforms(driver, bundle, texts)


@each_driver
@pytest.mark.parametrize("family", ["marian", "bart"])
def test_added_tokens_and_those_that_begin_a_text(checkpoints, once, driver, family):
    def make(folder):
        model = fine_tunes.with_added_tokens(checkpoints(family), folder / "model")
        export(model, folder / "bundle", device="cpu", **FAMILIES[family][1])
        return folder / "bundle"

    texts = [
        *fine_tunes.LINES,
        *(f"<formal> {text}. Go <formal> on." for text in random_texts(50, 3)),
    ]
    assert_conforms(driver, once(f"{family}-added", make), texts)


@each_driver
def test_sentences_end_alike_in_each_language(bundles, driver, tmp_path):
    manifest = Manifest.read(bundle := altering.copy(bundles("byt5"), tmp_path))
    for language, sentences in SENTENCES:
        altering.reseal(bundle, manifest, source_lang=language, target_lang="it")
        assert_conforms(driver, bundle, [" ".join(sentences)])


@each_driver
def test_every_letter_changes_case_alike(bundles, driver):
    letters = pattern("cased").findall("".join(map(chr, range(0x2000))))
    capitals = [letter for letter in letters if letter.isupper()]
    texts = ["".join(capitals[n : n + 40]) for n in range(0, len(capitals), 40)]
    translator = Translator(bundle := bundles("byt5"), "cpu")
    every = translator.codec.target.encode("".join(letters))
    assert_conforms(driver, bundle, texts, lambda beams, source: (every, -0.1))


@each_driver
def test_an_icu_argument_is_copied_and_flagged(bundle, driver):
    text = "{n, plural, one {One file} other {Many files}}"
    [answer] = answers(driver, bundle, [{"text": text, "outputs": []}])
    assert answer == {"read": [], "text": text, "warnings": "not_translated"}


@each_driver
def test_each_rule_has_its_examples(bundles, driver):
    texts = [example for rule in RULES["spans"] for example in rule["examples"]]
    texts = [text for text in texts if ICU not in text]
    assert_conforms(driver, bundles("byt5"), texts)


@each_driver
def test_numbers_are_compared_alike(bundles, driver):
    translator = Translator(bundle := bundles("byt5"), "cpu")
    cases = []
    for source, written, _ in NUMBER_PAIRS:
        ids = translator.codec.target.encode(written)
        cases.append(from_python(translator, lambda *_, ids=ids: (ids, -0.1), source, ()))
    assert answers(driver, bundle, [case[0] for case in cases]) == [case[1] for case in cases]
