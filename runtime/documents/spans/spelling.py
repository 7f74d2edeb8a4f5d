"""What a model's vocabulary cannot spell."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary, proxy

from seqport.errors import SeqportError
from seqport.runtime.results import Span
from seqport.text.rules import RULES, pattern
from seqport.text.tokenizers import Tokenizer

_KNOWN: WeakKeyDictionary[Tokenizer, "Spelling"] = WeakKeyDictionary()


class Spelling:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer: Tokenizer = proxy(tokenizer)
        self._is_lost: dict[str, bool] = {}  # by character

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "Spelling":
        return _KNOWN.get(tokenizer) or _KNOWN.setdefault(tokenizer, cls(tokenizer))

    def lost_words(self, mask: str) -> Iterator[Span]:
        if self._tokenizer.vocabulary.kind == "words":
            words = pattern("spacedWord").finditer(mask)
            yield from (word.span() for word in words if self._loses(word[0]))
            return
        doubtful = set(filter(self._loses_character, set(mask)))
        for word in pattern("word").finditer(mask) if doubtful else ():
            if word[1] or doubtful.isdisjoint(word[0]):  # the group is a lookalike
                continue
            if word[0] in doubtful or self._loses(word[0]):
                yield word.span()

    def respelled(self, character: str) -> str:
        """Give the model a plain quote or dash in place of one that it lacks."""
        return RULES["lookalikes"][character] if self._loses_character(character) else character

    def _loses_character(self, character: str) -> bool:
        if character not in self._is_lost:
            self._is_lost[character] = self._loses(character)
        return self._is_lost[character]

    def _loses(self, text: str) -> bool:
        """Tell whether the model would read less than `text` says, or something else."""
        if pattern("neverLost").search(text):
            return False
        try:
            ids = self._tokenizer.encode(text, trusted=0)
        except SeqportError:  # a word list without an unknown id
            return True
        read = self._tokenizer.decode(ids)
        is_changed = any(form not in read for form in pattern("meaningfulForm").findall(text))
        return self._tokenizer.vocabulary.unknown_id in ids or not read.strip() or is_changed
