"""The right language among real checkpoints' tags, and no run without a tag that is needed."""

import json
import shutil

import pytest
import transformers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES as M2M100
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from seqport import SeqportError, Translator
from seqport.bundle.manifest import unknown_language
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.text.languages import closest
from tests.support import families, serving, tiny

OPUS = ["cmn", "cmn_Hans", "cmn_Hant", "yue", "yue_Hans", "yue_Hant", "por", "pob", "spa"]
MADLAD = ["RU", "ru", "ru_Latn", "NL", "nl", "CA", "ca"]


@pytest.mark.parametrize(
    ("tags", "chosen"),
    [
        (OPUS, {"zh-Hans": "cmn_Hans", "zh-TW": "cmn_Hant", "zh": "cmn_Hans", "cmn": "cmn"}),
        (OPUS, {"pt-BR": "pob", "pt": "por", "pt-PT": "por"}),
        (MADLAD, {"ru-RU": "ru", "nld": "nl", "cat": "ca", "ru-Latn": "ru_Latn"}),
        (NLLB, {"ko": "kor_Hang", "ps": "pbt_Arab", "no": "nob_Latn", "nn": "nno_Latn"}),
        (NLLB, {"zh": "zho_Hans", "zh-HK": "zho_Hant", "ar": "arb_Arab", "sr-Latn": None}),
        (M2M100["m2m100"], {"nb": "no", "nob_Latn": "no", "kor_Hang": "ko", "nn": None}),
    ],
)
def test_the_language_that_is_chosen(tags, chosen):
    for order in tags, tags[::-1]:
        assert {code: closest(code, order) for code in chosen} == chosen


def test_each_of_m2m100s_languages_finds_its_own_tag_in_nllb():
    """NLLB lacks only Breton and Frisian."""
    found = {code: closest(code, NLLB) for code in M2M100["m2m100"]}
    lacking = [code for code, tag in found.items() if tag is None]
    assert lacking == ["br", "fy"]
    assert len(set(found.values())) == len(found) - 1


def test_a_script_that_the_model_lacks_is_refused_with_the_one_that_it_has():
    assert str(unknown_language("zh-TW", M2M100["m2m100"])).endswith("include zh")


def test_madlads_regions_are_not_languages(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("madlad"), tmp_path / "model")
    tags = [f"<2{code}>" for code in MADLAD]
    proto = tiny.sentencepiece(families.TEXT, 480, user_defined_symbols=tags, byte_fallback=True)
    (folder / "spiece.model").write_bytes(proto)
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    for code, tag in ("ru-RU", "<2ru>"), ("nld", "<2nl>"), ("RU", "<2ru>"):
        special = load_checkpoint(folder, ImportOptions(target_lang=code)).special_ids
        assert special.before_source[-1] == theirs.convert_tokens_to_ids(tag)


def as_nllb_was_published(checkpoint, folder):
    """Only `special_tokens_map.json` lists the tags."""
    folder = shutil.copytree(checkpoint, folder / "model")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "NllbTokenizer"}))
    return folder


def test_nllb_without_a_tokenizer_json_has_its_tags(checkpoints, tmp_path):
    folder, tags = as_nllb_was_published(checkpoints("nllb"), tmp_path), families.TAGS
    listed = {"additional_special_tokens": tags["NllbTokenizer"], "mask_token": "<mask>"}
    (folder / "special_tokens_map.json").write_text(json.dumps(listed))
    checkpoint = load_checkpoint(folder, ImportOptions(source_lang="en", target_lang="fr"))
    first = 201  # as in fairseq: after the 200 pieces and the padding
    assert checkpoint.languages.ids == {t: i for i, t in enumerate(tags["NllbTokenizer"], first)}
    assert checkpoint.special_ids.before_source == (first + 1,)
    assert checkpoint.search.forced_first_id == first + 2


def test_no_marker_is_the_unknown_id(checkpoints, tmp_path):
    folder = as_nllb_was_published(checkpoints("nllb"), tmp_path)
    with pytest.raises(SeqportError, match=r"lacks a language tag.*--tokenizer"):
        load_checkpoint(folder, ImportOptions(source_lang="eng_Latn", target_lang="fra_Latn"))


def marian_from(checkpoint, folder, source_lang, card=None):
    folder = shutil.copytree(checkpoint, folder / "model")
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(
        json.dumps(settings | {"source_lang": source_lang})
    )
    if card:
        (folder / "README.md").write_text(f"---\nlanguage: {card}\n---\n")
    return folder


@pytest.mark.parametrize(
    ("saved", "card", "read", "unread"),
    [
        ("de+nl", None, ["de", "nl"], "fr"),
        ("gmq", "[da, no, sv, gmq]", ["da", "no", "sv"], "fr"),
        ("mul", None, ["fr", "sw", "zh-TW"], "tlh"),
    ],
)
def test_a_marians_sources(checkpoints, tmp_path, saved, card, read, unread):
    folder = marian_from(checkpoints("marian"), tmp_path, saved, card)
    checkpoint = load_checkpoint(folder, ImportOptions())
    assert checkpoint.source_lang is None
    assert all(closest(code, checkpoint.source_langs) for code in read)
    assert not closest(unread, checkpoint.source_langs)


@pytest.mark.exhaustive
def test_a_marian_asks_for_its_target_and_serves_every_source(checkpoints, cli, tmp_path):
    model, bundle = marian_from(checkpoints("marian"), tmp_path, "de+nl"), tmp_path / "bundle"
    assert cli("export", model, "-o", bundle).status == 0
    for flags in [], ["--raw"]:
        assert cli("translate", bundle, *flags, stdin=b"Hi").refused("--target-lang", ">>cmn<<")
    translator = Translator(bundle, "cpu")
    with pytest.raises(SeqportError, match="--target-lang"):
        translator.score(["Hi"], ["a"])
    with pytest.raises(SeqportError, match="unknown language 'fr'"):
        translator.translate(["Hi"], source_lang="fr", target_lang="yue")
    [expected] = translator.translate([">>yue<< Hi"])
    with serving.server(bundle) as server:
        _, listed = serving.ask(f"{server.url}/languages")
        assert {each["code"] for each in listed if each["targets"]} == {"de", "nl"}
        for source in "de", "nl":
            _, answer = serving.ask(f"{server.url}/translate", q="Hi", source=source, target="yue")
            assert answer["translatedText"] == expected.text


@pytest.mark.parametrize(
    ("flags", "asked"),
    [
        (["--activation", "gelu"], "give --norm-first or --no-norm-first ("),
        (["--norm-first"], "give --activation ("),
    ],
)
def test_what_weights_cannot_reveal_must_be_given(checkpoints, cli, tmp_path, flags, asked):
    model = checkpoints("torch-pre-norm")
    assert cli("export", model, "-o", tmp_path / "b", "--heads", 3, *flags).refused(asked)
