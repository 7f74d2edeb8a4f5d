"""Incremental detokenization."""

from collections.abc import Callable

from seqport.runtime.documents.processor import Processor
from seqport.runtime.results import Token
from seqport.text.tokenizers import CLEANED_UP


class Detokenizer:
    """Turns ids into tokens whose texts join to the whole translation."""

    def __init__(self, processor: Processor, on_token: Callable[[Token], object]) -> None:
        self._processor, self._on_token = processor, on_token
        self._ids, self._shown = list[int](), 0
        cleans_up = processor.codec.target.vocabulary.clean_up_spaces
        self._unsettled = [s[:n] for s in CLEANED_UP for n in range(1, len(s))] * cleans_up

    def add(self, token_id: int) -> None:
        """Text that a later token may change is held back: part of a character, or a space."""
        is_end = token_id in self._processor.codec.special.end
        self._ids += [token_id] * (not is_end)
        text = self._processor.decode(self._ids)
        if not is_end and len(self._ids) < self._processor.config.max_steps:
            text = text.rstrip("\ufffd")
            text = min((text.removesuffix(end) for end in self._unsettled), key=len, default=text)
        added, self._shown = text[self._shown :], max(self._shown, len(text))
        if added or not is_end:
            self._on_token(Token(token_id, added))
