"""The npm package's SentencePiece against Python's, on published models."""

import json

import pytest

from seqport import Translator
from seqport.bundle.manifest import Vocabulary
from tests.support.paths import corpus
from tests.support.tokenizing import assert_same_as_python, random_texts

pytestmark = [pytest.mark.js, pytest.mark.full]


def test_t5_small(bundles):
    with Translator(folder := bundles("t5-small", "int8"), "cpu") as translator:
        vocabulary = translator.manifest.source_vocabulary
    assert_same_as_python(folder, vocabulary, random_texts(5000, extra=["<extra_id_3>"]))


@pytest.mark.parametrize(
    ("checkpoint", "file"),
    [("m2m100_418M", "sentencepiece.bpe.model"), ("opus-mt-zh-en", "source.spm")],
)
def test_a_checkpoint_with_its_own_ids(tmp_path, checkpoint, file):
    folder = corpus(f"checkpoint-files/{checkpoint}")
    ids = json.loads((folder / "vocab.json").read_bytes())
    (tmp_path / "pieces.json").write_text(json.dumps(sorted(ids, key=ids.get)))
    (tmp_path / file).symlink_to((folder / file).absolute())
    controls = tuple(ids[piece] for piece in ("<s>", "</s>", "<pad>") if piece in ids)
    vocabulary = Vocabulary("sentencepiece", len(ids), file, ids["<unk>"], controls, "pieces.json")
    assert_same_as_python(tmp_path, vocabulary, random_texts(5000))
