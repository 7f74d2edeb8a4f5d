"""A Hugging Face tokenizer in a form that runs without Transformers, and from C if it can."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from seqport.bundle.manifest import AddedToken, Languages, Vocabulary
from seqport.errors import SeqportError
from seqport.model.config import Config
from seqport.model.importers import generation, sentencepieces, tags
from seqport.model.importers.pretrained import Pretrained
from seqport.model.vocabularies import PIECES
from seqport.options import ImportOptions
from seqport.text.languages import is_language
from seqport.text.tokenizers import open_tokenizer

_MODELS = "spiece.model", "sentencepiece.bpe.model", "tokenizer.model"
_PROBES = (
    "The committee's 3,500-page report (2nd ed.) wasn't read: \"too long\", they said.",
    "Größere Äpfel coûtent 12,50 € — ¿verdad?",
    "Привет, мир! Γειά σου. مرحبا",
    "東京タワーは高さ333mです。你好，世界 🙂",
    "ﬁne ＷＩＤＥ x² a_b@c.org/d?e=1",
)


class Irreproducible(SeqportError):
    """A tokenizer does something that no kind of vocabulary in a bundle does."""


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
    source_langs: tuple[str, ...] = ()


def saved_text(pretrained: Pretrained, config: Config, options: ImportOptions) -> TextSide:
    """Multilingual models take the languages that their tokenizer was saved with, if any."""
    saved = pretrained.tokenizer_files.read_json("tokenizer_config.json")
    return shared_text(
        pretrained,
        config.source_vocab,
        prefix=options.prefix or "",
        source_lang=options.source_lang or saved.get("src_lang"),
        target_lang=options.target_lang or saved.get("tgt_lang"),
    )


def shared_text(pretrained: Pretrained, size: int, **rest: Any) -> TextSide:
    """For one vocabulary on both sides. The tokenizer shows where it puts markers and tags."""
    tokenizer = pretrained.tokenizer
    whole, body = tokenizer("a").input_ids, _ids_of(tokenizer, "a")
    at = next(i for i in range(len(whole)) if whole[i : i + len(body)] == body)
    before, after = tuple(whole[:at]), tuple(whole[at + len(body) :])
    named = rest["source_lang"], rest["target_lang"]
    languages = tags.read_tags(pretrained, bool(before), bool(after[1:]), named)
    markers = [*before, *after, *(languages.ids.values() if languages else ())]
    if tokenizer.unk_token_id in markers and tokenizer.unk_token_id != tokenizer.eos_token_id:
        raise SeqportError(
            f"{pretrained}: its tokenizer lacks a language tag or marker that it puts around a "
            "source; name a model that has the whole tokenizer.json with --tokenizer"
        )
    if languages and languages.source_tag == "none":  # it reads whatever it can write
        rest["source_langs"] = tuple(filter(is_language, languages.ids))
    base = base_vocabulary(pretrained, size, markers)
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
    usual += tuple(set(tokenizer.all_special_ids) - tokenizer.added_tokens_decoder.keys())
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


def require_embeddings(pretrained: Pretrained, ids: Iterable[int], size: int) -> None:
    if (highest := max(ids)) >= size:
        raise SeqportError(f"{pretrained}: the tokenizer has ids up to {highest}, the model {size}")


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
        table, by_id = stem + PIECES, {i: piece for piece, i in ids.items()}
        pieces = [by_id.get(i, "") for i in range(max(by_id) + 1)]
        files[table] = json.dumps(pieces, ensure_ascii=False).encode()
    changes: dict[str, Any] = {"file": f"{stem}.model", "pieces": table, "unknown_id": unknown}
    return Packed(dataclasses.replace(base, kind="sentencepiece", **changes), files)


def first_faithful(
    pretrained: Pretrained, forms: Iterable[Packed], target: Packed | None = None
) -> Packed:
    """Find a form that gives the tokenizer's ids and text, on probes and on every added token.

    Text comes from the `target` vocabulary, if that is another.
    """
    failure = "has no form that seqport reads"
    for packed in forms:
        if (failure := _difference(pretrained.tokenizer, packed, target)) == "":
            return packed
    raise Irreproducible(f"{pretrained}: seqport cannot reproduce this tokenizer, which {failure}")


def _difference(tokenizer: Any, packed: Packed, target: Packed | None) -> str:
    ours = open_tokenizer(packed.files, packed.vocabulary)
    decode = (open_tokenizer(target.files, target.vocabulary) if target else ours).decode
    added = (token.text for token in packed.vocabulary.added_tokens)
    trials = (f"{token}a {token} b{token}c{token} {token}" for token in added)
    for text in *_PROBES, *trials:
        if ours.encode(text) != (ids := _ids_of(tokenizer, text)):
            return f"gives other ids for {text!r:.60}"
        ids = [i for i in ids if not target or i < target.vocabulary.size]
        is_one_vocabulary = not getattr(tokenizer, "separate_vocabs", False)
        if (
            is_one_vocabulary
            and decode(ids).strip() != tokenizer.decode(ids, skip_special_tokens=True).strip()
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
    require_embeddings(pretrained, (i for i in ids.values() if i not in reserved), base.size)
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
