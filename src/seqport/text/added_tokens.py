"""Finding a checkpoint's added tokens in text, which is done before the rest is tokenized."""

import re
from collections.abc import Iterable, Iterator

from seqport.bundle.manifest import AddedToken


class AddedTokens:
    def __init__(self, tokens: Iterable[AddedToken]) -> None:
        self.by_id = {token.id: token for token in tokens}
        self._by_text = {token.text: token for token in self.by_id.values()}
        longest_first = sorted(self._by_text, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def find(self, text: str, trusted: int | None = None) -> Iterator[tuple[int, int, AddedToken]]:
        """Yield each one's span. Markup counts only in the first `trusted` characters."""
        for match in self._pattern.finditer(text):
            token = self._by_text[match[0]]
            if trusted is None or match.end() <= trusted or not token.is_markup:
                yield *match.span(), token

    def split(self, text: str, trusted: int | None) -> Iterator[tuple[str, AddedToken | None]]:
        """Yield each stretch of plain text with the token after it, which the last one lacks."""
        at, strip_start = 0, False
        for start, end, token in self.find(text, trusted) if self.by_id else ():
            plain = text[at:start].lstrip() if strip_start else text[at:start]
            yield plain.rstrip() if token.lstrip else plain, token
            at, strip_start = end, token.rstrip
        yield text[at:].lstrip() if strip_start else text[at:], None
