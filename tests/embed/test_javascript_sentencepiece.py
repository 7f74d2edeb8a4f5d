"""The npm package's SentencePiece against Python's, on models trained here."""

import dataclasses
import json

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer, sentencepiece_model_pb2

from seqport.bundle.manifest import AddedToken, Vocabulary
from tests.support.paths import REFERENCES, SAMPLE
from tests.support.tokenizing import SCRIPTS, SYMBOLS, assert_same_as_python, random_texts

pytestmark = [pytest.mark.js, pytest.mark.parametrize("kind", ["unigram", "bpe"])]


def trained(folder, kind, **settings):
    with (folder / "pieces.model").open("wb") as file:
        SentencePieceTrainer.train(
            sentence_iterator=iter([*SAMPLE[:200], *REFERENCES[:40], *SCRIPTS * 5]),
            model_writer=file,
            model_type=kind,
            vocab_size=1100,
            hard_vocab_limit=False,
            num_threads=1,
            minloglevel=2,
            **settings,
        )
    size = len(SentencePieceProcessor(str(folder / "pieces.model")))
    return Vocabulary("sentencepiece", size, "pieces.model", unknown_id=0, control_ids=(1, 2))


@pytest.mark.parametrize("symbols", [[], SYMBOLS], ids=["plain", "symbols"])
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_ids_and_text_are_pythons(tmp_path, kind, byte_fallback, symbols):
    vocabulary = trained(tmp_path, kind, byte_fallback=byte_fallback, user_defined_symbols=symbols)
    assert_same_as_python(tmp_path, vocabulary, random_texts(1500))


@pytest.mark.parametrize(
    "settings",
    [
        {"normalization_rule_name": "identity"},
        {"normalization_rule_name": "nfkc_cf"},
        {"add_dummy_prefix": False},
        {"remove_extra_whitespaces": False, "byte_fallback": True},
        {"add_dummy_prefix": False, "remove_extra_whitespaces": False},
        {"split_by_whitespace": False, "split_by_unicode_script": False},
    ],
    ids="-".join,
)
def test_other_settings_of_the_trainer(tmp_path, kind, settings):
    assert_same_as_python(tmp_path, trained(tmp_path, kind, **settings), random_texts(800))


def test_a_denormalizer(tmp_path, kind):
    (rules := tmp_path / "rules.tsv").write_text("61\t41 41\n74 68\tFE\n")  # a to AA, th to þ
    vocabulary = trained(tmp_path, kind, denormalization_rule_tsv=str(rules))
    assert_same_as_python(tmp_path, vocabulary, random_texts(300))


def test_unused_pieces(tmp_path, kind):
    vocabulary, path = trained(tmp_path, kind), tmp_path / "pieces.model"
    model = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())
    for piece in model.pieces[3::3]:
        if len(piece.piece) > 1:
            piece.type = piece.UNUSED
    path.write_bytes(model.SerializeToString())
    assert_same_as_python(tmp_path, vocabulary, random_texts(800))


@pytest.mark.parametrize("is_renumbered", [False, True])
def test_added_tokens_and_a_table_of_ids(tmp_path, kind, is_renumbered):
    vocabulary = trained(tmp_path, kind, user_defined_symbols=["<sep>"])
    model = SentencePieceProcessor(str(tmp_path / "pieces.model"))
    pieces = [model.id_to_piece(i) for i in range(len(model))]
    if is_renumbered:
        pieces = [*pieces[:4], "麒", "▁only▁here", *reversed(pieces[4:-20])]
        (tmp_path / "pieces.json").write_text(json.dumps(pieces))
    added = (
        AddedToken(3, "<sep>", special=True),
        AddedToken(len(pieces), "<left>", special=False, lstrip=True),
        AddedToken(len(pieces) + 1, "▁right", special=False, rstrip=True),
    )
    vocabulary = dataclasses.replace(
        vocabulary,
        size=len(pieces) + 2,
        pieces="pieces.json" if is_renumbered else None,
        added_tokens=added,
        space_id=pieces.index("▁"),
    )
    texts = random_texts(1500, extra=["<left>", "▁right", "＜sep＞"] * 5)
    assert_same_as_python(tmp_path, vocabulary, texts)


def test_a_mebibyte(tmp_path, kind):
    vocabulary = trained(tmp_path, kind, remove_extra_whitespaces=False)
    units = " ".join(SAMPLE[:200]), "a", " ", "麒"
    texts = [unit * (2**20 // len(unit.encode())) + "." for unit in units]
    assert_same_as_python(tmp_path, vocabulary, texts)
