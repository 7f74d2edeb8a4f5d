"""Marian, as in OPUS-MT: a SentencePiece model for each side, with ids from `vocab.json`."""

import re
from typing import Any

import torch

from seqport.bundle.manifest import Languages
from seqport.model.config import Config
from seqport.model.importers import bart
from seqport.model.importers.hub import Repository
from seqport.model.importers.huggingface import Family
from seqport.model.importers.tokenization import Packed, TextSide, pack_pieces
from seqport.model.positions import sinusoids
from seqport.model.weights import Weights
from seqport.options import ImportOptions

_TAG = re.compile(r">>(.+)<<")


def _config(theirs: Any) -> Config:
    shared = theirs.share_encoder_decoder_embeddings
    return bart.common_config(
        theirs, target_vocab=theirs.vocab_size if shared else theirs.decoder_vocab_size
    )


def _weights(theirs: Weights, config: Config) -> Weights:
    """A checkpoint may hold its position tables. If not, all the sines precede all the cosines."""
    weights = bart.common_weights(theirs, config)
    waves = sinusoids(config.max_positions or 0, config.d_model)
    table = torch.cat([waves[:, 0::2], waves[:, 1::2]], dim=1)
    return weights | {n: weights.get(n, table)[None] for n in (f"{s}.pos.pe" for s in bart.STACKS)}


def _text(repository: Repository, config: Config, options: ImportOptions) -> TextSide:
    tokenizer = repository.tokenizer
    source_ids = tokenizer.encoder
    target_ids = tokenizer.target_encoder if tokenizer.separate_vocabs else source_ids
    tags = {found[1]: i for piece, i in source_ids.items() if (found := _TAG.fullmatch(piece))}

    def side(name: str, ids: dict[str, int], size: int) -> Packed:
        controls = {
            i for p, i in ids.items() if p in tokenizer.all_special_tokens or _TAG.fullmatch(p)
        }
        model = repository.require(f"{name}.spm").read_bytes()
        return pack_pieces(name, model, ids, controls, size)

    return TextSide(
        source=side("source", source_ids, config.source_vocab),
        target=side("target", target_ids, config.target_vocab),
        before_source=(),
        after_source=(tokenizer.eos_token_id,),
        languages=Languages(tags, "none", "source") if tags else None,
        prefix=options.prefix or "",
        source_lang=options.source_lang or tokenizer.source_lang,
        # With tags, the saved target is a group of languages, and a line may bring its own tag.
        target_lang=options.target_lang or (None if tags else tokenizer.target_lang),
    )


FAMILY = Family(_config, _weights, _text)
