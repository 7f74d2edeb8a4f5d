"""Text to ids and back. Text never yields a control id, and decoding never fails."""

import io
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqport.arrays import Ids
from seqport.bundle.manifest import Vocabulary
from seqport.errors import SeqportError, reading
from seqport.text.lines import decode_line

Files = Mapping[str, bytes]  # by name


class Tokenizer(ABC):
    size: int
    _silent: frozenset[int | None] = frozenset()

    @abstractmethod
    def encode(self, text: str) -> list[int]: ...

    def decode(self, ids: Ids) -> str:
        return self._join([i for i in ids if 0 <= i < self.size and i not in self._silent])

    @abstractmethod
    def _join(self, ids: list[int]) -> str: ...


class SentencePieces(Tokenizer):
    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        from sentencepiece import SentencePieceProcessor

        with reading(path, "a SentencePiece model"):
            self._pieces = SentencePieceProcessor(model_proto=files[path.name])
        self.size = len(self._pieces)
        self._silent = frozenset([self._pieces.unk_id(), *vocabulary.control_ids])

    def encode(self, text: str) -> list[int]:
        return list(self._pieces.encode(text))

    def _join(self, ids: list[int]) -> str:
        return str(self._pieces.decode(ids)) if ids else ""


class RenumberedPieces(SentencePieces):
    """SentencePiece finds the pieces, and the model has its own ids for them."""

    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        super().__init__(files, path, vocabulary)
        table = path.with_name(str(vocabulary.pieces))
        with reading(table, "a JSON list of pieces"):
            self._by_id: list[str] = json.loads(files[table.name])
            self._silent = frozenset([vocabulary.unknown_id, *vocabulary.control_ids])
            self._ids = {piece: i for i, piece in enumerate(self._by_id) if i not in self._silent}
        self.size, self._unknown = len(self._by_id), vocabulary.unknown_id or 0

    def encode(self, text: str) -> list[int]:
        return [self._ids.get(p, self._unknown) for p in self._pieces.encode(text, out_type=str)]

    def _join(self, ids: list[int]) -> str:
        # SentencePiece leaves the word mark on a piece that only the other side's model has.
        text = self._pieces.decode_pieces([self._by_id[i] for i in ids]) if ids else ""
        return str(text).replace("\u2581", " ").strip(" ")


class TokenizerJson(Tokenizer):
    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        import tokenizers

        with reading(path, "a tokenizer.json"):
            definition = json.loads(files[path.name])
            definition.update(truncation=None, padding=None, post_processor=None)
            _respell_control_tokens(definition, set(vocabulary.control_ids))
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
        self._tokenizer.encode_special_tokens = True
        self.size = vocabulary.size
        self._silent = frozenset([vocabulary.unknown_id, *vocabulary.control_ids])

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def _join(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))


class Words(Tokenizer):
    """One word a line. A word's id is its line number, from 0. Text is split at white space."""

    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        lines = enumerate(io.BytesIO(files[path.name]), 1)
        self._words = [decode_line(raw, str(path), number) for number, raw in lines]
        self._silent = frozenset(vocabulary.control_ids)
        self._ids = {word: i for i, word in enumerate(self._words) if i not in self._silent}
        self._unknown = vocabulary.unknown_id
        self.size = len(self._words)

    def encode(self, text: str) -> list[int]:
        return [self._id_of(word) for word in text.split()]

    def _id_of(self, word: str) -> int:
        if (found := self._ids.get(word, self._unknown)) is None:
            raise SeqportError(f"{word!r:.40} is not in the vocabulary, which has no unknown id")
        return found

    def _join(self, ids: list[int]) -> str:
        return " ".join(self._words[i] for i in ids)


class Numbers(Tokenizer):
    """For a model without a vocabulary: the text is the ids, in decimal."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.size = vocabulary.size

    def encode(self, text: str) -> list[int]:
        try:
            return [int(word) for word in text.split()]
        except ValueError:
            raise SeqportError("this bundle has no vocabulary, so it takes ids: 3 7 1") from None

    def _join(self, ids: list[int]) -> str:
        return " ".join(map(str, ids))


def open_tokenizer(files: Files, vocabulary: Vocabulary, folder: Path = Path()) -> Tokenizer:
    """`folder` is where the files came from, and is named in errors."""
    if vocabulary.kind == "ids":
        return Numbers(vocabulary)
    path = folder / str(vocabulary.file)
    if vocabulary.kind == "sentencepiece":
        return (RenumberedPieces if vocabulary.pieces else SentencePieces)(files, path, vocabulary)
    return (Words if vocabulary.kind == "words" else TokenizerJson)(files, path, vocabulary)


def _respell_control_tokens(definition: dict[str, Any], control_ids: set[int]) -> None:
    """Without this, the text "</s>" would match its vocabulary entry like any other piece."""
    mark, model = secrets.token_hex(8), definition["model"]

    def spelling(token: str, token_id: int) -> str:
        return token + mark if token_id in control_ids else token

    for added in definition.get("added_tokens", []):
        added["content"] = spelling(added["content"], added["id"])
    if isinstance(model["vocab"], list):  # Unigram
        model["vocab"] = [[spelling(t, i), score] for i, (t, score) in enumerate(model["vocab"])]
        return
    controls = {token for token, i in model["vocab"].items() if i in control_ids}
    model["vocab"] = {spelling(token, i): i for token, i in model["vocab"].items()}
    if "merges" in model:
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [pair for pair in pairs if controls.isdisjoint([*pair, "".join(pair)])]
