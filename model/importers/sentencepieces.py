"""Making and editing SentencePiece models, which the C library can read."""

import base64
import re
from collections.abc import Collection
from typing import Any

from sentencepiece import sentencepiece_model_pb2

_PROTO: Any = sentencepiece_model_pb2.ModelProto
_KINDS = _PROTO.SentencePiece


def without(model: bytes, pieces: Collection[str]) -> bytes:
    """Return a model that never finds these pieces in text, and numbers the rest as before."""
    proto = _PROTO.FromString(model)
    findable = _KINDS.NORMAL, _KINDS.USER_DEFINED
    unwanted = [each for each in proto.pieces if each.piece in pieces and each.type in findable]
    for each in unwanted:
        each.type = _KINDS.UNUSED
    return bytes(proto.SerializeToString()) if unwanted else model


def rebuild(definition: dict[str, Any]) -> bytes | None:
    """Return the model that a `tokenizer.json` was converted from, if it may have been."""
    model, normalizer, proto = definition["model"], definition["normalizer"] or {}, _PROTO()
    steps = str([definition["pre_tokenizer"], normalizer])
    if model["type"] == "Unigram" and model["unk_id"] is not None:
        scored, unknown = model["vocab"], model["vocab"][model["unk_id"]][0]
    elif model["type"] == "BPE" and model["unk_token"] and "\u2581" in steps:
        proto.trainer_spec.model_type = proto.trainer_spec.BPE  # its pieces stand in merge order
        scored = [(piece, -i) for piece, i in sorted(model["vocab"].items(), key=lambda e: e[1])]
        unknown = model["unk_token"]
    else:
        return None
    proto.trainer_spec.byte_fallback = has_bytes = bool(model.get("byte_fallback"))
    for piece, score in scored:
        is_byte = has_bytes and re.fullmatch("<0x[0-9A-F]{2}>", piece)
        kind = _KINDS.UNKNOWN if piece == unknown else _KINDS.BYTE if is_byte else _KINDS.NORMAL
        proto.pieces.add(piece=piece, score=score, type=kind)
    for step in normalizer.get("normalizers", [normalizer]):
        if table := step.get("precompiled_charsmap"):
            proto.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return bytes(proto.SerializeToString())
