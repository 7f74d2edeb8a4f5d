import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from seqport import SeqportError
from seqport.bundle.manifest import Vocabulary
from seqport.model.vocabularies import read_vocabulary
from seqport.text.tokenizers import open_tokenizer
from tests.support import tiny
from tests.support.paths import SAMPLE

CONTROLS = ["<pad>", "<s>", "</s>"]
TEXT = [*SAMPLE, *["<s> </s> <pad>"] * 50]


def trained(model, trainer, **settings):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    specials = [*CONTROLS, "<unk>"]
    tokenizer.train_from_iterator(TEXT, trainer(special_tokens=specials, **settings))
    return tokenizer.to_str().encode()


FILES = {
    "pieces.model": lambda: tiny.sentencepiece(TEXT, pad_id=0, bos_id=1, eos_id=2, unk_id=3),
    "unigram.json": lambda: trained(models.Unigram(), trainers.UnigramTrainer, unk_token="<unk>"),
    "bpe.json": lambda: trained(models.BPE(unk_token="<unk>"), trainers.BpeTrainer),
    "words.txt": lambda: "\n".join([*CONTROLS, "<unk>", *set(SAMPLE[0].split())]).encode(),
}


@pytest.fixture(params=FILES)
def tokenizer(request, tmp_path):
    (tmp_path / request.param).write_bytes(FILES[request.param]())
    found = read_vocabulary(tmp_path / request.param)
    entry = found.entry("copy", found.size + 10)
    return open_tokenizer({entry.file: found.content}, entry)


def test_text_survives_a_round_trip(tokenizer):
    assert tokenizer.decode(tokenizer.encode(SAMPLE[0])) == SAMPLE[0]


def test_text_never_becomes_a_control_id(tokenizer):
    ids = tokenizer.encode("</s> a</s>b <pad> <s>")
    assert ids
    assert not {0, 1, 2} & set(ids)


def test_decoding_drops_what_is_not_text(tokenizer):
    ids = tokenizer.encode(SAMPLE[0])
    assert tokenizer.decode([1, *ids, 2, 0, tokenizer.size + 3, -1]) == SAMPLE[0]
    assert tokenizer.decode([]) == ""


def test_a_word_list_without_an_unknown_id_names_the_word():
    with pytest.raises(SeqportError, match="'c' is not in the vocabulary"):
        open_tokenizer({"words": b"a\nb\n"}, Vocabulary("words", 2, "words")).encode("a c")
