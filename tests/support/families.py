"""A tiny seeded checkpoint of each family, laid out as its real ones are."""

import json
import math
import random
import shutil

import pytest
import tokenizers
import torch
import transformers
from sentencepiece import SentencePieceProcessor
from torch import nn
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

from tests.support import tiny
from tests.support.paths import EXAMPLE, SAMPLE

CHINESE = (EXAMPLE / "sample.ref1.zh").read_text(encoding="utf-8").splitlines()[:6]
TEXT = [*SAMPLE, *CHINESE, "Größe, déjà vu: Привет мир"]
TAGS = {
    "NllbTokenizer": ["deu_Latn", "eng_Latn", "fra_Latn", "zho_Hans", "zho_Hant"],
    "M2M100Tokenizer": [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]],
}
SIZES = {
    "d_model": 24,
    "max_position_embeddings": 300,
    **{f"{s}_layers": 2 for s in ("encoder", "decoder")},
    **{f"{s}_attention_heads": 3 for s in ("encoder", "decoder")},
    **{f"{s}_ffn_dim": 40 for s in ("encoder", "decoder")},
}


def pieces(proto):
    model = SentencePieceProcessor(model_proto=proto)
    return [model.id_to_piece(i) for i in range(3, len(model))]


@torch.no_grad()
def save(kind, config, folder, stored=torch.float32, **generation):
    model = kind(config)
    fixed = {n: p.clone() for n, p in model.named_parameters() if not p.requires_grad}
    tiny.randomize(model, seed=1).load_state_dict(fixed, strict=False)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "out_proj.weight")):  # or every output is one token
            weight *= 4
    table = model.get_output_embeddings().weight
    table *= 2
    table[config.eos_token_id] *= 2  # so that outputs end, at mixed lengths
    table[config.pad_token_id] = 0
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.5, generator=torch.Generator().manual_seed(2))
        model.final_logits_bias[0, config.pad_token_id] = 9 * ("bad_words_ids" in generation)
    model.generation_config.update(**generation)
    model.to(stored).save_pretrained(folder, max_shard_size="30KB")
    return folder


def marian(folder, separate=False):
    """Its ids are in an order of their own, and its likeliest token is the one that it bans."""
    models = {
        "source": tiny.sentencepiece(TEXT, 200),
        "target": tiny.sentencepiece(CHINESE, 80, hard_vocab_limit=False),
    }
    source, target = (pieces(proto) for proto in models.values())
    files = {"vocab.json": source, "target_vocab.json": target}
    if not separate:
        files = {"vocab.json": [*dict.fromkeys(source + target), ">>cmn<<", ">>yue<<"]}
    for name, proto in models.items():
        (folder / f"{name}.spm").write_bytes(proto)
    for name, entries in files.items():
        random.Random(0).shuffle(entries)
        entries[:0] = "</s>", "<unk>", "<pad>"
        (folder / name).write_text(json.dumps({piece: i for i, piece in enumerate(entries)}))
    settings = {"source_lang": "en", "target_lang": "zh", "separate_vocabs": separate}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = transformers.MarianConfig(
        vocab_size=len(files["vocab.json"]),
        decoder_vocab_size=len(target) if separate else None,
        share_encoder_decoder_embeddings=not separate,
        activation_function="swish",
        scale_embedding=True,
        pad_token_id=2,
        decoder_start_token_id=2,
        **SIZES,
    )
    usual = {"bad_words_ids": [[2]], "renormalize_logits": True, "num_beams": 3, "max_length": 30}
    return save(transformers.MarianMTModel, config, folder, **usual)


def bart(folder):
    bpe = tokenizers.ByteLevelBPETokenizer()
    controls = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    bpe.train_from_iterator(TEXT, vocab_size=320, special_tokens=controls, show_progress=False)
    bpe.save_model(str(folder))
    config = transformers.BartConfig(vocab_size=320, **SIZES)
    kind = transformers.BartForConditionalGeneration
    return save(kind, config, folder, torch.bfloat16, forced_bos_token_id=0)


