"""Marian, as in OPUS-MT: a SentencePiece model for each side, with ids from `vocab.json`."""

import dataclasses
import re
from typing import Any

import torch

from seqport.bundle.manifest import Languages
from seqport.model.config import Config
from seqport.model.importers import bart
from seqport.model.importers.huggingface import Family
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import (
    TextSide,
    base_vocabulary,
    first_faithful,
    pack_pieces,
    require_embeddings,
)
from seqport.model.positions import sinusoids
from seqport.model.weights import Weights
from seqport.options import ImportOptions
from seqport.text.languages import is_language, two_letter_codes

_TAG = re.compile(r">>(.+)<<")
# OPUS-MT's Chinese sources are in both scripts.
_BOTH_SCRIPTS = {"zho": ("zho", "zho_Hant")}


def _config(theirs: Any) -> Config:
    shared = theirs.share_encoder_decoder_embeddings
    return bart.common_config(
        theirs, target_vocab=theirs.vocab_size if shared else theirs.decoder_vocab_size
    )


def weights_with_waves(theirs: Weights, config: Config) -> Weights:
    """A checkpoint may hold its position tables. If not, all the sines precede all the cosines."""
    weights = bart.common_weights(theirs, config)
    waves = sinusoids(config.max_positions or 0, config.d_model)
    table = torch.cat([waves[:, 0::2], waves[:, 1::2]], dim=1)
    return weights | {n: weights.get(n, table)[None] for n in (f"{s}.pos.pe" for s in bart.STACKS)}


def _text(pretrained: Pretrained, config: Config, options: ImportOptions) -> TextSide:
    tokenizer = pretrained.tokenizer
    tags = {m[1]: i for piece, i in tokenizer.get_vocab().items() if (m := _TAG.fullmatch(piece))}
    base = base_vocabulary(pretrained, config.source_vocab, tags.values())
    sides = {"source": (tokenizer.encoder, base), "target": (tokenizer.encoder, base)}
    if tokenizer.separate_vocabs:
        ids, size = tokenizer.target_encoder, config.target_vocab
        controls = (
            i for piece, i in ids.items() if piece in (tokenizer.eos_token, tokenizer.pad_token)
        )
        added = (token for token in base.added_tokens if token.id < size)
        changes: Any = {"control_ids": tuple(sorted(controls)), "added_tokens": tuple(added)}
        sides["target"] = ids, dataclasses.replace(base, size=size, **changes)
    packed = {}
    for name, (ids, own) in sides.items():
        require_embeddings(pretrained, ids.values(), own.size)
        model = pretrained.tokenizer_files.require(f"{name}.spm").read_bytes()
        packed[name] = pack_pieces(name, model, ids, own)
    sources = _source_languages(pretrained)
    # With tags, the saved target is a group of languages, and a line may bring its own tag.
    targets = list(tags) or [tokenizer.target_lang]
    return TextSide(
        source=first_faithful(pretrained, [packed["source"]]),
        target=packed["target"],
        before_source=(),
        after_source=(tokenizer.eos_token_id,),
        languages=Languages(tags, "none", "source") if tags else None,
        prefix=options.prefix or "",
        source_lang=options.source_lang or (None if sources else tokenizer.source_lang),
        target_lang=options.target_lang or (None if targets[1:] else targets[0]),
        source_langs=sources or _BOTH_SCRIPTS.get(tokenizer.source_lang, ()),
    )


def _source_languages(pretrained: Pretrained) -> tuple[str, ...]:
    """List them if the saved source is a group, such as `mul`, `ROMANCE` or `de+nl`.

    Only the model's card knows a group's members. Without one, any language may be among them.
    """
    saved = pretrained.tokenizer.source_lang
    if not saved or is_language(saved):
        return ()
    if "+" in saved:
        return tuple(saved.split("+"))
    listed = tuple(filter(is_language, pretrained.card_languages()))
    return listed if listed[1:] else two_letter_codes()


FAMILY = Family(_config, weights_with_waves, _text)
