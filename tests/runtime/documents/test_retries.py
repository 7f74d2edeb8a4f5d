"""What is done about a sentence that fails a check, with a scripted model."""

import pytest

from seqport import SeqportError, Translator
from seqport.bundle.manifest import Manifest, Usual
from seqport.text.checks import Output, length_of
from tests.support import bundles as altering
from tests.support.paths import FIXTURES, SAMPLE
from tests.support.scripted import searches_of

LEFT, RIGHT = "When the ticket costs $50,", "we walk to the station."
LINKS, RECHTS = "Wenn die Karte $50 kostet,", "gehen wir zum Bahnhof."
SOURCE, TARGET = f"{LEFT} {RIGHT}", f"{LINKS} {RECHTS}"
LOOP = "es war es, " * 12


@pytest.fixture(scope="module")
def any_text(bundles, tmp_path_factory):
    manifest = Manifest.read(bundle := altering.copy(bundles("byt5"), tmp_path_factory.mktemp("b")))
    altering.reseal(bundle, manifest, source_lang="en", target_lang="de", usual=Usual(-0.45, 1.0))
    return Translator(bundle, "cpu")


def test_a_sentence_that_passes_costs_one_search(any_text):
    result, searches = searches_of(any_text, lambda *_: TARGET, SOURCE)
    assert (result.text, result.warnings, result.retries) == (TARGET, (), 0)
    assert searches == [(SOURCE, 1)]


def test_a_changed_number_is_protected(any_text):
    def model(source, beams):
        return TARGET.replace("$50", "X1" if "X1" in source else "50 Euro")

    result, searches = searches_of(any_text, model, SOURCE)
    assert (result.text, result.warnings, result.retries) == (TARGET, (), 1)
    assert searches == [(SOURCE, 1), (SOURCE.replace("$50", "X1"), 1)]


def test_a_loop_is_tried_with_beams(any_text):
    def model(source, beams):
        return "Gehen wir zum Bahnhof." if beams == 4 else LOOP

    result, searches = searches_of(any_text, model, RIGHT)
    assert (result.text, result.warnings) == ("Gehen wir zum Bahnhof.", ())
    assert searches == [(RIGHT, 1), (RIGHT, 4)]


def test_a_dropped_clause_is_translated_apart(any_text):
    right = "we walk to the station by the long road past the old mill."
    source = f"{LEFT} {right}"
    rechts = "gehen wir die lange Strecke an der Mühle vorbei zum Bahnhof."
    result, searches = searches_of(any_text, lambda s, _: rechts if s == right else LINKS, source)
    assert (result.text, result.warnings, result.retries) == (f"{LINKS} {rechts}", (), 1)
    assert searches == [(source, 1), (LEFT, 1), (right, 1)]
    result, _ = searches_of(any_text, lambda *_: LINKS, source, split_sentences=False)
    assert (result.text, result.warnings) == (LINKS, ("length_mismatch",))


def test_the_attempt_with_the_fewest_faults_is_kept_and_flagged(any_text):
    result, _ = searches_of(any_text, lambda source, beams: source if beams > 1 else LOOP, RIGHT)
    assert (result.text, result.warnings) == (RIGHT, ("not_translated",))
    result, _ = searches_of(any_text, lambda source, beams: LOOP if beams > 1 else source, RIGHT)
    assert (result.text, result.warnings) == (RIGHT, ("not_translated",))


def test_there_are_at_most_three_retries(any_text):
    def model(source, beams):
        return f"{LOOP} X1" if "X1" in source else LOOP

    result, searches = searches_of(any_text, model, SOURCE)
    assert (result.retries, [beams for _, beams in searches]) == (3, [1, 1, 1, 1, 4])


@pytest.mark.parametrize("keywords", [{"sample": True}, {"beams": 4}, {"on_token": str}])
def test_a_draw_a_stream_or_a_wide_search_is_only_flagged(any_text, keywords):
    result, searches = searches_of(any_text, lambda *_: LOOP, RIGHT, **keywords)
    assert (len(searches), result.warnings) == (1, ("repetition", "length_mismatch"))


@pytest.mark.parametrize("keywords", [{"checks": False}, {"raw": True}])
def test_the_checks_can_be_turned_off(any_text, keywords):
    result, searches = searches_of(any_text, lambda *_: LOOP, RIGHT, **keywords)
    assert (len(searches), result.warnings) == (1, ())
    with pytest.raises(SeqportError, match="raw cannot be used with checks"):
        any_text.translate(["Go."], raw=True, checks=True)


def test_a_stream_ends_with_its_warnings(translator):
    tokens = list(translator.stream("Go.", min_new_tokens=60))
    assert (tokens[-1].id, "length_mismatch" in tokens[-1].warnings) == (-1, True)
    assert not any(token.warnings for token in translator.stream("I like tea."))


def test_export_measures_what_is_usual(translator):
    """The sample set is other text than export's, and a little easier."""
    usual, results = translator.manifest.usual, translator.translate(SAMPLE, raw=True)
    ratio = sum(length_of(r.text) for r in results) / sum(map(length_of, SAMPLE))
    assert usual.length_ratio == pytest.approx(ratio, rel=0.3)
    assert -2 < usual.score < sum(r.score for r in results) / len(results)


def test_what_is_usual_holds_for_the_default_languages_only(any_text):
    output = Output("Gehen wir zum Bahnhof.", -1.3, 25)
    assert any_text.codec.checker(("en", "de")).check(RIGHT, output).warnings == ["low_score"]
    assert any_text.codec.checker(("en", "fr")).check(RIGHT, output).warnings == []


def test_a_stored_bundle_is_checked_with_wide_limits():
    translator = Translator(FIXTURES / "formats/3/fp32", "cpu")
    assert translator.manifest.usual is None
    [result] = translator.translate(["Hi"], checks=True, min_new_tokens=60, max_new_tokens=60)
    assert "length_mismatch" in result.warnings
