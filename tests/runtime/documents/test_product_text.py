"""Text as products have it, with a scripted model."""

import re

import pytest

from seqport import Translator
from seqport.runtime.documents.spans.masking import unprotected
from seqport.text.rules import RULES, expanded
from tests.support.scripted import sentences_of, translate_with

SAFE = {"protect": True, "split_sentences": True}


@pytest.fixture(scope="module")
def any_text(bundles):
    return Translator(bundles("byt5"), "cpu")


@pytest.fixture(scope="module")
def shouted(any_text):
    """What comes of a text when the model writes its source in capitals."""
    return lambda text, **more: translate_with(any_text, str.upper, text, **SAFE | more)


def backwards(source):
    return " ".join(reversed(source.split()))


@pytest.mark.parametrize("rule", RULES["spans"], ids=lambda rule: rule["name"])
def test_each_rule_finds_its_examples(any_text, rule):
    for example in rule["examples"]:
        text = f"{example}a</b>" if example == "<0>" else example
        any_text.processor(**SAFE).protector.apply_rules(masked := unprotected(text))
        assert rule["name"] in [found.rule for found in masked.found], example


def test_the_patterns_keep_to_what_three_engines_share():
    named = [f"<{name}>" for name in RULES["patterns"]]
    for source in map(expanded, [*named, *(rule["pattern"] for rule in RULES["spans"])]):
        bare = source.replace("\\\\", "").replace(r"[\s\S]", "")
        assert not re.search(
            r"\\[wWdDsSbBAZzvhK]|\(\?[^:=!<]|[+*?]\+", re.sub(r"\[[^]]*]", "_", bare)
        )
        assert not re.search(r"\\[wWdDsSbv]", bare), source


@pytest.mark.parametrize(
    "span",
    [
        *(
            "%count%",
            "%%p",
            ":seconds",
            "[X28X]",
            "#garden",
            ":bread:",
            "@best_shop",
            "%dms",
            "v%s",
        ),
        *("{n}px", "%s/%d", "%s:%d", "$t(a.b)", "%1$@", "%<n>d", "%L1", "%Y-%m-%d", "*|FNAME|*"),
        *(
            "https://example.com/wiki/中国",
            "https://%s/a?b={c}",
            "{name}.txt",
            "__userName__",
            "$1",
            "[name]",
            "--color=never",
            "-a",
            ".gitignore",
            "example.de/help",
            "<%s>",
            "<code>git push</code>",
            "$name$",
        ),
    ],
)
def test_a_span_and_what_touches_it_come_back_as_typed(shouted, span):
    result = shouted(f"you have {span} in it.")
    assert (result.text, result.warnings) == (f"YOU HAVE {span} IN IT.", ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"one\Ntwo\nthree", r"ONE\NTWO\nTHREE"),
        ("price&nbsp;includes tax<br>and more", "PRICE&nbsp;INCLUDES TAX<br>AND MORE"),
        ("%1$slearn more%2$s now", "%1$sLEARN MORE%2$s NOW"),
        ("we don&#39;t know", "WE DON'T KNOW"),
        ("-a, --all      show all\n-b   and more.", "-a, --all      SHOW ALL\n-b   AND MORE."),
        ("good👍really", "GOOD👍REALLY"),
        ("see https://example.com了解 it", "SEE https://example.com了解 IT"),
        ("children <5 must not. adults >65 may.", "CHILDREN <5 MUST NOT. ADULTS >65 MAY."),
        ("I don`t like it. It`s small.", "I DON'T LIKE IT. IT'S SMALL."),
        ("run:\n```\nthe server is up.", "RUN:\n```\nTHE SERVER IS UP."),
        ("if a<b and c>d then stop", "IF A<B AND C>D THEN STOP"),
    ],
)
def test_the_words_beside_a_mark_are_translated(shouted, text, expected):
    result = shouted(text)
    assert (result.text, result.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("say {please come back soon} now", "not_translated"),
        ("type <your full name> here", "not_translated"),
        ("`this is not code at all` he said", "not_translated"),
        ('<img alt="a red shoe on a table"> is new', "not_translated"),
        ("file{n, plural, one {} other {s}}", "not_translated"),
        ("{count}items are here", "copied_word"),
    ],
)
def test_prose_that_is_copied_is_flagged(shouted, text, warning):
    assert warning in shouted(text).warnings


def test_the_models_own_words_are_never_cut(any_text, translator):
    def loses_stand_ins(source):
        return re.sub(r"\b(X\d|\d47|ZQ\d)\b", "", source)

    text = "Gate 2 opens in 2022 for 120 people."
    assert translate_with(any_text, loses_stand_ins, text, protect=[r"\b\d\b"]).text == text
    [result] = translator.translate(["Tom 汤姆 is my friend, and Tom is tall."])
    written = translator.codec.target.decode(result.token_ids)
    assert result.text.count("汤姆") == written.count("汤姆") + 1 > 1


def test_a_stand_in_inside_a_number_or_a_word_is_the_models_own(any_text):
    result = translate_with(
        any_text, lambda source: f"1.147 BOX1 {source} 147,5", "a %d {b}", **SAFE
    )
    assert result.text == "1.147 BOX1 a %d {b} 147,5"


@pytest.mark.parametrize("mark", ["%s", "{}", "%@", "<code>%s</code>"])
def test_unnumbered_placeholders_keep_their_order(any_text, mark):
    result = translate_with(any_text, backwards, f"from {mark} to {mark} by {mark} now", **SAFE)
    assert result.text == f"{mark} from {mark} to now {mark} by"
    assert result.warnings == ("translated_around",)


