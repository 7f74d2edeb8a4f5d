import json
import random

import pytest

from seqport import SeqportError, Translator
from seqport.text.languages import identify
from tests.support.paths import FIXTURES, SAMPLE, SENTENCES
from tests.support.scripted import sentences_of, split, translate_with


def test_a_text_keeps_its_layout_and_every_sentence(translator):
    lines = [*SAMPLE[:5], "Dr. Smith paid $3.50 for it."]
    layout = "  {}<>{}\r\n\n\t{}  \n \n{}<>{}<>{}\n"
    [result] = translator.translate(
        [layout.replace("<>", " ").format(*lines)], split_sentences=True
    )
    assert result.text == layout.replace("<>", "").format(
        *(r.text for r in translator.translate(lines))
    )
    assert not result.divided


@pytest.mark.exhaustive
def test_other_languages_get_spaces_between_sentences(bundles):
    translator, options = (
        Translator(bundles("mbart50")),
        {"source_lang": "zh_CN", "target_lang": "de_DE", "max_new_tokens": 8},
    )
    first, second = (
        r.text.strip() for r in translator.translate(["我饿了。", "你呢？"], **options)
    )
    assert (
        translator.translate(["我饿了。你呢？"], split_sentences=True, **options)[0].text
        == f"{first} {second}"
    )


def test_blank_segments_and_order_survive(translator):
    segments = ["", "Go. Stop.", " \n ", SAMPLE[0], ""] * 500
    results = translator.translate(segments, split_sentences=True)
    assert [r.text for r in results] == [r.text for r in results[:5]] * 500
    assert [r.text for r in results[:5:2]] == ["", " \n ", ""]


@pytest.mark.parametrize("seed", range(5))
def test_no_character_is_lost_in_splitting(bundles, seed):
    translator, rng = Translator(bundles("bart")), random.Random(seed)  # its ids keep every byte
    words = [
        "Mr.",
        "the",
        "End.",
        "why?",
        '"No!"',
        "(a. b)",
        "。",
        "你好",
        "...",
        "\n",
        "🙂",
        "1.",
        "x" * 400,
    ]
    text = " ".join(rng.choices(words, k=200))
    result = translate_with(translator, lambda source: source, text, split_sentences=True)
    assert "".join(result.text.split()) == "".join(text.split())
    assert not result.source_truncated


def test_a_sentence_over_the_limit_is_divided_and_flagged(cli, bundle):
    flags = "--split-sentences", "--format=jsonl", "--max-new-tokens=4"
    outcome = cli("translate", bundle, *flags, stdin=b"Go.\n" + b"we ate, " * 600)
    assert [json.loads(row)["divided"] for row in outcome.out.splitlines()] == [False, True]
    assert "line 2: a sentence was over the limit" in outcome.err


def test_ids_cannot_be_split(translator):
    with pytest.raises(SeqportError, match="only text"):
        translator.translate([[4, 5]], split_sentences=True)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("eng_Latn", ['He said "Go home.', "It is late.", 'I am tired."', '"Why?" he asked.']),
        ("eng_Latn", ["(The door was open.)", "We went in.", "[It was dark.]", "Yes!!!", "I won."]),
        ("eng_Latn", ["**Warning.**", "It is wet.", "_It bites._", "We saw (why?) it."]),
        ("acm_Arab", ["This is one.", "That is another."]),
        ("deu_Latn", ["Er kam z. B. am 3. Mai.", "Gut."]),
        *SENTENCES,
    ],
)
def test_where_sentences_end(language, sentences):
    for times in 1, 60:
        text = " ".join(sentences * times)
        assert split(text, language) == sentences * times


def test_footnote_marks_and_bullets_are_in_no_sentence():
    text = "It ended.[1] Many died.[2][3] Buy milk • Pay rent[4]"
    assert split(text, "en") == ["It ended.", "Many died.", "Buy milk", "Pay rent[4]"]


