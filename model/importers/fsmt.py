"""FSMT's tokenizer: Moses and byte pairs, with a vocabulary for each side."""

import dataclasses
import json
from typing import Any

from seqport.model.config import Config
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import (
    Packed,
    TextSide,
    base_vocabulary,
    first_faithful,
    require_embeddings,
)
from seqport.options import ImportOptions


def is_moses(tokenizer: Any) -> bool:
    return type(tokenizer).__name__ == "FSMTTokenizer"


def text(pretrained: Pretrained, config: Config, options: ImportOptions) -> TextSide:
    tokenizer = pretrained.tokenizer
    end = (tokenizer.sep_token_id,)
    base = base_vocabulary(pretrained, config.source_vocab, end)
    merges = [pair for pair in sorted(tokenizer.bpe_ranks, key=tokenizer.bpe_ranks.get) if pair[1:]]

    def pack(side: str, language: str, pieces: dict[int, str], **changes: Any) -> Packed:
        vocabulary = dataclasses.replace(base, kind="moses", file=f"{side}.json", **changes)
        require_embeddings(pretrained, pieces, vocabulary.size)
        stored = {
            "language": language,
            "lower_case": tokenizer.do_lower_case,
            "pieces": [pieces.get(i, "") for i in range(max(pieces) + 1)],
            "merges": merges,
        }
        return Packed(vocabulary, {f"{side}.json": json.dumps(stored, ensure_ascii=False).encode()})

    source = pack("source", tokenizer.src_lang, {i: p for p, i in tokenizer.encoder.items()})
    target = pack(
        "target", tokenizer.tgt_lang, tokenizer.decoder, size=config.target_vocab, added_tokens=()
    )
    return TextSide(
        source=first_faithful(pretrained, [source], target),
        target=target,
        before_source=(),
        after_source=end,
        prefix=options.prefix or "",
        source_lang=options.source_lang or tokenizer.src_lang,
        target_lang=options.target_lang or tokenizer.tgt_lang,
    )
