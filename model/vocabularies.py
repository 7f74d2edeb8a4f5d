"""Describing a user's vocabulary: its kind, its size and its special ids."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tokenizers
from sentencepiece import SentencePieceProcessor

from seqport.bundle.manifest import AddedToken, Vocabulary, VocabularyKind
from seqport.errors import SeqportError, reading
from seqport.text.lines import read_lines

PIECES = ".pieces.json"
_SPELLINGS = {
    "start": ("<s>", "<bos>", "<sos>", "[bos]", "[sos]", "[cls]"),
    "end": ("</s>", "<eos>", "[eos]", "[sep]"),
    "pad": ("<pad>", "[pad]", "<blank>"),
    "unknown": ("<unk>", "[unk]"),
}


@dataclass(frozen=True)
class TokenList:
    """A vocabulary as OpenNMT and fairseq keep it: the tokens, in the order of their ids.

    Text is split by the `sentencepiece` model, whatever its own ids, or else at white space.
    A source gets the tokens `before` and `after` around it, and no others.
    """

    tokens: Sequence[str]
    sentencepiece: str | os.PathLike[str] | None = None
    before: Sequence[str] = ()
    after: Sequence[str] = ()


@dataclass(frozen=True)
class VocabularyFile:
    kind: VocabularyKind
    suffix: str
    content: bytes
    size: int
    roles: dict[str, int]  # the start, end, pad and unknown ids that it names
    added_tokens: tuple[AddedToken, ...] = ()
    markers: tuple[list[int], list[int]] | None = None  # what it puts around a text, if it says
    encode: Callable[[str], list[int]] | None = None  # by its own library, without markers
    decode: Callable[[list[int]], str] | None = None
    pieces: Sequence[str] = ()  # by id, where a SentencePiece model's own ids are not the model's

    def files(self, stem: str) -> dict[str, bytes]:
        files = {stem + self.suffix: self.content} if self.content else {}
        if self.pieces:
            files[stem + PIECES] = json.dumps(list(self.pieces), ensure_ascii=False).encode()
        return files

    def entry(self, stem: str, size: int) -> Vocabulary:
        """Its entry in a manifest, for a model with `size` embeddings."""
        if self.kind == "ids":
            return Vocabulary("ids", size)
        unknown = self.roles.get("unknown")
        reserved = {*self.roles.values(), *(i for side in self.markers or () for i in side)}
        controls = tuple(sorted(reserved - {unknown}))
        added = tuple(token for token in self.added_tokens if token.id not in reserved)
        table = stem + PIECES if self.pieces else None
        return Vocabulary(self.kind, size, stem + self.suffix, unknown, controls, table, added)


def read_vocabulary(given: str | Path | TokenList) -> VocabularyFile:
    if isinstance(given, TokenList):
        return _token_list(given)
    readers: dict[str, Callable[[Path], VocabularyFile]] = {
        ".model": _sentencepiece,
        ".spm": _sentencepiece,
        ".json": _tokenizer_json,
    }
    path = Path(given)
    return readers.get(path.suffix.lower(), _word_list)(path)


def _sentencepiece(path: Path) -> VocabularyFile:
    with reading(path, "a SentencePiece model"):
        content = path.read_bytes()
        pieces = SentencePieceProcessor()
        pieces.LoadFromSerializedProto(content)
    ids = pieces.bos_id(), pieces.eos_id(), pieces.pad_id(), pieces.unk_id()
    roles = {role: i for role, i in zip(_SPELLINGS, ids, strict=True) if i >= 0}
    details = roles, (), None, pieces.encode, pieces.decode
    return VocabularyFile("sentencepiece", ".model", content, len(pieces), *details)


def _tokenizer_json(path: Path) -> VocabularyFile:
    with reading(path, "a tokenizer.json"):
        text = path.read_text(encoding="utf-8-sig")
        tokenizer = tokenizers.Tokenizer.from_str(text)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        vocabulary = tokenizer.get_vocab()
        probe = tokenizer.encode(max(vocabulary, key=str.isalnum))
    roles, model = _roles(vocabulary.items()), json.loads(text)["model"]
    if (unknown := vocabulary.get(model.get("unk_token"), model.get("unk_id"))) is not None:
        roles["unknown"] = unknown
    added = tuple(
        AddedToken(i, token.content, token.special, token.lstrip, token.rstrip)
        for i, token in sorted(tokenizer.get_added_tokens_decoder().items())
    )
    body = [i for i, sequence in enumerate(probe.sequence_ids) if sequence is not None]
    markers = (probe.ids[: body[0]], probe.ids[body[-1] + 1 :]) if body else ([], [])
    size, declared = max(vocabulary.values()) + 1, markers if any(markers) else None

    def encode(line: str) -> list[int]:
        return list(tokenizer.encode(line, add_special_tokens=False).ids)

    details = added, declared, encode, tokenizer.decode
    return VocabularyFile("tokenizers", ".json", text.encode(), size, roles, *details)


def _word_list(path: Path) -> VocabularyFile:
    words = [line.strip(" \t") for line in read_lines(path)]
    while words and not words[-1]:
        words.pop()
    lines: dict[str, int] = {}
    for line, word in enumerate(words, 1):
        if "\t" in word or " " in word:
            raise SeqportError(f"{path}, line {line}: a word list has one word a line")
        if word and lines.setdefault(word, line) != line:
            raise SeqportError(f"{path}, line {line}: {word!r:.40} is also on line {lines[word]}")
    return _words(words)


def _words(words: Sequence[str]) -> VocabularyFile:
    content = "".join(f"{word}\n" for word in words).encode()
    roles = _roles((word, i) for i, word in enumerate(words))
    return VocabularyFile("words", ".txt", content, len(words), roles)


def _token_list(given: TokenList) -> VocabularyFile:
    ids: dict[str, int] = {}
    for i, token in enumerate(given.tokens):
        if not isinstance(token, str) or ids.setdefault(token, i) != i:
            raise SeqportError(f"a TokenList holds each token once, as text; see {token!r:.40}")
    if absent := [token for token in (*given.before, *given.after) if token not in ids]:
        raise SeqportError(f"a TokenList's marker {absent[0]!r:.40} is not among its tokens")
    markers = [ids[token] for token in given.before], [ids[token] for token in given.after]
    words = replace(_words(list(ids)), markers=markers)
    if given.sentencepiece is None:
        # Text is split at white space, so it never gives a token that holds some.
        if spaced := [token for token in ids if len(token.split()) > 1 or "\n" in token]:
            raise SeqportError(f"{spaced[0]!r:.40} is not one word; give a sentencepiece model")
        return words
    if "unknown" not in words.roles:
        raise SeqportError("a TokenList needs <unk>, for the pieces that it lacks")
    model = _sentencepiece(Path(given.sentencepiece))
    return replace(words, kind=model.kind, suffix=".model", content=model.content, pieces=list(ids))


def _roles(entries: Iterable[tuple[str, int]]) -> dict[str, int]:
    role_of = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
    by_id = sorted(entries, key=lambda entry: -entry[1])  # so that the lowest id wins
    return {role_of[token.lower()]: i for token, i in by_id if token.lower() in role_of}
