"""Multilingual models: which id names a language, and where that id goes."""

import difflib
from dataclasses import dataclass
from typing import Literal

from seqport.errors import SeqportError


@dataclass(frozen=True)
class Languages:
    ids: dict[str, int]  # by code
    source_tag: Literal["first", "last", "none"]  # its place in the source
    target_tag: Literal["forced", "start", "source"]  # the first output, the start id, or an input

    def id_of(self, code: str) -> int:
        if code in self.ids:
            return self.ids[code]
        alike = [known for known in self.ids if known.lower().startswith(code.lower())]
        alike = alike or difflib.get_close_matches(code, self.ids) or list(self.ids)
        raise SeqportError(
            f"unknown language {code!r:.40}; this model's {len(self.ids)} include "
            f"{', '.join(alike[:6])}"
        )
