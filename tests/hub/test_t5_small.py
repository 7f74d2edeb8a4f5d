import pytest
from huggingface_hub import hf_hub_download

from seqport import Translator
from seqport.eval.parity.text import check_text
from seqport.model.importers import load_checkpoint
from seqport.text.codec import Source
from tests.support.corpora import T5_PREFIX, generated
from tests.support.paths import SAMPLE
from tests.support.tokenizing import random_texts

pytestmark = pytest.mark.hub


@pytest.mark.parametrize("beams", [1, 4])
def test_fp32_gives_the_tokens_of_generate(bundles, beams):
    results = Translator(bundles("t5-small"), "cpu").translate(SAMPLE[:24], beams=beams)
    texts = [T5_PREFIX + line for line in SAMPLE[:24]]
    expected = generated("google-t5/t5-small", texts, num_beams=beams, max_new_tokens=256)
    assert [result.token_ids for result in results] == expected


def test_the_bundle_is_hardly_larger_than_the_checkpoint(bundles):
    with open(hf_hub_download("google-t5/t5-small", "model.safetensors"), "rb") as checkpoint:
        size = checkpoint.seek(0, 2)
    assert sum(path.stat().st_size for path in bundles("t5-small").iterdir()) <= 1.1 * size


def test_int8_translates_and_stores_its_tied_table_once(bundles):
    translator = Translator(bundles("t5-small", "int8"))
    [result] = translator.translate(["The house is wonderful."])
    assert result.text == "Das Haus ist wunderbar."
    size = (translator.bundle.path / "weights.bin").stat().st_size
    assert size <= 1.1 * translator.manifest.model.parameters


def test_every_difference_from_transformers_tokenizer_has_a_known_cause(bundles):
    translator = Translator(bundles("t5-small", "int8"), "cpu")
    origin, codec = translator.manifest.model, translator.codec
    library = load_checkpoint(origin.location, origin.hints).oracle.text
    texts = [text for text in random_texts(2000) if "\0" not in text]
    lines = [(text, Source([], line=number), ()) for number, text in enumerate(texts, 1)]
    check = check_text(codec, codec, library, lines)
    assert (check.passed, "skipped" in check.detail) == (True, True), check
