"""Language codes; and for a multilingual model, which id names a language and where it goes."""

import difflib
import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from seqport.errors import SeqportError

# What people mean by a macrolanguage's two letters: Mandarin by `zh`, Standard Arabic by `ar`.
_STANDARD_FORMS = {
    *("als", "arb", "azj", "cmn", "ekk", "gaz", "khk", "kmr", "lvs"),
    *("npi", "ory", "pbt", "pes", "plt", "swh", "uzn", "ydd", "zsm"),
}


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


@cache
def identify(code: str) -> tuple[str, str]:
    """The two-letter code, if there is one, and the name: `de` and German for `deu_Latn`."""
    from iso639 import Lang, exceptions

    try:
        language = Lang(re.split("[-_]", code.lower())[0])
    except (exceptions.InvalidLanguageValue, exceptions.DeprecatedLanguageValue):
        return code, code
    if language.pt3 in _STANDARD_FORMS:
        language = language.macro() or language
    return language.pt1 or code, language.name
