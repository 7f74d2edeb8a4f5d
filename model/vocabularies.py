"""Describing a user's vocabulary file: its kind, its size and its special ids."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import tokenizers
from sentencepiece import SentencePieceProcessor

from seqport.bundle.manifest import AddedToken, Vocabulary, VocabularyKind
from seqport.errors import SeqportError, reading
from seqport.text.lines import read_lines

_SPELLINGS = {
    "start": ("<s>", "<bos>", "<sos>", "[bos]", "[sos]", "[cls]"),
    "end": ("</s>", "<eos>", "[eos]", "[sep]"),
    "pad": ("<pad>", "[pad]", "<blank>"),
    "unknown": ("<unk>", "[unk]"),
}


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

    def entry(self, stem: str, size: int) -> Vocabulary:
        """Its entry in a manifest, for a model with `size` embeddings."""
        if self.kind == "ids":
            return Vocabulary("ids", size)
        unknown = self.roles.get("unknown")
        reserved = {*self.roles.values(), *(i for side in self.markers or () for i in side)}
        controls = tuple(sorted(reserved - {unknown}))
        added = tuple(token for token in self.added_tokens if token.id not in reserved)
        return Vocabulary(self.kind, size, stem + self.suffix, unknown, controls, None, added)


def read_vocabulary(path: Path) -> VocabularyFile:
    readers: dict[str, Callable[[Path], VocabularyFile]] = {
        ".model": _sentencepiece,
        ".spm": _sentencepiece,
        ".json": _tokenizer_json,
    }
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
    content = "".join(f"{word}\n" for word in words).encode()
    roles = _roles((word, i) for i, word in enumerate(words))
    return VocabularyFile("words", ".txt", content, len(words), roles)


def _roles(entries: Iterable[tuple[str, int]]) -> dict[str, int]:
    role_of = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
    by_id = sorted(entries, key=lambda entry: -entry[1])  # so that the lowest id wins
    return {role_of[token.lower()]: i for token, i in by_id if token.lower() in role_of}
