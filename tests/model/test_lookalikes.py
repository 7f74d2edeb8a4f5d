"""Other toolkits' files are named for what they are, and their vocabularies can be given."""

import argparse
import json
import runpy
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from sentencepiece import SentencePieceProcessor

from seqport import SeqportError
from seqport.model import TokenList
from seqport.model.importers import load_checkpoint
from seqport.model.vocabularies import read_vocabulary
from seqport.options import ImportOptions
from seqport.text.tokenizers import open_tokenizer
from tests.support import tiny
from tests.support.bundles import LFS_POINTER
from tests.support.paths import ROOT, SAMPLE, TINY

WEIGHT = torch.zeros(2, 2)
FAIRSEQ = {"model": {"encoder.embed_tokens.weight": WEIGHT, "decoder.version": WEIGHT}}
OPENNMT = {"model": {"decoder.layer_norm.weight": WEIGHT}, "generator": {"weight": WEIGHT}}
PICKLES = [
    (FAIRSEQ | {"args": argparse.Namespace(arch="transformer")}, "fairseq", "convert_fsmt"),
    (FAIRSEQ, "fairseq", "convert_fsmt"),
    (OPENNMT | {"opt": argparse.Namespace(copy_attn=False)}, "OpenNMT-py", "opennmt.py:opennmt_py"),
]


@pytest.fixture
def refused(cli, tmp_path):
    return lambda model, *causes: cli("export", model, "-o", tmp_path / "bundle").refused(*causes)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize(("content", "toolkit", "way"), PICKLES)
def test_a_pickled_checkpoint(refused, tmp_path, content, toolkit, way, is_zip):
    torch.save(content, path := tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip)
    assert refused(path, toolkit, way)
    assert refused(tmp_path, path, toolkit, way)


def test_a_checkpoint_of_ours_with_the_same_keys_is_read(tmp_path):
    content = {"model": safetensors.torch.load_file(TINY), "opt": {}, "vocab": ["generator"]}
    torch.save(content | {"args": {}, "cfg": {}}, tmp_path / "model.pt")
    assert load_checkpoint(tmp_path / "model.pt", ImportOptions(heads=4)).family == "reference"


def test_marians_own_files(refused, tmp_path):
    np.savez(tmp_path / "model.npz", Wemb=WEIGHT)
    (tmp_path / "model.intgemm8.bin").write_bytes(bytes(80) + b"Wemb\0special:model.yml\0")
    for model in tmp_path, tmp_path / "model.npz", tmp_path / "model.intgemm8.bin":
        assert refused(model, "Marian's own format", "convert_marian_to_pytorch.py")


@pytest.mark.parametrize("vocabulary", ["shared_vocabulary.json", "source_vocabulary.txt"])
@pytest.mark.parametrize("has_config", [True, False])
def test_a_ctranslate2_folder(refused, tmp_path, vocabulary, has_config):
    for name in "model.bin", vocabulary:
        (tmp_path / name).write_text("[]")
    if has_config:
        (tmp_path / "config.json").write_text(json.dumps({"add_source_eos": False}))
    for model in tmp_path, tmp_path / "model.bin":
        assert refused(model, "CTranslate2", "converted from")


def test_a_trainers_folder_leads_to_a_checkpoint_that_loads(refused, tiny_t5, tmp_path):
    for step in 500, 1000:
        shutil.copytree(tiny_t5, tmp_path / f"checkpoint-{step}")
    shutil.copy(tiny_t5 / "config.json", tmp_path)
    assert refused(tmp_path, "Trainer's output folder", last := tmp_path / "checkpoint-1000")
    assert load_checkpoint(last, ImportOptions()).family == "t5"
    shutil.copytree(tiny_t5, tmp_path, dirs_exist_ok=True)  # as after `save_model()`
    assert load_checkpoint(tmp_path, ImportOptions()).family == "t5"


def test_one_file_of_a_transformers_checkpoint(refused, tiny_t5):
    for name in "model.safetensors", "config.json":
        assert refused(tiny_t5 / name, "name its folder")


@pytest.mark.parametrize("name", ["model.safetensors", "spiece.model"])
def test_a_clone_without_git_lfs(refused, tiny_t5, tmp_path, name):
    (shutil.copytree(tiny_t5, tmp_path / "model") / name).write_bytes(LFS_POINTER)
    assert refused(tmp_path / "model", name, "git lfs pull")


def test_a_token_list_numbers_the_pieces_and_the_markers(tmp_path):
    (model := tmp_path / "model").write_bytes(tiny.sentencepiece())
    pieces = SentencePieceProcessor(str(model)).encode(SAMPLE[0], out_type=str)
    tokens = ["<blank>", "<s>", "</s>", "<unk>", *sorted(set(pieces) - {pieces[0]})]
    found = read_vocabulary(TokenList(tokens, model, after=["</s>"]))
    entry = found.entry("source", len(tokens))
    tokenizer = open_tokenizer(found.files("source"), entry)
    expected = [tokens.index(piece) if piece in tokens else 3 for piece in pieces]
    assert (tokenizer.encode(SAMPLE[0]), found.markers) == (expected, ([], [2]))
    assert {0, 1, 2}.isdisjoint(tokenizer.encode("<blank> <s> </s>"))


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (TokenList(["a", "b", "a"]), "each token once"),
        (TokenList(["a", 7]), "as text"),
        (TokenList(["a"], after=["</s>"]), "'</s>' is not among"),
        (TokenList(["a b"]), "not one word"),
        (TokenList(["a"], "absent.model"), "needs <unk>"),
        (TokenList(["<unk>"], "absent.model"), "absent.model"),
    ],
)
def test_a_wrong_token_list_is_refused(tokens, cause):
    with pytest.raises(SeqportError, match=cause):
        read_vocabulary(tokens)


@pytest.mark.parametrize("piece", ["▁the", "￭ing", "walk@@"])
def test_the_example_does_not_take_subwords_for_words(piece):
    token_lists = runpy.run_path(ROOT / "examples/opennmt.py")["token_lists"]
    side = SimpleNamespace(ids_to_tokens=["<unk>", piece])
    with pytest.raises(SeqportError, match="holds subwords"):
        token_lists({"src": side, "tgt": side, "decoder_start_token": "<s>"}, [], None)