def test_numbered_ones_may_move(any_text):
    result = translate_with(any_text, backwards, "from %1$s to {name} by %s now", **SAFE)
    assert (result.text, result.warnings) == ("now %s by {name} to %1$s from", ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{n, plural, one {one file} other {many}}", "{n, plural, one {ONE FILE} other {MANY}}"),
        (
            "so {g, select, a {{n, plural, =0 {no one} other {# of {who}}}} other {it}} won",
            "SO {g, select, a {{n, plural, =0 {NO ONE} other {# OF {who}}}} other {IT}} WON",
        ),
        (
            "the {n, selectordinal, one {#st} other {#th}} day",
            "THE {n, selectordinal, one {#st} other {#th}} DAY",
        ),
    ],
)
def test_each_branch_of_an_icu_argument_is_translated(shouted, text, expected):
    result = shouted(text)
    assert (result.text, result.warnings) == (expected, ())


def test_the_model_cannot_break_an_icu_argument(any_text):
    text = "{n, plural, other {the {thing}}}"
    result = translate_with(any_text, lambda source: source.replace("the ", "l'"), text, **SAFE)
    assert result.text == "{n, plural, other {l''{thing}}}"
    result = translate_with(any_text, lambda source: source + "}", text, **SAFE)
    assert (result.text, result.warnings) == (text, ("not_translated",))


@pytest.mark.parametrize(
    ("text", "read", "written", "expected"),
    [
        ("_Open file", "Open file", "Datei offen", "Datei _offen"),
        ("E&xit", "Exit", "Beenden", "&Beenden"),
        ("Save &As...", "Save As...", "另存为...", "另存为(&A)..."),
        ("Show _hidden files", "Show hidden files", "Verborgene", "_Verborgene"),
        ("&Quit\tF4", "Quit", "Ende", "&Ende\tF4"),
        ("&Close {x}", "Close X1", "X1 zu", "{x} &zu"),
    ],
)
def test_a_label_keeps_one_accelerator(any_text, text, read, written, expected):
    assert (
        translate_with(
            any_text, lambda source: {read: written}.get(source, source), text, **SAFE
        ).text
        == expected
    )


@pytest.mark.parametrize(
    "text",
    [
        "AT&T shop",
        "Q&A",
        "Black & white",
        "rock&roll",
        "Use _id here.",
        "Drag&drop files",
        "Add &page=2",
        "Invalid _id",
        "Is_active now",
    ],
)
def test_other_ampersands_are_no_accelerators(any_text, text):
    assert translate_with(any_text, lambda source: f"z {source}", text, **SAFE).text == f"z {text}"


def test_invisible_characters_are_dropped_unless_they_are_needed(any_text, shouted):
    text = "The pass\u200bword of \u2068{name}\u2069 is in\u00adcorrect.\u200e Try it."
    assert shouted(text) == shouted("The password of {name} is incorrect. Try it.")
    for needed in "می\u200cخواهم", "क्\u200dष", "ไทย\u200bไทย":
        assert sentences_of(any_text, needed, **SAFE) == [needed]
    assert shouted("a `b\u200bc` 👩\u200d👧").text == "A `b\u200bc` 👩\u200d👧"
    aligned = shouted("\u200b\u200bgo {a}", alignment=True)
    assert ((5, 8), (3, 6)) in aligned.alignment


def test_a_sentence_in_capitals_is_read_in_sentence_case(any_text):
    model = {"Now I open X1 here.": "Ich schließe X1."}.get
    assert (
        translate_with(any_text, model, "NOW I OPEN {f} HERE.", **SAFE).text == "ICH SCHLIESSE {f}."
    )
    assert sentences_of(any_text, "IT. Use the USB port.", **SAFE) == ["IT.", "Use the USB port."]


@pytest.mark.parametrize(
    "lines",
    [
        ["Subject: Your order from last week has been shipped", "Thank you for shopping with us."],
        ["Your order from the summer catalogue has been shipped", "Customers love it so much."],
        ["buy milk", "call the bank", "pay rent."],
        ["00:00:01,000 --> 00:00:04,000", "and then we went home."],
    ],
)
def test_a_break_that_is_no_wrap_stays(shouted, lines):
    assert shouted("\n".join(lines)).text == "\n".join(lines).upper()


def test_a_term_does_not_join_the_lines_of_a_list(any_text):
    glossary = {"power supply": "Netzteil"}
    assert (
        translate_with(any_text, str, "power\nsupply", glossary=glossary, **SAFE).text
        == "power\nsupply"
    )


@pytest.mark.parametrize(
    ("text", "markup"),
    [("I like tea.\n\nGo home.", None), ("<p>I like tea.</p><p>Go home.</p>", "html")],
)
def test_a_target_prefix_begins_the_text_once(translator, text, markup):
    [result] = translator.translate([text], target_prefix="老师", markup=markup)
    assert (result.text.count("老师"), result.warnings) == (1, ())
    assert translator.translate(["Go home."])[0].text in result.text


def test_each_sentence_draws_its_own_tokens(translator):
    sampled = {"sample": True, "seed": 1, "temperature": 3.0, "max_new_tokens": 8}
    for text, markup in ("I like tea.\nI like tea.", None), ("I like tea.<br>I like tea.", "html"):
        [result], [again] = (translator.translate([text], markup=markup, **sampled) for _ in "12")
        first, second = re.split("\n|<br>", result.text)
        assert first != second
        assert again == result


def test_many_addresses_in_a_sentence_are_read_in_linear_time(any_text):
    text = "see " + " ".join(f"https://example.com/{n}" for n in range(15_000))
    assert translate_with(any_text, str, text, truncate=True, **SAFE).text == text


def test_a_stand_in_is_none_of_the_sentences_own_words(any_text):
    assert sentences_of(any_text, "x1 X2 147 {a} %d", **SAFE) == ["x1 X2 147 X3 247"]
