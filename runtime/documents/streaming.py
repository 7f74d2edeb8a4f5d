"""Incremental detokenization."""

from collections.abc import Callable

from seqport.runtime.results import Token
from seqport.text.codec import Codec


class Detokenizer:
    """Turns ids into tokens whose texts join to the whole translation."""

    def __init__(self, codec: Codec, on_token: Callable[[Token], object]) -> None:
        self._codec, self._on_token, self._ids, self._shown = codec, on_token, list[int](), 0

    def add(self, token_id: int) -> None:
        if token_id in self._codec.special.end:
            return
        self._ids.append(token_id)
        text = self._codec.target.decode(self._ids).rstrip("\ufffd")  # an incomplete character
        added, self._shown = text[self._shown :], max(self._shown, len(text))
        self._on_token(Token(token_id, added))
