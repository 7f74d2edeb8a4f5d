"""A Hugging Face tokenizer in a form that runs without Transformers, and from C if it can."""

import base64
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seqport.bundle.manifest import Languages, Vocabulary
from seqport.errors import SeqportError
from seqport.model.importers.hub import Repository
from seqport.text.tokenizers import open_tokenizer

_MODELS = "spiece.model", "sentencepiece.bpe.model"
_LANGUAGE_TAG = re.compile(r"[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}")
_PROBES = (
    "The committee's 3,500-page report (2nd ed.) wasn't read: \"too long\", they said.",
    "Größere Äpfel coûtent 12,50 € — ¿verdad?",
    "Привет, мир! Γειά σου. مرحبا",
    "東京タワーは高さ333mです。你好，世界 🙂",
    "ﬁne ＷＩＤＥ x² a_b@c.org/d?e=1",
)


@dataclass(frozen=True)
class Packed:
    vocabulary: Vocabulary
    files: dict[str, bytes]


@dataclass(frozen=True, kw_only=True)
class TextSide:
    """How a checkpoint turns text into ids."""

    source: Packed
    target: Packed
    before_source: tuple[int, ...]
    after_source: tuple[int, ...]
    languages: Languages | None = None
    prefix: str = ""
    source_lang: str | None = None
    target_lang: str | None = None


def shared_text(repository: Repository, size: int, **rest: Any) -> TextSide:
    """For one vocabulary on both sides. The tokenizer shows where it puts markers and tags."""
    tokenizer = repository.tokenizer
    packed = _first_faithful(repository, size)
    whole, body = (tokenizer("a", add_special_tokens=each).input_ids for each in (True, False))
    at = next(i for i in range(len(whole)) if whole[i : i + len(body)] == body)
    before, after = tuple(whole[:at]), tuple(whole[at + len(body) :])
    languages = None
    if tags := _language_ids(tokenizer):
        # The first mBART alone starts its decoder with the tag.
        starts = type(tokenizer).__name__.startswith("MBartTokenizer")
        place = "first" if before else "last"
        languages = Languages(tags, place, "start" if starts else "forced")  # type: ignore[arg-type]
    return TextSide(
        source=packed,
        target=packed,
        before_source=before,
        after_source=after,
        languages=languages,
        **rest,
    )


def pack_pieces(
    stem: str, model: bytes, ids: dict[str, int], controls: set[int], size: int
) -> Packed:
    """A SentencePiece model with the model's id for each piece."""
    from sentencepiece import SentencePieceProcessor

    if not 0 <= min(ids.values()) <= max(ids.values()) < size:
        raise SeqportError(f"the tokenizer has ids up to {max(ids.values())}, the model {size}")
    own, files = SentencePieceProcessor(model_proto=model), {f"{stem}.model": model}
    unknown = ids[own.id_to_piece(own.unk_id())]
    ordinary = {piece: i for piece, i in ids.items() if i not in controls}
    table = None
    if any(i >= len(own) or own.id_to_piece(i) != piece for piece, i in ordinary.items()):
        table, by_id = f"{stem}.pieces.json", {i: piece for piece, i in ids.items()}
        pieces = [by_id.get(i, "") for i in range(max(by_id) + 1)]
        files[table] = json.dumps(pieces, ensure_ascii=False).encode()
    silent = tuple(sorted(controls - {unknown}))
    return Packed(Vocabulary("sentencepiece", size, f"{stem}.model", unknown, silent, table), files)


def _first_faithful(repository: Repository, size: int) -> Packed:
    tokenizer = repository.tokenizer
    added = [t.content for t in tokenizer.added_tokens_decoder.values() if not t.special]
    texts = [*_PROBES, *(f"a{token} b" for token in added)]
    expected = [tokenizer(text, add_special_tokens=False).input_ids for text in texts]
    for packed in _forms(repository, size):
        ours = open_tokenizer(packed.files, packed.vocabulary)
        if [ours.encode(text) for text in texts] == expected:
            return packed
    raise SeqportError(f"{repository}: seqport cannot reproduce this tokenizer's ids")


def _forms(repository: Repository, size: int) -> Iterator[Packed]:
    tokenizer = repository.tokenizer
    controls = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    controls |= {*tokenizer.all_special_ids, *_language_ids(tokenizer).values()}
    ids = tokenizer.get_vocab()
    if max(ids.values()) >= size:  # tags or sentinels that the model never learned
        ids = {piece: i for piece, i in ids.items() if i < size or i not in controls}
        controls = {i for i in controls if i < size}
    if len(ids) > size:
        raise SeqportError(f"{repository}: the tokenizer has {len(ids)} entries, the model {size}")
    for path in filter(None, map(repository.find, _MODELS)):
        yield pack_pieces("tokenizer", path.read_bytes(), ids, controls, size)
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        definition = backend.to_str()
        if rebuilt := _rebuild(json.loads(definition), controls):
            yield pack_pieces("tokenizer", rebuilt, ids, controls, size)
        unknown = tokenizer.unk_token_id
        silent = tuple(sorted(controls - {unknown}))
        entry = Vocabulary("tokenizers", size, "tokenizer.json", unknown, silent)
        yield Packed(entry, {"tokenizer.json": definition.encode()})


def _rebuild(definition: dict[str, Any], controls: set[int]) -> bytes | None:
    """The SentencePiece model that a Unigram `tokenizer.json` was converted from."""
    from sentencepiece import sentencepiece_model_pb2

    model, normalizer = definition["model"], definition["normalizer"] or {}
    if model["type"] != "Unigram" or model["unk_id"] is None or model.get("byte_fallback"):
        return None
    proto: Any = sentencepiece_model_pb2.ModelProto()
    kinds = proto.SentencePiece
    for i, (piece, score) in enumerate(model["vocab"]):
        special = kinds.UNKNOWN if i == model["unk_id"] else kinds.CONTROL * (i in controls)
        proto.pieces.add(piece=piece, score=score, type=special or kinds.NORMAL)
    for step in normalizer.get("normalizers", [normalizer]):
        if table := step.get("precompiled_charsmap"):
            proto.normalizer_spec.precompiled_charsmap = base64.b64decode(table)
    return bytes(proto.SerializeToString())


def _language_ids(tokenizer: Any) -> dict[str, int]:
    tags = {t.content: i for i, t in tokenizer.added_tokens_decoder.items()}
    found = {tag: i for tag, i in tags.items() if _LANGUAGE_TAG.fullmatch(tag)}
    return (
        dict(getattr(tokenizer, "lang_code_to_id", {})) | found
        if hasattr(tokenizer, "src_lang")
        else {}
    )
