"""Real checkpoints' configs and tokenizers, with a few random weights, against Transformers."""

import json
import shutil

import huggingface_hub
import pytest
import torch
import transformers
from sentencepiece import SentencePieceProcessor

from seqport import Translator
from seqport.pipeline import export
from tests.support import families
from tests.support.embedding import from_c
from tests.support.paths import SAMPLE, corpus

pytestmark = pytest.mark.full

PIECES = "sentencepiece.bpe.model"
LINES = [*SAMPLE[:10], *families.CHINESE, "Größe 12,5 €, Привет! 東京 🙂 ﬁn"]
SIZES = {name: n for name, n in families.SIZES.items() if name != "max_position_embeddings"}


def shrunken(name, folder):
    folder.mkdir()
    for path in corpus(f"checkpoint-files/{name}").iterdir():
        shutil.copyfile(path, folder / path.name)
    if name.startswith("mbart"):
        pieces = huggingface_hub.hf_hub_download("FacebookAI/xlm-roberta-base", PIECES)
        shutil.copyfile(pieces, folder / PIECES)
    elif name.startswith("nllb"):
        shutil.copyfile(corpus(f"checkpoint-files/m2m100_418M/{PIECES}"), folder / PIECES)
    stated = json.loads((folder / "config.json").read_text()) | SIZES
    (folder / "config.json").write_text(json.dumps(stated))
    config = transformers.AutoConfig.from_pretrained(folder)
    weights = families.save(transformers.AutoModelForSeq2SeqLM.from_config, config, folder / "new")
    for path in weights.glob("model*"):
        path.rename(folder / path.name)
    return folder


def nllb_tokenizer(folder, source):
    """The ids that NLLB's published `tokenizer.json` gives: its tags follow its pieces."""
    tags = json.loads((folder / "special_tokens_map.json").read_text())["additional_special_tokens"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        folder, mask_token="<unk>", extra_special_tokens=[*tags, "<mask>"], src_lang=source
    )
    first = len(SentencePieceProcessor(str(folder / PIECES))) + 1
    assert tokenizer.convert_tokens_to_ids(tags) == list(range(first, first + len(tags)))
    return tokenizer


@pytest.mark.parametrize(
    ("name", "asked", "source", "tag"),
    [
        ("opus-mt-zh-en", ("zh-CN", "en"), None, None),
        ("m2m100_418M", ("en-GB", "nb"), "en", "__no__"),
        ("mbart-large-50-many-to-many-mmt", ("en", "ko"), "en_XX", "ko_KR"),
        ("nllb-200-1.3B", ("en", "ko"), "eng_Latn", "kor_Hang"),
    ],
)
def test_ids_and_text_are_transformers(tmp_path, name, asked, source, tag):
    folder, bundle = shrunken(name, tmp_path / "model"), tmp_path / "bundle"
    export(folder, bundle, device="cpu")
    if name.startswith("nllb"):
        tokenizer = nllb_tokenizer(folder, source)
    else:
        named = {"src_lang": source} if source else {}
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **named)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    forced = {"forced_bos_token_id": tokenizer.convert_tokens_to_ids(tag)} if tag else {}
    languages = dict(zip(("source_lang", "target_lang"), asked, strict=True))
    translator = Translator(bundle, "cpu")
    codec, _ = translator.codec.for_languages(translator.options.replace(**languages))
    assert [codec.encode(line).ids for line in LINES] == tokenizer(LINES).input_ids
    texts = []
    for line in LINES:
        source_ids = tokenizer(line, return_tensors="pt")
        [[_, *ids]] = model.generate(**source_ids, **forced, max_new_tokens=12).tolist()
        [result] = translator.translate([line], raw=True, max_new_tokens=12, **languages)
        assert result.token_ids == (ids[:-1] if ids[-1] == tokenizer.eos_token_id else ids)
        assert result.text == tokenizer.decode(ids, skip_special_tokens=True)
        texts.append(result.text)
    assert len(set(texts)) > 3, "too dull a model to test with"
    flags = "--source-lang", asked[0], "--target-lang", asked[1], "--max-new-tokens", 12
    assert from_c(bundle, LINES, "--raw", *flags) == texts
