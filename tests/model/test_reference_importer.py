import json
import os

import pytest
import tokenizers
import torch
from safetensors.torch import load_file, save_file

from seqport import SeqportError
from seqport.bundle.manifest import SpecialIds
from seqport.model import make_model
from seqport.model.importers import load_checkpoint
from seqport.model.positions import sinusoids
from seqport.options import ImportOptions
from tests.support import tiny
from tests.support.paths import EXAMPLE, TINY

STATE = load_file(TINY)


def load(path, **import_options):
    return load_checkpoint(str(path), ImportOptions(**{"heads": 4} | import_options))


def prefixed(prefix):
    return {prefix + name: tensor for name, tensor in STATE.items()}


@pytest.mark.parametrize(
    "content",
    [
        STATE,
        prefixed("module."),
        prefixed("_orig_mod.module."),
        {"epoch": 3, "model_state_dict": prefixed("_orig_mod."), "optimizer": {"lr": 0.1}},
        {"net": STATE, "loss": torch.tensor(1.0)},
        {"model": STATE, "ema": {name: 2 * tensor for name, tensor in STATE.items()}},
        {name: tensor.double() for name, tensor in STATE.items()},
    ],
)
def test_state_dicts_load_as_people_save_them(tmp_path, content):
    torch.save(content, tmp_path / "model.pt")
    loaded = load(tmp_path / "model.pt").model.state_dict()
    torch.testing.assert_close(dict(loaded), STATE, atol=0, rtol=0)


def test_a_stored_position_table_is_the_one_used(tmp_path):
    table = 2 * sinusoids(50, 16)[None]
    torch.save(STATE | {"encoder.pos.pe": table, "decoder.pos.pe": table}, tmp_path / "model.pt")
    model = load(tmp_path / "model.pt").model
    assert model.config.max_positions == 50
    assert torch.equal(model.decoder.pos.pe, table)


def test_every_wrong_weight_is_listed(tmp_path):
    state = STATE | {"extra.a": torch.zeros(1), "extra.b": torch.zeros(1)}
    state["generator.linear.bias"] = torch.zeros(5)
    state["encoder.layers.0.ffn.w2.bias"] = torch.full((16,), torch.nan)
    del state["decoder.layers.1.ffn.w2.weight"]
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(SeqportError) as error:
        load(tmp_path / "model.safetensors")
    assert str(error.value).partition(": ")[2] == (
        "unknown weights: extra.a, extra.b; missing weights: decoder.layers.1.ffn.w2.weight; "
        "misshapen weights: generator.linear.bias is [5], not [13]; "
        "unusable weights: encoder.layers.0.ffn.w2.bias"
    )


def test_a_pickled_object_is_refused_and_never_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": STATE, "args": MakesAFolder()}, tmp_path / "model.pt")
    with pytest.raises(SeqportError, match="reads tensors only"):
        load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def weights(tmp_path):
    save_file(make_model(90, 90, 8, 4, 8, 1).state_dict(), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def with_vocabulary(weights, name, content, **import_options):
    path = weights.with_name(name)
    path.write_bytes(content)
    return load(weights, source_vocab=str(path), target_vocab=str(path), **import_options)


WORDS = [f"w{i}" for i in range(86)]


def test_sentencepiece_supplies_the_special_ids(weights):
    pieces = tiny.sentencepiece(unk_id=0, bos_id=5, eos_id=6, pad_id=7)
    special = with_vocabulary(weights, "a.model", pieces).special_ids
    assert special == SpecialIds(start=5, end=(6,), pad=7, after_source=(6,))


def test_a_word_list_is_the_same_however_it_was_saved(weights):
    words = ["<pad>", "<unk>", "<SOS>", "<EOS>", *WORDS]
    clean = with_vocabulary(weights, "a.txt", "\n".join(words).encode(), source_markers="both")
    windows = with_vocabulary(weights, "b.txt", " \r\n".join([*words, "", ""]).encode("utf-8-sig"))
    assert clean.files == windows.files
    assert clean.special_ids == SpecialIds(2, (3,), 0, before_source=(2,), after_source=(3,))


def test_unusual_markers_need_their_flags(weights):
    content = "\n".join(["_", "?", "GO", "STOP", *WORDS]).encode()
    with pytest.raises(SeqportError, match="--end-id"):
        with_vocabulary(weights, "a.txt", content)
    checkpoint = with_vocabulary(weights, "a.txt", content, start_id=2, end_id=3, unknown_id=1)
    assert checkpoint.special_ids == SpecialIds(2, (3,), 0, after_source=(3,))
    assert checkpoint.source_vocabulary.unknown_id == 1


def test_a_tokenizer_json_keeps_its_template(weights):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS]
    model = tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = with_vocabulary(weights, "tokenizer.json", tokenizer.to_str().encode()).special_ids
    assert special == SpecialIds(2, (3,), 0, before_source=(2,), after_source=(3,))


def test_a_folder_of_a_later_format_is_refused(tmp_path):
    settings = json.loads((EXAMPLE / "seqport.json").read_text())
    (tmp_path / "seqport.json").write_text(json.dumps(settings | {"format_version": 99}))
    with pytest.raises(SeqportError, match="version 99 is newer"):
        load(tmp_path)
