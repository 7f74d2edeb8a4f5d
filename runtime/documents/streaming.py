"""Incremental detokenization."""

from collections.abc import Callable, Iterable

from seqport.runtime.documents.pieces import Piece
from seqport.runtime.documents.processor import Processor
from seqport.runtime.results import Token
from seqport.text.tokenizers import CLEANED_UP, UNKNOWN

NO_TOKEN = -1


class Stream:
    """Gives out tokens whose texts join to the whole translation."""

    def __init__(self, processor: Processor, on_token: Callable[[Token], object]) -> None:
        self._processor, self._on_token = processor, on_token
        self._ids, self._shown, self._waiting = list[int](), 0, ""
        cleans_up = processor.codec.target.vocabulary.clean_up_spaces
        self._unsettled = [s[:n] for s in CLEANED_UP for n in range(1, len(s))] * cleans_up

    def follow(self) -> Callable[[int], None]:
        """Return what takes the ids of a sentence that is shown as the model writes it."""
        return self._add

    def settle(self, pieces: Iterable[Piece]) -> None:
        """Give out what is left of some finished pieces. Plain text waits for the next token."""
        for piece in pieces:
            ids = piece.result.token_ids[len(self._ids) :] if piece.result else []
            rest, self._ids, self._shown = piece.text[self._shown :], [], 0
            for token_id in ids[:-1]:
                self._give(token_id, "")
            if ids:
                self._give(ids[-1], rest)
            else:
                self._waiting += rest

    def close(self, warnings: tuple[str, ...]) -> None:
        if self._waiting or warnings:
            self._on_token(Token(NO_TOKEN, self._waiting, warnings))

    def _add(self, token_id: int) -> None:
        """Text that a later token may change is held back: part of a character, or a space."""
        if token_id in self._processor.codec.special.end:
            return
        self._ids.append(token_id)
        text = self._processor.decode(self._ids).rstrip(UNKNOWN)
        text = min((text.removesuffix(end) for end in self._unsettled), key=len, default=text)
        added, self._shown = text[self._shown :], max(self._shown, len(text))
        self._give(token_id, added)

    def _give(self, token_id: int, text: str) -> None:
        text, self._waiting = self._waiting + text, ""
        self._on_token(Token(token_id, text))
