"""Real text through t5-small in int8."""

import pytest

from seqport import Translator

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
