"""Text to ids and back. Text never yields a control id, and decoding never fails."""

import io
import itertools
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqport.arrays import Ids
from seqport.bundle.manifest import Vocabulary
from seqport.errors import SeqportError, reading
from seqport.text.added_tokens import AddedTokens
from seqport.text.lines import decode_line
from seqport.text.rules import RULES

Files = Mapping[str, bytes]  # by name

UNKNOWN = "\ufffd"
_MARK = -(2**40)  # stands for an unknown token that is to be shown
# What Transformers' `clean_up_tokenization_spaces` takes the spaces from, in this order.
CLEANED_UP: list[str] = RULES["cleanedUp"]


class Tokenizer(ABC):
    """`size` counts the ids that have text, apart from added tokens."""

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        self.vocabulary, self.size = vocabulary, size
        self.added = AddedTokens(vocabulary.added_tokens)
        self._silent = {vocabulary.unknown_id, *vocabulary.control_ids}
        self._all_spelled = {_MARK, *self.added.by_id}  # the ids that `_spelled` knows
        self._usually_spelled = {_MARK, *(t.id for t in vocabulary.added_tokens if not t.special)}

    def encode(self, text: str, trusted: int | None = None) -> list[int]:
        """Past the first `trusted` characters, a token such as `<formal>` is only text."""
        if not self.added.by_id:
            return self._encode(text)
        ids = []
        for plain, token in self.added.split(text, trusted):
            ids += self._encode(plain)
            if token and plain[-1:].isspace() and self.vocabulary.space_id is not None:
                ids.append(self.vocabulary.space_id)
            ids += [token.id] if token else []
        return ids

    def decode(
        self, ids: Ids, keep_special_tokens: bool = False, mark_unknown: bool = False
    ) -> str:
        added, size, silent = self.added.by_id, self.size, self._silent
        shown = self._all_spelled if keep_special_tokens else self._usually_spelled
        present = set(ids)
        hidden = {i for i in present if not 0 <= i < size or i in silent or i in added} - shown
        if mark_unknown and (unknown := self.vocabulary.unknown_id) in present:
            ids = [_MARK if i == unknown else i for i in ids]
        text = self._join(list(itertools.filterfalse(hidden.__contains__, ids)))
        return cleaned_up(text) if self.vocabulary.clean_up_spaces else text

    def _spelled(self, token_id: int) -> str | None:
        """Return the text of an id that is not the vocabulary's own."""
        added = self.added.by_id.get(token_id)
        return UNKNOWN if token_id == _MARK else added.text if added else None

    @abstractmethod
    def _encode(self, plain: str) -> list[int]: ...

    @abstractmethod
    def _join(self, ids: list[int]) -> str: ...


class SentencePieces(Tokenizer):
    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        from sentencepiece import SentencePieceProcessor

        with reading(path, "a SentencePiece model"):
            self._pieces = SentencePieceProcessor(model_proto=files[path.name])
        super().__init__(vocabulary, len(self._pieces))

    def _encode(self, plain: str) -> list[int]:
        return list(self._pieces.encode(plain))

    def _join(self, ids: list[int]) -> str:
        """SentencePiece passes on a piece that it does not know, such as an added token."""
        if ids and self.vocabulary.pieces is None and self._all_spelled.isdisjoint(ids):
            return str(self._pieces.decode(ids))
        pieces = [self._spelled(i) or self._piece(i) for i in ids]
        return str(self._pieces.decode_pieces(pieces)) if ids else ""

    def _piece(self, token_id: int) -> str:
        return str(self._pieces.id_to_piece(token_id))


class RenumberedPieces(SentencePieces):
    """SentencePiece finds the pieces, and the model has its own ids for them."""

    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        super().__init__(files, path, vocabulary)
        table = path.with_name(str(vocabulary.pieces))
        with reading(table, "a JSON list of pieces"):
            self._by_id: list[str] = json.loads(files[table.name])
            hidden = {*self._silent, *(t.id for t in vocabulary.added_tokens if t.is_markup)}
            self._ids = {piece: i for i, piece in enumerate(self._by_id) if i not in hidden}
        self.size, self._unknown = len(self._by_id), vocabulary.unknown_id or 0

    def _encode(self, plain: str) -> list[int]:
        return [self._ids.get(p, self._unknown) for p in self._pieces.encode(plain, out_type=str)]

    def _join(self, ids: list[int]) -> str:
        # SentencePiece leaves the word mark on a piece that only the other side's model has.
        return super()._join(ids).replace("\u2581", " ").strip(" ")

    def _piece(self, token_id: int) -> str:
        return self._by_id[token_id]


