"""A checkpoint of OPUS-MT's shape, with seeded random weights."""

import io
import itertools
import json
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

NAME = "marian-random"
_IDS = 58_101
_TRAINED_PIECES = 8000  # or as many as the corpus gives
_EACH_STACK = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}


def checkpoint(output: Path, corpus: list[str]) -> Path:
    folder = output / NAME
    if not (folder / "model.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        _write_tokenizer(folder, corpus)
        _write_model(folder)
    return folder


def _write_tokenizer(folder: Path, corpus: list[str]) -> None:
    """As in OPUS-MT, the end and unknown tokens come first, and the padding token last."""
    proto = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=proto,
        vocab_size=_TRAINED_PIECES,
        hard_vocab_limit=False,
        character_coverage=1.0,
        eos_id=0,
        unk_id=1,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    for side in "source", "target":
        (folder / f"{side}.spm").write_bytes(proto.getvalue())
    model = SentencePieceProcessor(model_proto=proto.getvalue())
    pieces = [model.id_to_piece(i) for i in range(len(model))]
    pieces += [f"▁unused{i}" for i in range(len(pieces), _IDS - 1)]
    vocabulary = {piece: i for i, piece in enumerate([*pieces, "<pad>"])}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "tokenizer_config.json").write_text('{"source_lang": "en", "target_lang": "de"}')


def _write_model(folder: Path) -> None:
    import torch
    import transformers

    stacks = itertools.product(("encoder", "decoder"), _EACH_STACK.items())
    sizes: dict[str, Any] = {f"{stack}_{name}": size for stack, (name, size) in stacks}
    config = transformers.MarianConfig(
        vocab_size=_IDS,
        d_model=512,
        max_position_embeddings=512,
        activation_function="swish",
        scale_embedding=True,
        eos_token_id=0,
        pad_token_id=_IDS - 1,
        decoder_start_token_id=_IDS - 1,
        **sizes,
    )
    torch.manual_seed(0)
    model = transformers.MarianMTModel(config)
    model.generation_config.max_length = 32  # random weights never end, and export translates
    model.save_pretrained(folder)