def test_codes_are_shortened_as_people_write_them():
    codes = {
        "pol_Latn": "pl",
        "cmn_Hans": "zh",
        "arb_Arab": "ar",
        "en_XX": "en",
        "acm_Arab": "acm_Arab",
        "?": "?",
    }
    assert {code: identify(code)[0] for code in codes} == codes


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Your order has shipped. Take two a day.", ["Your order has shipped.", "Take two a day."]),
        ("I am going\nto the station.", ["I am going to the station."]),
        (
            "It is a long way from here to the house of my friend\r\nTom.",
            ["It is a long way from here to the house of my friend Tom."],
        ),
        (
            "Buy:\n- green tea\n  from the shop.\n2. milk",
            ["Buy:", "green tea from the shop.", "milk"],
        ),
        ("green apples\nred pears\nmilk", ["green apples", "red pears", "milk"]),
        ("Dear Tom,\n\nthank you.\nMary", ["Dear Tom,", "thank you.", "Mary"]),
        ("<b>Save</b>", ["Save"]),
        ("Name\tCity", ["Name", "City"]),
        ("Run:\n```\nls. Then cd\n```\nThen stop. 👍", ["Run:", "Then stop."]),
        ("Go ‐ now.", ["Go - now."]),
        *((text, []) for text in ("👍", "---", "12.5 %", "{name}", "https://example.com/?lang=en")),
    ],
)
def test_what_the_model_is_given(translator, text, read):
    assert sentences_of(translator, text) == read
    assert read or translator.translate([text])[0].text == text


def test_one_plain_sentence_is_the_same_raw(translator):
    assert translator.translate(SAMPLE[:40], beams=2, n_best=2) == translator.translate(
        SAMPLE[:40], beams=2, n_best=2, raw=True
    )
    assert sentences_of(translator, "Go home. Sit down.", raw=True) == ["Go home. Sit down."]
    assert sentences_of(translator, "Go home. Sit down.", split_sentences=False) == [
        "Go home. Sit down."
    ]
    with pytest.raises(SeqportError, match="raw cannot be used with glossary"):
        translator.translate(["Hi"], raw=True, glossary={"a": "b"})


@pytest.mark.parametrize("markup", [None, "html"])
def test_a_stream_joins_to_the_whole_text(translator, markup):
    text = (
        " I like tea. Ask {name} now.\n\n<b>Go</b> home. 🙂"
        if markup
        else " I like tea. Ask {name}.\n\nGo. 🙂"
    )
    [result], tokens = (
        translator.translate([text], markup=markup),
        list(translator.stream(text, markup=markup)),
    )
    assert "".join(token.text for token in tokens) == result.text
    assert [token.id for token in tokens if token.id >= 0] == result.token_ids


@pytest.mark.parametrize("family", ["t5", "marian", "bart", "byt5"])
def test_an_unknown_token_in_the_output_is_visible(bundles, family, cli):
    translator = Translator(bundles(family), "cpu")
    forced = {
        "forced_first_id": translator.manifest.target_vocabulary.unknown_id,
        "min_new_tokens": 3,
        "max_new_tokens": 4,
    }
    [shown], [raw] = (translator.translate(["Hi"], **forced, raw=raw) for raw in (False, True))
    assert shown.text == "\ufffd" + shown.text[1:]
    assert shown.text.count("\ufffd") > raw.text.count("\ufffd")
    assert "unknown_character" in set(shown.warnings) & set(raw.warnings)
    outcome = cli(
        "translate",
        bundles(family),
        "--forced-first-id",
        forced["forced_first_id"],
        stdin=b"Hi\nHo",
    )
    assert "unknown_character on 2 line(s), first line 1" in outcome.err


@pytest.mark.parametrize("form", ["fp32", "fp16", "int8"])
def test_alignment_links_words_to_their_translations(bundles, form):
    source = "Go. My mother likes tea."
    [result] = Translator(bundles("en-zh", form), "cpu").translate([source], alignment=True)
    linked = {
        result.text[slice(*target)]: source[slice(*span)] for span, target in result.alignment
    }
    assert (linked["茶"], linked["喜"]) == ("tea", "likes")
    assert "".join(result.text[slice(*target)] for _, target in result.alignment) == result.text


def test_an_older_bundle_says_what_it_lacks():
    translator = Translator(FIXTURES / "formats/2/fp32", "cpu")
    with pytest.raises(SeqportError, match="export it again"):
        translator.translate(["Hi"], alignment=True)
    assert (
        translator.translate(["Hi {name}"], protect=True, max_new_tokens=4)[0].text.count("{name}")
        == 1
    )