class TokenizerJson(Tokenizer):
    """The library finds added tokens itself. Markup is respelled, so that we can withhold it."""

    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        import tokenizers

        super().__init__(vocabulary, vocabulary.size)
        markup = {token.id for token in vocabulary.added_tokens if token.is_markup}
        self._mark = secrets.token_hex(8)
        with reading(path, "a tokenizer.json"):
            definition = json.loads(files[path.name])
            added = [
                t for t in definition.get("added_tokens", []) if t["id"] != vocabulary.unknown_id
            ]
            definition.update(
                truncation=None, padding=None, post_processor=None, added_tokens=added
            )
            _respell(definition, markup.union(vocabulary.control_ids), self._mark)
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
            self._whole_words = {token["id"] for token in added if token["single_word"]}

    def encode(self, text: str, trusted: int | None = None) -> list[int]:
        parts, at = [], 0
        for start, end, token in self.added.find(text, trusted):
            in_a_word = re.search(r"\w", text[max(start - 1, 0) : start] + text[end : end + 1])
            if token.is_markup and not (in_a_word and token.id in self._whole_words):
                parts.append(text[at:end])
                at = end
        return self._encode(self._mark.join([*parts, text[at:]]))

    def _encode(self, plain: str) -> list[int]:
        return list(self._tokenizer.encode(plain).ids)

    def _join(self, ids: list[int]) -> str:
        unknown: Any = self.vocabulary.unknown_id
        known = [unknown if i == _MARK else i for i in ids]
        text = str(self._tokenizer.decode(known, skip_special_tokens=False)).replace(self._mark, "")
        return (
            text.replace(str(self._tokenizer.id_to_token(unknown)), UNKNOWN)
            if _MARK in ids
            else text
        )


class Bytes(Tokenizer):
    """ByT5's: a byte of UTF-8 has its value as its id, after three control ids."""

    _OFFSET = 3

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary, self._OFFSET + 256)
        self._silent.update(range(self._OFFSET))

    def _encode(self, plain: str) -> list[int]:
        return [byte + self._OFFSET for byte in plain.encode()]

    def _join(self, ids: list[int]) -> str:
        parts = ((self._spelled(i) or "").encode() or bytes([i - self._OFFSET]) for i in ids)
        return b"".join(parts).replace(b"\0", b"\xff").decode(errors="replace")  # C has no NUL


class Words(Tokenizer):
    """One word a line. A word's id is its line number, from 0. Text is split at white space."""

    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        lines = enumerate(io.BytesIO(files[path.name]), 1)
        self._words = [decode_line(raw, str(path), number) for number, raw in lines]
        super().__init__(vocabulary, len(self._words))
        self._silent = set(vocabulary.control_ids)
        self._ids = {word: i for i, word in enumerate(self._words) if i not in self._silent}

    def _encode(self, plain: str) -> list[int]:
        return [self._id_of(word) for word in plain.split()]

    def _id_of(self, word: str) -> int:
        if (found := self._ids.get(word, self.vocabulary.unknown_id)) is None:
            raise SeqportError(f"{word!r:.40} is not in the vocabulary, which has no unknown id")
        return found

    def _join(self, ids: list[int]) -> str:
        return " ".join(self._spelled(i) or self._words[i] for i in ids)


class Numbers(Tokenizer):
    """For a model without a vocabulary: the text is the ids, in decimal."""

    def _encode(self, plain: str) -> list[int]:
        try:
            return [int(word) for word in plain.split()]
        except ValueError:
            raise SeqportError("this bundle has no vocabulary, so it takes ids: 3 7 1") from None

    def _join(self, ids: list[int]) -> str:
        return " ".join(map(str, ids))


def open_tokenizer(files: Files, vocabulary: Vocabulary, folder: Path = Path()) -> Tokenizer:
    """`folder` is where the files came from, and is named in errors."""
    if vocabulary.kind == "ids":
        return Numbers(vocabulary, vocabulary.size)
    if vocabulary.kind == "bytes":
        return Bytes(vocabulary)
    path = folder / str(vocabulary.file)
    if vocabulary.kind == "sentencepiece":
        return (RenumberedPieces if vocabulary.pieces else SentencePieces)(files, path, vocabulary)
    if vocabulary.kind == "moses":
        from seqport.text.moses import Moses  # its library is an extra

        return Moses(files, path, vocabulary)
    return (Words if vocabulary.kind == "words" else TokenizerJson)(files, path, vocabulary)


def cleaned_up(text: str) -> str:
    for spaced in CLEANED_UP:
        text = text.replace(spaced, spaced.strip())
    return text


def _respell(definition: dict[str, Any], control_ids: set[int], mark: str) -> None:
    """Without this, the text "</s>" would match its vocabulary entry like any other piece."""
    model = definition["model"]

    def spelling(token: str, token_id: int) -> str:
        return token + mark if token_id in control_ids else token

    for added in definition["added_tokens"]:
        added["content"] = spelling(added["content"], added["id"])
    if isinstance(model["vocab"], list):  # Unigram
        model["vocab"] = [[spelling(t, i), score] for i, (t, score) in enumerate(model["vocab"])]
        return
    controls = {token for token, i in model["vocab"].items() if i in control_ids}
    model["vocab"] = {spelling(token, i): i for token, i in model["vocab"].items()}
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [pair for pair in pairs if controls.isdisjoint([*pair, "".join(pair)])]
