"""Real text through t5-small in int8."""

import re

import pytest

from seqport import Translator
from tests.support.texts import DOUBTFUL_TEXTS, UNPUNCTUATED

pytestmark = pytest.mark.hub


@pytest.fixture(scope="module")
def t5(bundles):
    return Translator(bundles("t5-small", "int8"))


@pytest.mark.parametrize(
    ("source", "kept", "translated"),
    [
        ("Take 5 µg a day.", "5 µg", "Tag"),
        ("Add ½ cup of sugar.", "½", "Zucker"),
        ("The dose must be ≤ 5 mg.", "≤ 5 mg", "Dosis"),
        ("It has 10⁶ cells.", "10⁶", "Zellen"),
        ("Ms Ødegård lives in Łódź.", "Ødegård", "Łódź"),
        ("Hello {name}, you have a message.", "{name}", "Nachricht"),
        ("Run `rm -rf ~/build` now.", "`rm -rf ~/build`", "jetzt"),
        ("See https://example.com/?lang=en for details.", "https://example.com/?lang=en", "Sie"),
        ("Thank you 👍", "👍", "Dank"),
        (
            "Your order has shipped. Do not take more than two tablets a day.",
            "Bestellung",
            "Tabletten",
        ),
        ("I am going\nto the station.", "zum Bahnhof.", "Ich"),
    ],
)
def test_nothing_is_lost(t5, source, kept, translated):
    [result] = t5.translate([source])
    assert (result.text.count(kept), translated in result.text, result.warnings) == (1, True, ())
    assert "".join(token.text for token in t5.stream(source)) == result.text


def test_a_letter_that_the_vocabulary_lacks_is_visible(t5):
    [result] = t5.translate(["Open the door."])
    assert (result.text, result.warnings) == ("\ufffdffnen Sie die Tür.", ("unknown_character",))


@pytest.mark.parametrize("markup", [None, "html", "xml"])
def test_tags_go_around_the_right_words(t5, markup):
    sources = ["<b>Save</b>", "Yesterday my <i>sister</i> bought a <b>red</b> car."]
    saved, bought = (result.text for result in t5.translate(sources, markup=markup))
    assert saved == "<b>Speichern</b>"
    assert "<b>rotes</b>" in bought
    assert "<i>Schwester</i>" in bought


def test_a_term_is_used(t5):
    [result] = t5.translate(["The house is small."], glossary={"house": "Gebäude"})
    assert result.text == "Das Gebäude ist klein."


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("You have %count% new messages.", "Sie haben %count% neue Nachrichten."),
        ("I don`t like it. It`s small.", "Ich mag es nicht. Es ist klein."),
        (
            "{n, plural, one {One file} other {Many files}}",
            "{n, plural, one {Eine Datei} other {Viele Dateien}}",
        ),
        ("The pass\u200bword is in\u00adcorrect.", "Das Passwort ist falsch."),
        ("YOUR PAYMENT WAS DECLINED", "IHRE ZAHLUNG WURDE ABGELEHNT"),
        ("&File", "&Datei"),
    ],
)
def test_text_as_products_have_it(t5, source, expected):
    [result] = t5.translate([source])
    assert (result.text, result.warnings) == (expected, ())
    assert "".join(token.text for token in t5.stream(source)) == expected


def test_placeholders_that_german_would_reorder(t5):
    [result] = t5.translate(["%s was moved to row %d by %s."])
    assert re.findall("%.", result.text) == ["%s", "%d", "%s"]


def test_markdown_stays_around_its_words(t5):
    [result] = t5.translate(["**Warning:** do *not* open the [back cover](#cover)."])
    assert re.fullmatch(r"\*\*Warnung:\*\* .* \*nicht\* .*\[\w+\]\(#cover\)\.", result.text)


def test_asking_for_more_does_not_change_the_best_output(t5):
    source = "I have <b>seen</b> it."
    [best], [listed] = (t5.translate([source], beams=2, n_best=n) for n in (1, 2))
    [aligned] = t5.translate([source], beams=2, alignment=True)
    assert best.text == listed.text == aligned.text == "Ich habe es <b>gesehen</b>."
    assert re.search(r"<b>\w+</b>", listed.alternatives[0].text)
    words = {(source[slice(*a)], aligned.text[slice(*b)]) for a, b in aligned.alignment}
    assert {("seen", "gesehen"), ("it", "es")} <= words


CHECKS = {"low_score", "repetition", "length_mismatch", "number_changed", "not_translated"}


@pytest.mark.parametrize(
    ("source", "right"),
    [
        (DOUBTFUL_TEXTS[0], "Miller.*Jones"),
        ("Would buy again.", "^.{,40}kaufen?.{,10}$"),
        ("The village is 12 miles away.", "12 (Meilen|miles)"),
        ("The wall is 6 feet high.", "6 (Fuß|feet)"),
        ("Download Complete", "abgeschlossen|vollständig|fertig"),
        ("No he recibido mi pedido.", "Bestellung"),
        (UNPUNCTUATED, "Bett.*Zug"),
    ],
)
def test_a_doubtful_sentence_is_mended_or_flagged(t5, source, right):
    [result] = t5.translate([source])
    assert re.search(right, result.text) or CHECKS & set(result.warnings)


@pytest.mark.parametrize(
    ("source", "right"),
    [
        (DOUBTFUL_TEXTS[2], "1[.,]472"),
        ("Free shipping on orders over $50.", r"\$50|50 (\$|Dollar)"),
        ("The ticket costs £45.", "£45|45 (£|Pfund)"),
        ("The shop opens at 3 p.m.", r"15\.00 Uhr"),
        ("I am 100 percent sure.", "hundertprozentig"),
        ("No, no, no, no.", "Nein"),
        ("Sam Miller", "^Sam Miller$"),
        ("New York", "^New York$"),
    ],
)
def test_these_come_out_right_with_no_warning(t5, source, right):
    [result] = t5.translate([source])
    assert (bool(re.search(right, result.text)), result.warnings) == (True, ())
