"""Added tokens, tags and byte fallback. These need a checkpoint's text side, and no graphs."""

import json
import shutil

import pytest
import transformers
from sentencepiece import SentencePieceProcessor

from seqport import SearchOptions, SeqportError, Translator
from tests.support.families import FAMILIES, LANGUAGES
from tests.support.fine_tunes import LINES, codec_of, with_added_tokens

WITH_TEXT = [name for name in FAMILIES if not name.startswith("torch")]


@pytest.mark.parametrize("family", WITH_TEXT)
def test_added_tokens_give_the_librarys_ids_and_text(checkpoints, tmp_path, family):
    folder = with_added_tokens(checkpoints(family), tmp_path)
    flags = FAMILIES[family][1] | LANGUAGES.get(family, {})
    codec, theirs = codec_of(folder, **flags), transformers.AutoTokenizer.from_pretrained(folder)
    formal, word = theirs.convert_tokens_to_ids(["<formal>", "Zorblax"])
    for line in LINES:
        ids = theirs(line, add_special_tokens=False).input_ids
        assert codec.source.encode(line) == ids
        if family != "marian-separate":  # whose target vocabulary was not given them
            assert (
                codec.target.decode(ids).strip()
                == theirs.decode(ids, skip_special_tokens=True).strip()
            )
            assert codec.target.decode(ids, True).count("<formal>") == line.count("<formal>")
    as_text = codec.for_strangers().encode("<formal> Zorblax").ids
    assert (formal in as_text, word in as_text) == (False, True)
    assert codec.source.vocabulary.kind != "tokenizers" or family == "bart", "C could not read it"


def test_a_prefix_keeps_its_tokens_beside_a_strangers_text(checkpoints, tmp_path):
    folder = with_added_tokens(checkpoints("t5"), tmp_path)
    formal = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids("<formal>")
    codec = codec_of(folder, prefix="<formal> ")
    assert codec.encode("Hi <formal>").ids.count(formal) == 2
    assert codec.for_strangers().encode("Hi <formal>").ids.count(formal) == 1


@pytest.mark.exhaustive
def test_sentinels_are_read_and_shown_on_request(checkpoints, bundles, cli):
    theirs = transformers.AutoTokenizer.from_pretrained(checkpoints("t5-v1.1"))
    translator, line = Translator(bundles("t5-v1.1"), "cpu"), "I <extra_id_0> tea."
    assert translator.codec.encode(line).ids == theirs(line).input_ids
    forced = (
        "--forced-first-id",
        theirs.convert_tokens_to_ids("<extra_id_1>"),
        "--max-new-tokens",
        2,
    )
    command = "translate", bundles("t5-v1.1"), *forced
    assert "<extra_id_1>" not in cli(*command, stdin=b"Hi").out
    assert cli(*command, "--keep-special-tokens", stdin=b"Hi").out.startswith("<extra_id_1>")


def test_a_token_without_an_embedding_is_refused(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("marian"), tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["Zorblax"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(SeqportError, match=r"no row for .*'Zorblax'; were they resized"):
        codec_of(folder)


def test_byte_fallback_is_sentencepieces(checkpoints):
    own = SentencePieceProcessor(model_file=str(checkpoints("madlad") / "spiece.model"))
    codec, line = codec_of(checkpoints("madlad"), target_lang="de"), "I like 🙂 and ✈"
    assert codec.source.encode(line) == own.encode(line)
    assert codec.target.decode(own.encode(line)) == line
    assert codec.encode(line).ids == [*own.encode(f"<2de> {line}"), 2]
    from_json = codec_of(checkpoints("mt5"))
    assert from_json.target.decode(from_json.source.encode(line)) == line


@pytest.mark.exhaustive
def test_madlads_tag_goes_on_every_sentence(bundles):
    translator, lines = Translator(bundles("madlad"), "cpu"), ["I like tea.", "Go home."]
    apart = translator.translate([f"<2ja> {line}" for line in lines], max_new_tokens=6)
    assert apart != translator.translate(lines, max_new_tokens=6)
    [whole] = translator.translate(
        [f"<2ja> {' '.join(lines)}"], max_new_tokens=6, split_sentences=True
    )
    assert whole.token_ids == apart[0].token_ids + apart[1].token_ids


@pytest.mark.parametrize(
    ("family", "tag", "code"),
    [
        ("nllb", "gsw_Latn_BE", "gsw_Latn_BE"),
        ("mbart50", "lb_LU", "lb_LU"),
        ("m2m100", "__gsw__", "gsw"),
    ],
)
def test_an_added_language_tag_is_accepted(checkpoints, tmp_path, family, tag, code):
    folder = with_added_tokens(checkpoints(family), tmp_path, special=[tag], ordinary=[])
    wanted = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(tag)
    codec = codec_of(folder, source_lang=code, target_lang=code)
    assert wanted in codec.encode("Hi").ids
    assert codec.manifest.search.forced_first_id == wanted
    assert wanted not in codec.source.encode(tag)


def test_a_language_may_be_spelled_otherwise_than_its_tag(checkpoints, tmp_path):
    folder = with_added_tokens(checkpoints("marian"), tmp_path, special=[], ordinary=[">>por<<"])
    wanted = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(">>por<<")
    assert codec_of(folder, target_lang="pt").encode("Hi").ids[0] == wanted
    codec, _ = codec_of(folder).for_languages(SearchOptions(target_lang="pt-BR"))
    assert codec.encode("Hi").ids[0] == wanted


def test_spaces_are_cleaned_up_if_the_tokenizer_is_set_to(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("t5"), tmp_path / "model")
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"clean_up_tokenization_spaces": True})
    )
    theirs, line = transformers.AutoTokenizer.from_pretrained(folder), "Yes ? It 's tea ."
    ids = theirs(line).input_ids
    assert codec_of(folder).target.decode(ids) == theirs.decode(ids, True) == "Yes? It's tea."
    assert codec_of(checkpoints("t5")).target.decode(ids) == line
