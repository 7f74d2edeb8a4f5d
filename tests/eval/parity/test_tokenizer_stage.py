"""A line is excused only for a cause that explains all of its difference."""

import dataclasses

import pytest

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.eval.parity.text import check_text
from seqport.model.importers import load_checkpoint
from seqport.text.codec import Source

HINDI, THAI = "मैं घर जा रहा हूँ", "ฉันกำลังกลับบ้าน"


class Altered:
    """The checkpoint's own library, with its ids or its text changed."""

    def __init__(self, library, ids=lambda ids, text: ids, text=str):
        self.control_tokens = library.control_tokens
        self.tokenize = lambda line: ids(library.tokenize(line), line)
        self.detokenize = lambda output: text(library.detokenize(output))


@pytest.fixture(scope="module")
def stage(bundles):
    opened = {}

    def run(name, texts, output=(), **changes):
        if name not in opened:
            origin = Manifest.read(bundles(name)).model
            languages = {"source_lang": "en", "target_lang": "de"} if name == "nllb" else {}
            hints = dataclasses.replace(origin.hints, **languages)
            library = load_checkpoint(origin.location, hints).oracle.text
            opened[name] = Translator(bundles(name), "cpu").processor(**languages).codec, library
        codec, library = opened[name]
        lines = [(text, Source([], line=n), output) for n, text in enumerate(texts, 1)]
        return check_text(codec, codec, Altered(library, **changes), lines)

    return run


@pytest.mark.parametrize("text", ["Go home.", HINDI, THAI, "a\u200bb", "e\u0301 </s>"])
def test_a_language_tag_in_the_wrong_place_fails(stage, text):
    assert stage("nllb", [text, "Go."]).passed
    check = stage("nllb", [text, "Go."], ids=lambda ids, _: [*ids[1:], ids[0]])
    assert (check.passed, check.detail) == (False, "line 1 gets other ids than the model's")


@pytest.mark.parametrize("text", [HINDI, THAI])
def test_a_combining_mark_is_no_excuse(stage, text):
    def loses_a_token(ids, line):
        return ids[1:] if line == text else ids

    assert not stage("t5", [text, "Go.", "Stop."], ids=loses_a_token).passed


def test_words_in_another_order_are_no_tie(stage):
    assert not stage(
        "t5", ["I like tea", "", ""], ids=lambda ids, _: [*ids[-2::-1], ids[-1]]
    ).passed


def test_a_control_token_is_skipped_unless_most_lines_are(stage):
    check = stage("t5", ["Go.", "a </s> b", "Stop."])
    assert check.passed
    assert "on 2 lines; 1 skipped for a control token as text, first line 2" in check.detail
    check = stage("t5", ["Go.", "a </s> b", "<pad>"])
    assert (check.passed, "most lines were skipped" in check.detail) == (False, True)


@pytest.mark.parametrize(("text", "is_excused"), [("Vie\u0323\u0302t", True), ("ﬁsh", False)])
def test_only_a_character_that_the_two_normalize_apart_is_skipped(stage, text, is_excused):
    check = stage("t5", ["Go.", text], ids=lambda ids, line: ids[1:] if line == text else ids)
    assert (check.passed, "1 skipped" in check.detail) == (is_excused, is_excused)


def test_bad_bytes_excuse_only_their_own_word(stage):
    output = [byte + 3 for byte in b"one \xff two"]
    assert "skipped for bytes" in stage("byt5", ["Go."], output).detail
    check = stage("byt5", ["Go."], output, text=lambda text: text.replace("two", "three"))
    assert check.detail == "line 1's output ids get other text"
