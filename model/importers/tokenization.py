"""A Hugging Face tokenizer in a form that runs without Transformers, and from C if it can."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from seqport.bundle.manifest import AddedToken, Languages, Vocabulary
from seqport.errors import SeqportError
from seqport.model.importers import generation, sentencepieces
from seqport.model.importers.pretrained import Pretrained
from seqport.text.tokenizers import open_tokenizer

_MODELS = "spiece.model", "sentencepiece.bpe.model"
_CODE = re.compile(r"__(\w+)__|([a-z]{2,3}[_-][A-Z][\w-]*)")  # __de__, de_DE, gsw_Latn_BE
_MADLAD_TAG = re.compile(r"<2(\w[\w-]*)>")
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


def shared_text(pretrained: Pretrained, size: int, **rest: Any) -> TextSide:
    """For one vocabulary on both sides. The tokenizer shows where it puts markers and tags."""
    tokenizer = pretrained.tokenizer
    whole, body = tokenizer("a").input_ids, _ids_of(tokenizer, "a")
    at = next(i for i in range(len(whole)) if whole[i : i + len(body)] == body)
    before, after = tuple(whole[:at]), tuple(whole[at + len(body) :])
    named = rest["source_lang"], rest["target_lang"]
    languages = _languages(tokenizer, bool(before), named)
    base = base_vocabulary(
        pretrained, size, [*before, *after, *(languages.ids.values() if languages else ())]
    )
    packed = first_faithful(pretrained, _forms(pretrained, base))
    sides: dict[str, Any] = {"source": packed, "target": packed}
    return TextSide(**sides, before_source=before, after_source=after, languages=languages, **rest)


def base_vocabulary(pretrained: Pretrained, size: int, markers: Iterable[int]) -> Vocabulary:
    """Sort the tokenizer's own tokens into control ids, which text never gives, and added ones."""
    tokenizer, settings = pretrained.tokenizer, generation.read_settings(pretrained)
    start, end = generation.start_and_end(settings, pretrained)
    usual = tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id
    stated = {settings.get("bos_token_id"), settings.get("pad_token_id")}
    usual += tuple(stated & tokenizer.added_tokens_decoder.keys())
    controls, unknown = {start, *end, *markers, *usual} - {None}, tokenizer.unk_token_id
    others = {
        i: t for i, t in tokenizer.added_tokens_decoder.items() if i not in {*controls, unknown}
    }
    # A tokenizer may list sentinels or a mask that its model never had.
    stock = re.compile(r"<(extra_id_\d+|mask\w*|unk_\d+)>")
    if lacking := [
        t.content for i, t in others.items() if i >= size and not stock.fullmatch(t.content)
    ]:
        raise SeqportError(
            f"{pretrained}: the model's {size} embeddings have no row for the tokenizer's "
            f"{lacking[0]!r:.40}; were they resized before saving?"
        )
    added = (
        AddedToken(i, t.content, t.special or i in tokenizer.all_special_ids, t.lstrip, t.rstrip)
        for i, t in sorted(others.items())
        if i < size
    )
    return Vocabulary(
        "ids",
        size,
        unknown_id=unknown,
        control_ids=tuple(sorted(i for i in controls - {unknown} if i < size)),
        added_tokens=tuple(added),
        clean_up_spaces=_cleans_up_spaces(tokenizer),
    )


def _cleans_up_spaces(tokenizer: Any) -> bool:
    """Some versions of Transformers ignore the setting for some kinds of fast tokenizer."""
    if not (tokenizer.clean_up_tokenization_spaces and tokenizer.is_fast):
        return bool(tokenizer.clean_up_tokenization_spaces)
    return " ." not in tokenizer.decode(_ids_of(tokenizer, "a . b"))


def pack_pieces(stem: str, model: bytes, ids: dict[str, int], base: Vocabulary) -> Packed:
    """A SentencePiece model with the model's id for each piece."""
    from sentencepiece import SentencePieceProcessor

    reserved = {*base.control_ids, *(token.id for token in base.added_tokens if token.is_markup)}
    model = sentencepieces.without(model, {piece for piece, i in ids.items() if i in reserved})
    own, files = SentencePieceProcessor(model_proto=model), {f"{stem}.model": model}
    not_pieces = reserved | {token.id for token in base.added_tokens}
    ordinary = {piece: i for piece, i in ids.items() if i not in not_pieces}
    table, unknown = None, ids[own.id_to_piece(own.unk_id())]
    if any(i >= len(own) or own.id_to_piece(i) != piece for piece, i in ordinary.items()):
        table, by_id = f"{stem}.pieces.json", {i: piece for piece, i in ids.items()}
        pieces = [by_id.get(i, "") for i in range(max(by_id) + 1)]
        files[table] = json.dumps(pieces, ensure_ascii=False).encode()
    changes: dict[str, Any] = {"file": f"{stem}.model", "pieces": table, "unknown_id": unknown}
    return Packed(dataclasses.replace(base, kind="sentencepiece", **changes), files)


