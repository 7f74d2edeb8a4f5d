"""Language codes, as people write them and as models spell them."""

import re
from functools import cache

# The members that a macrolanguage's code usually means: Mandarin for `zh`, and so on.
_STANDARD_FORMS = {
    *("als", "arb", "azj", "cmn", "ekk", "gaz", "khk", "kmr", "lvs"),
    *("npi", "ory", "pbt", "pes", "plt", "swh", "uzn", "ydd", "zsm"),
}


@cache
def identify(code: str) -> tuple[str, str]:
    """Return the two-letter code, if any, and the name: `de` and German for `deu_Latn`."""
    from iso639 import Lang, exceptions

    try:
        language = Lang(re.split("[-_]", code.lower())[0])
    except (exceptions.InvalidLanguageValue, exceptions.DeprecatedLanguageValue):
        return code, code
    if language.pt3 in _STANDARD_FORMS:
        language = language.macro() or language
    return language.pt1 or code, language.name
