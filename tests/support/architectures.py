"""Tiny seeded checkpoints of T5Gemma, and of architectures that have no importer."""

import json
import re

import tokenizers
import torch
import transformers
from sacremoses import MosesTokenizer

from tests.support import tiny
from tests.support.paths import SAMPLE

GERMAN = ["Wo ist der Bahnhof?", 'Er sagte: "Das E-Mail-Konto geht nicht".', "Größe & Gewicht"]
SIZES = {
    "d_model": 24,
    "max_position_embeddings": 90,
    **{f"{s}_layers": 2 for s in ("encoder", "decoder")},
    **{"encoder_attention_heads": 3, "decoder_attention_heads": 3},
    **{"encoder_ffn_dim": 40, "decoder_ffn_dim": 32},
}
IDS = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}


@torch.no_grad()
def save(model, folder, sharpness=3, **generation):
    """Its outputs vary with the source, and never hold the padding id."""
    fixed = {n: p.clone() for n, p in model.named_parameters() if not p.requires_grad}
    tiny.randomize(model, seed=2).load_state_dict(fixed, strict=False)
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "query.weight", "out_proj.weight", "q_attn.weight")):
            weight *= sharpness
        elif re.search("positions|position_embeddings|wpe", name) and name not in fixed:
            weight *= 3
        elif "LayerNorm.weight" in name or (".ln_" in name and name.endswith("weight")):
            weight += 1
    # With tied embeddings, the likeliest token would otherwise be the one just read.
    gains = [p for n, p in model.named_parameters() if re.search(r"(?i)(norm|ln_f)\.weight", n)]
    offset = 1 if "gemma" in model.config.model_type else 0  # its gains are stored less one
    gains[-1][::2] = -(gains[-1][::2] + offset) - offset
    model.generation_config.update(**generation)
    settings, table = model.generation_config, model.get_output_embeddings().weight
    table *= 2
    table[settings.eos_token_id] *= 1.5
    table[settings.pad_token_id] = 0
    model.save_pretrained(folder)
    return folder