def first_faithful(pretrained: Pretrained, forms: Iterable[Packed]) -> Packed:
    """Find a form that gives the tokenizer's ids and text, on probes and on every added token."""
    failure = "has no form that seqport reads"
    for packed in forms:
        if (failure := _difference(pretrained.tokenizer, packed)) == "":
            return packed
    raise SeqportError(f"{pretrained}: seqport cannot reproduce this tokenizer, which {failure}")


def _difference(tokenizer: Any, packed: Packed) -> str:
    ours = open_tokenizer(packed.files, packed.vocabulary)
    added = (token.text for token in packed.vocabulary.added_tokens)
    trials = (f"{token}a {token} b{token}c{token} {token}" for token in added)
    for text in *_PROBES, *trials:
        if ours.encode(text) != (ids := _ids_of(tokenizer, text)):
            return f"gives other ids for {text!r:.60}"
        is_one_vocabulary = not getattr(tokenizer, "separate_vocabs", False)
        if (
            is_one_vocabulary
            and ours.decode(ids).strip() != tokenizer.decode(ids, skip_special_tokens=True).strip()
        ):
            return f"gives other text for the ids of {text!r:.60}"
    return ""


def _forms(pretrained: Pretrained, base: Vocabulary) -> Iterator[Packed]:
    tokenizer = pretrained.tokenizer
    if type(tokenizer).__name__ == "ByT5Tokenizer":
        yield Packed(dataclasses.replace(base, kind="bytes"), {})
        return
    ids = tokenizer.get_vocab()
    reserved = {
        *tokenizer.added_tokens_decoder,
        *getattr(tokenizer, "lang_code_to_id", {}).values(),
    }
    if (highest := max(i for i in ids.values() if i not in reserved)) >= base.size:
        raise SeqportError(
            f"{pretrained}: the tokenizer has ids up to {highest}, the model {base.size}"
        )
    ids = {piece: i for piece, i in ids.items() if i < base.size}
    backend = getattr(tokenizer, "backend_tokenizer", None)
    definition = backend.to_str() if backend else None
    models = [path.read_bytes() for path in map(pretrained.tokenizer_files.find, _MODELS) if path]
    for model in filter(
        None, [*models, definition and sentencepieces.rebuild(json.loads(definition))]
    ):
        yield pack_pieces("tokenizer", model, ids, _with_spaces(tokenizer, base, ids.get("\u2581")))
    if definition:
        entry = dataclasses.replace(base, kind="tokenizers", file="tokenizer.json")
        yield Packed(entry, {"tokenizer.json": definition.encode()})


def _with_spaces(tokenizer: Any, base: Vocabulary, space_id: int | None) -> Vocabulary:
    """SentencePiece drops the space before an added token. Some tokenizers keep it, before some."""
    added = tuple(
        dataclasses.replace(t, lstrip=_ids_of(tokenizer, f"a {t.text}")[-2:] != [space_id, t.id])
        for t in base.added_tokens
    )
    return dataclasses.replace(base, added_tokens=added, space_id=space_id)


def _ids_of(tokenizer: Any, text: str) -> list[int]:
    return list(tokenizer(text, add_special_tokens=False).input_ids)


def _languages(tokenizer: Any, tag_first: bool, named: Iterable[str | None]) -> Languages | None:
    """An added token is a tag if it looks like a code, or if the user names it as a language."""
    if not hasattr(tokenizer, "src_lang"):
        tags = {
            m[1]: i
            for piece, i in tokenizer.get_vocab().items()
            if (m := _MADLAD_TAG.fullmatch(piece))
        }
        if not tags:
            return None
        before = _ids_of(tokenizer, f"<2{min(tags)}>")[:-1]
        return Languages(dict(sorted(tags.items())), "none", "source", ("<2", ">"), tuple(before))
    tags = dict(getattr(tokenizer, "lang_code_to_id", {}))
    for i, token in tokenizer.added_tokens_decoder.items():
        if found := _CODE.fullmatch(token.content):
            tags[found[1] or found[2]] = i
        elif token.content in named or (
            token.special and re.fullmatch(r"[a-z]{2,3}(_\w+)?", token.content)
        ):
            tags[token.content] = i
    # The first mBART alone starts its decoder with the tag.
    starts = type(tokenizer).__name__.startswith("MBartTokenizer")
    return (
        Languages(tags, "first" if tag_first else "last", "start" if starts else "forced")
        if tags
        else None
    )
