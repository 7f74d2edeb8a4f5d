"""Language codes, as people write them and as models spell them."""

import re
from collections.abc import Iterable
from functools import lru_cache

# The members that a macrolanguage's code usually means: Mandarin for `zh`, and so on.
_STANDARD_FORMS = {
    *("als", "arb", "azj", "cmn", "ekk", "gaz", "khk", "kmr", "lvs"),
    *("npi", "ory", "pbt", "pes", "plt", "swh", "uzn", "ydd", "zsm"),
}
_ALIASES = {"zt": "zh-Hant", "pb": "pt-BR", "jap": "ja"}  # LibreTranslate's, and OPUS-MT's
_CACHED = 4096  # codes; clients choose them, so there must be a limit


@lru_cache(_CACHED)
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


def short_code(code: str) -> str:
    """`identify`'s code, without loading its tables where that would change nothing."""
    return code.lower() if len(code) == 2 else identify(code)[0]


def closest(code: str, known: Iterable[str]) -> str | None:
    """Find the known code of the same language and script: `por` for `pt-BR`.

    A script that is left out is the usual one, so `zh-TW` finds `zho_Hant` and never `zh`.
    """
    if code in (known := list(known)):
        return code
    asked = _subtags(code)
    fitting = {each: own[2] for each in known if asked and (own := _subtags(each))[:2] == asked[:2]}
    return min(fitting, key=lambda each: (fitting[each] != asked[2], len(each)), default=None)


def script_of(code: str) -> str | None:
    """Return the four letters of ISO 15924: `Cyrl` for `ru`."""
    return _subtags(code)[1] if _subtags(code) else None


@lru_cache(_CACHED)
def _subtags(code: str) -> tuple[str | None, ...]:
    """Return the language, its script and any region, or nothing if `code` is not a code."""
    from langcodes import Language

    try:
        stated = Language.get(_ALIASES.get(code.lower(), code)).prefer_macrolanguage()
    except ValueError:
        return ()
    return (stated.language, stated.maximize().script, stated.territory) if stated.language else ()