def byte_pairs(folder, kind):
    pairs, controls = (
        tokenizers.ByteLevelBPETokenizer(),
        ["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
    )
    pairs.train_from_iterator(SAMPLE, vocab_size=320, special_tokens=controls, show_progress=False)
    pairs.save_model(str(folder))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": kind}))


def like_bart(folder, name, tokenizer="RobertaTokenizer", **changes):
    byte_pairs(folder, tokenizer)
    config = getattr(transformers, f"{name}Config")(vocab_size=320, **IDS | SIZES | changes)
    return save(transformers.AutoModelForSeq2SeqLM.from_config(config), folder)


def plbart(folder, **changes):
    (folder / "sentencepiece.bpe.model").write_bytes(tiny.sentencepiece(size=150, model_type="bpe"))
    config = transformers.PLBartConfig(vocab_size=155, **SIZES | changes)
    return save(transformers.PLBartForConditionalGeneration(config), folder)


def fsmt(folder):
    """As in fairseq, the sides share their merges, and each has only the pieces that it met."""
    sides = {"src": ("en", SAMPLE), "tgt": ("de", GERMAN + SAMPLE[:5])}
    words = {
        side: [MosesTokenizer(code).tokenize(line, True, return_str=True) for line in lines]
        for side, (code, lines) in sides.items()
    }
    pairs = tokenizers.CharBPETokenizer(bert_normalizer=False, split_on_whitespace_only=True)
    pairs.train_from_iterator([*words["src"], *words["tgt"]], vocab_size=260, show_progress=False)
    merges = json.loads(pairs.to_str())["model"]["merges"]
    (folder / "merges.txt").write_text("".join(f"{a} {b} 1\n" for a, b in merges), "utf-8")
    sizes = {}
    for side, lines in words.items():
        met = dict.fromkeys(piece for line in lines for piece in pairs.encode(line).tokens)
        pieces = dict.fromkeys(["<s>", "<pad>", "</s>", "<unk>", *met])
        ids = {piece: i for i, piece in enumerate(pieces)}
        (folder / f"vocab-{side}.json").write_text(json.dumps(ids))
        sizes[f"{side}_vocab_size"] = len(ids)
    (folder / "tokenizer_config.json").write_text(json.dumps({"langs": ["en", "de"]}))
    config = transformers.FSMTConfig(langs=["en", "de"], **sizes, **SIZES)
    model = transformers.FSMTForConditionalGeneration(config)
    search = {"num_beams": 2, "max_length": 30, "no_repeat_ngram_size": 2, "suppress_tokens": [1]}
    return save(model, folder, **search)


def word_pieces(folder):
    pieces = tokenizers.BertWordPieceTokenizer()
    pieces.train_from_iterator(SAMPLE, vocab_size=200, min_frequency=1, show_progress=False)
    # The trainer breaks ties at random.
    found = sorted(pieces.get_vocab(), key=lambda piece: (not piece.startswith("["), piece))
    short = [p for p in found[5:] if len(p.removeprefix("##")) == 1]
    vocab = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *short, "the", "you", "##ing", "tom"]
    (folder / "vocab.txt").write_text("\n".join(vocab), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    return len(vocab)


def bert_config(kind, size, width=24, heads=3, **changes):
    sizes = {"num_hidden_layers": 2, "intermediate_size": 40, "max_position_embeddings": 90}
    return kind(vocab_size=size, hidden_size=width, num_attention_heads=heads, **sizes | changes)


def joined(folder, encoder, decoder, start, end, pad):
    config = transformers.EncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    ids = {"decoder_start_token_id": start, "eos_token_id": end, "pad_token_id": pad}
    return save(transformers.EncoderDecoderModel(config), folder, **ids)


def bert(folder):
    size = word_pieces(folder)
    return joined(folder, *(bert_config(transformers.BertConfig, size) for _ in "ed"), 2, 3, 0)


def roberta(folder):
    """Its stacks differ in width, so a linear layer joins them."""
    byte_pairs(folder, "RobertaTokenizer")
    stacks = (bert_config(transformers.RobertaConfig, 320, *size) for size in [(32, 2), (24, 3)])
    return joined(folder, *stacks, 0, 2, 1)


def bert_to_gpt2(folder):
    """The stacks differ in their norms' places, their activations and their vocabularies."""
    encoder = bert_config(transformers.BertConfig, word_pieces(folder))
    sizes = {"n_embd": 24, "n_head": 4, "n_layer": 2, "n_positions": 90, "vocab_size": 70}
    decoder = transformers.GPT2Config(**sizes, bos_token_id=2, eos_token_id=3)
    return joined(folder, encoder, decoder, 2, 3, 0)


def t5gemma(folder, sharpness=3, **changes):
    """Its caps are low enough to change every result."""
    pairs = tokenizers.SentencePieceBPETokenizer()
    pairs.train_from_iterator(SAMPLE, vocab_size=150, show_progress=False)
    trained = json.loads(pairs.to_str())["model"]
    controls = "<pad>", "<eos>", "<bos>", "<unk>", "<mask>"
    pieces = dict.fromkeys([*controls, *(f"<0x{n:02X}>" for n in range(256)), *trained["vocab"]])
    vocab, merges = {p: i for i, p in enumerate(pieces)}, list(map(tuple, trained["merges"]))
    transformers.GemmaTokenizer(vocab=vocab, merges=merges).save_pretrained(folder)
    both = {"vocab_size": len(vocab), "num_hidden_layers": 2, "sliding_window": 80}
    both |= {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 6.0} | changes
    names = "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"
    names += "intermediate_size", "query_pre_attn_scalar"
    encoder, decoder = (
        both | dict(zip(names, sizes, strict=True))
        for sizes in [(36, 3, 3, 12, 48, 20), (24, 4, 2, 8, 40, 5)]
    )
    config = transformers.T5GemmaConfig(encoder=encoder, decoder=decoder, vocab_size=len(vocab))
    return save(transformers.T5GemmaForConditionalGeneration(config), folder, sharpness)


# name: (what writes it into a folder, keywords for export)
ARCHITECTURES = {
    "t5gemma": (t5gemma, {}),
    "plbart": (plbart, {"source_lang": "java", "target_lang": "python"}),
    "mvp": (lambda folder: like_bart(folder, "Mvp", decoder_attention_heads=2), {}),
    "blenderbot": (lambda folder: like_bart(folder, "Blenderbot", "BlenderbotTokenizer"), {}),
    "fsmt": (fsmt, {}),
    "bert": (bert, {}),
    "roberta": (roberta, {}),
    "bert-to-gpt2": (bert_to_gpt2, {}),
}


@torch.no_grad()
def generated(folder, sources, special, **search):
    """Plain `generate()` on each source alone, under the checkpoint's own generation config."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    outputs = []
    for ids in map(torch.tensor, ([source] for source in sources)):
        given = {"attention_mask": torch.ones_like(ids), "decoder_start_token_id": special.start}
        [[_, *output]] = model.generate(ids, **given, **search).tolist()
        outputs.append(output[:-1] if output[-1] in special.end else output)
    return outputs


def some_sources():
    """None holds a padding id, to which some of these models give no position."""
    return [[max(i, 5) for i in ids] for ids in tiny.sources(6, 60)]