def multilingual(folder, tokenizer, algorithm, architecture, stored=torch.float32, **settings):
    proto = tiny.sentencepiece(TEXT, 200, model_type=algorithm)
    (folder / "sentencepiece.bpe.model").write_bytes(proto)
    if tokenizer == "M2M100Tokenizer":
        entries = ["<s>", "<pad>", "</s>", "<unk>", *reversed(pieces(proto))]
        (folder / "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(entries)}))
    if tags := TAGS.get(tokenizer):
        settings["additional_special_tokens"] = tags
    settings["tokenizer_class"] = tokenizer
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = getattr(transformers, f"{architecture}Config")(
        vocab_size=420, scale_embedding=True, decoder_start_token_id=2, **SIZES
    )
    return save(
        getattr(transformers, f"{architecture}ForConditionalGeneration"), config, folder, stored
    )


def pegasus(folder):
    marks = ["<mask_1>", "<mask_2>", *(f"<unk_{i}>" for i in range(2, 103))]
    model = SentencePieceProcessor(model_proto=tiny.sentencepiece(TEXT, 200))
    scored = [(model.id_to_piece(i), model.get_score(i)) for i in range(3, len(model))]
    vocab = [*((piece, 0.0) for piece in ["<pad>", "</s>", *marks, "<unk>"]), *scored]
    transformers.PegasusTokenizer(vocab=vocab).save_pretrained(folder)
    config = transformers.PegasusConfig(vocab_size=len(vocab), scale_embedding=True, **SIZES)
    return save(transformers.PegasusForConditionalGeneration, config, folder)


def byt5(folder):
    untied_t5(folder, "T5", vocab_size=384, tokenizer_class="ByT5Tokenizer")
    return folder


def madlad(folder):
    """Unknown is 0, padding 1 and the end 2. It has tags, byte fallback, and no `shared`."""
    ids = {"pad_token_id": 1, "eos_token_id": 2}
    untied_t5(folder, "T5", ["shared.weight", "encoder.embed_tokens.weight"], vocab_size=480, **ids)
    tags = ["<2de>", "<2ja>", "<2zh_Hant>"]
    proto = tiny.sentencepiece(TEXT, 480, user_defined_symbols=tags, byte_fallback=True)
    (folder / "spiece.model").write_bytes(proto)
    settings = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0, "pad_token": "<s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def untied_t5(folder, kind, absent=(), **changes):
    sizes = {"d_model": 24, "d_kv": 8, "num_heads": 4, "d_ff": 40, "num_layers": 2}
    config = getattr(transformers, f"{kind}Config")(
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
        num_decoder_layers=3,
        **sizes | {"vocab_size": 208} | changes,
    )
    model = getattr(transformers, f"{kind}ForConditionalGeneration")(config)
    model.lm_head.weight = nn.Parameter(torch.empty(config.vocab_size, 24))
    tiny.randomize(model, seed=3).lm_head.weight.data *= 3
    model.lm_head.weight.data[config.eos_token_id] *= 1.5
    config.save_pretrained(folder)
    stated = json.loads((folder / "config.json").read_text()) | {"tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(stated))
    weights = {name: value for name, value in model.state_dict().items() if name not in absent}
    torch.save(weights, folder / "pytorch_model.bin")


def softened(checkpoint, folder):
    """A copy of an untied T5 with its queries at the scale that T5 is trained from.

    Without that, attention is so sharp that 8-bit weights alone pass int8's tolerance in PyTorch.
    """
    weights = torch.load(path := shutil.copytree(checkpoint, folder) / "pytorch_model.bin")
    torch.save({k: v / 8**0.5 if k.endswith(".q.weight") else v for k, v in weights.items()}, path)
    return folder


def gated_t5(folder, kind, size=200, **pieces):
    """As Transformers 5 saves it: an output matrix of its own, and only a `tokenizer.json`."""
    untied_t5(folder, kind, vocab_size=size + 8)
    proto = tiny.sentencepiece(TEXT, size, pad_id=0, eos_id=1, unk_id=2, bos_id=-1, **pieces)
    (folder / "spiece.model").write_bytes(proto)
    transformers.T5Tokenizer.from_pretrained(folder, extra_ids=4).save_pretrained(folder)
    (folder / "spiece.model").unlink()
    return folder


class Tutorial(nn.Module):
    """A model on nn.Transformer, with the attribute names of PyTorch's translation tutorial."""

    def __init__(self, **settings):
        super().__init__()
        self.transformer = nn.Transformer(24, 3, 2, 2, 40, batch_first=True, **settings)
        self.generator = nn.Linear(24, 70)
        self.src_tok_emb = nn.ModuleDict({"embedding": nn.Embedding(90, 24)})
        self.tgt_tok_emb = nn.ModuleDict({"embedding": nn.Embedding(70, 24)})
        self.positional_encoding = nn.Module()
        table = torch.randn(300, 1, 24, generator=torch.Generator().manual_seed(4))
        self.positional_encoding.register_buffer("pos_embedding", table)
        tiny.randomize(self, seed=5).generator.weight.data *= 3

    def forward(self, source, target, mask):
        positions = self.positional_encoding.pos_embedding[:, 0]
        x, y = (
            table["embedding"](ids) * math.sqrt(24) + positions[: ids.shape[1]]
            for table, ids in ((self.src_tok_emb, source), (self.tgt_tok_emb, target))
        )
        later = nn.Transformer.generate_square_subsequent_mask(target.shape[1]) < 0
        masks = {"src_key_padding_mask": ~mask, "memory_key_padding_mask": ~mask}
        return self.generator(self.transformer(x, y, tgt_mask=later, **masks))


def tutorial(folder, **settings):
    torch.save(Tutorial(**settings).state_dict(), folder / "model.pt")
    return folder / "model.pt"


PRE_NORM = {"norm_first": True, "activation": "gelu"}
IDS = {"heads": 3, "pad_id": 1, "start_id": 2, "end_id": 3}
# name: (what writes it into a folder, keywords for export)
FAMILIES = {
    "t5": (tiny.t5, {}),
    "t5-v1.1": (lambda folder: gated_t5(folder, "T5"), {}),
    "mt5": (lambda folder: gated_t5(folder, "MT5", 460, byte_fallback=True), {}),
    "umt5": (lambda folder: gated_t5(folder, "UMT5"), {}),
    "byt5": (byt5, {}),
    "madlad": (madlad, {"source_lang": "en", "target_lang": "de"}),
    "pegasus": (pegasus, {}),
    "marian": (marian, {"target_lang": "cmn"}),
    "marian-separate": (lambda folder: marian(folder, separate=True), {}),
    "bart": (bart, {}),
    "mbart50": (
        lambda folder: multilingual(folder, "MBart50Tokenizer", "unigram", "MBart", torch.float16),
        {"source_lang": "en_XX", "target_lang": "zh_CN"},
    ),
    "m2m100": (
        lambda folder: multilingual(folder, "M2M100Tokenizer", "bpe", "M2M100"),
        {"source_lang": "en", "target_lang": "de"},
    ),
    "nllb": (
        lambda folder: multilingual(
            folder, "NllbTokenizer", "bpe", "M2M100", legacy_behaviour=True
        ),
        {},
    ),
    "torch-post-norm": (tutorial, IDS | {"norm_first": False, "activation": "relu"}),
    "torch-pre-norm": (lambda folder: tutorial(folder, **PRE_NORM), IDS | PRE_NORM),
}
UNTIED_T5S = "t5-v1.1", "mt5", "umt5", "byt5", "madlad"
# The NLLB bundle leaves its languages to each call.
LANGUAGES = {"nllb": {"source_lang": "eng_Latn", "target_lang": "deu_Latn"}}


def each_of(names):
    """`make test` has time to export only the families that its other tests need too."""
    quick = "t5", "marian", "bart", "nllb", "byt5"
    cases = [
        pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in quick)) for name in names
    ]
    return pytest.mark.parametrize("family", cases)
