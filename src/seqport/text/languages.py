"""Language codes, as people write them and as models spell them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

# The members that a macrolanguage's code usually means: Mandarin for `zh`, and so on.
_STANDARD_FORMS = {
    *("als", "arb", "azj", "cmn", "ekk", "gaz", "khk", "kmr", "lvs"),
    *("npi", "ory", "pbt", "pes", "plt", "swh", "uzn", "ydd", "zsm"),
}
_ALIASES = {"zt": "zh-Hant", "pb": "pt-BR", "jap": "ja"}  # LibreTranslate's, and OPUS-MT's
_WITH_REGION_OR_VARIANT = re.compile(r"(.+)-(?:[a-z]{2}|\d{3}|\w{5,8})")  # zh-tw, no-nynorsk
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

    def distance(each: str) -> tuple[bool, bool, int]:
        """The same region is best, and no region is better than another one."""
        return fitting[each] != asked[2], fitting[each] is not None, len(each)

    return min(fitting, key=distance, default=None)


def aliases_of(sources: Collection[str], targets: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Tabulate `closest` for a model's codes, as a manifest's `language_aliases`.

    A driver drops a region or a variant that it does not find. So one is listed only where it
    changes the choice, as in `zh-tw`. If the model then has no such language, the entry is empty.
    """
    by_language = defaultdict[str, list[str]](list)
    for code in (*targets, *sources):
        by_language[_language_of(code)].append(code)
    by_language.pop("", None)

    def choices(key: str) -> tuple[str, ...]:
        alike = by_language.get(_language_of(key), [])
        sides = ([code for code in alike if code in side] for side in (targets, sources))
        # A driver has already tried the exact spelling, which `closest` would prefer.
        found = (closest(key.upper(), side) for side in sides)
        return tuple(dict.fromkeys(filter(None, found)))

    aliases = {}
    for key in sorted(_usual_codes(by_language)):
        shorter = _WITH_REGION_OR_VARIANT.fullmatch(key)
        if choices(key) != (choices(shorter[1]) if shorter else ()):
            aliases[key] = choices(key)
    return aliases


def _usual_codes(by_language: dict[str, list[str]]) -> Iterator[str]:
    """Yield each spelling of these languages, with every script and region that can matter."""
    from langcodes import data_dicts as data

    others = *data.LANGUAGE_REPLACEMENTS, *data.NORMALIZED_MACROLANGUAGES, *_ALIASES
    for spelling in {*by_language, *others}:
        language = _language_of(spelling)
        if language not in by_language:
            if _language_of(spelling.partition("-")[0]) in by_language:
                yield spelling  # another language, as `no-nynorsk` is not `no`
            continue
        own = [_subtags(code) for code in by_language[language]]
        scripts = {script for _, script, _ in own}
        regions = {region for _, _, region in own if region}
        for tag in data.LIKELY_SUBTAGS:  # `zh-TW` is there, as its script is not that of `zh`
            if tag.startswith(f"{language}-") and (region := _subtags(tag)[2]):
                regions.add(region)
        regions |= {old for old, new in data.TERRITORY_REPLACEMENTS.items() if new in regions}
        for stem in spelling, *(f"{spelling}-{script}".lower() for script in scripts):
            yield stem
            regional = (f"{stem}-{region}".lower() for region in regions)
            yield from filter(_WITH_REGION_OR_VARIANT.fullmatch, regional)


def _language_of(code: str) -> str:
    return (_subtags(code)[0] or "") if _subtags(code) else ""


def script_of(code: str) -> str | None:
    """Return the four letters of ISO 15924: `Cyrl` for `ru`."""
    return _subtags(code)[1] if _subtags(code) else None


@lru_cache(_CACHED)
def _subtags(code: str) -> tuple[str | None, ...]:
    """Return the language, its script and any region, or nothing if `code` is not a code."""
    from langcodes import Language

    try:
        stated = Language.get(code).prefer_macrolanguage()
    except ValueError:
        return ()
    if alias := _ALIASES.get(re.split("[-_]", code.lower())[0]):
        stated = stated.update(Language.get(alias)).update(Language.make(script=stated.script))
    return (stated.language, stated.maximize().script, stated.territory) if stated.language else ()
