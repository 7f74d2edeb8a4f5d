import json
import random

import pytest

from seqport import SeqportError, Translator
from seqport.runtime.documents.document import Document
from seqport.runtime.documents.sentences import split_sentences
from seqport.text.languages import identify
from tests.support.paths import SAMPLE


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
    document = Document.split(translator.processor(), text)
    read = "".join(translator.codec.source.decode(source.ids) for source in document.sentences)
    assert "".join(read.split()) == "".join(text.split())
    assert max(len(source.ids) for source in document.sentences) <= 300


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
        ("acm_Arab", ["This is one.", "That is another."]),
        ("deu_Latn", ["Er kam z. B. am 3. Mai.", "Gut."]),
    ],
)
def test_where_sentences_end(language, sentences):
    found = split_sentences(" ".join(sentences), identify(language)[0])
    assert list(found) == sentences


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
