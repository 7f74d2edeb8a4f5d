"""Language codes, as people write them and as models spell them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

# The member that each macrolanguage's code usually means: Mandarin for `zh`, and so on.
_STANDARD_FORMS = {
    **{"als": "sq", "arb": "ar", "ayr": "ay", "azj": "az", "cmn": "zh", "dik": "din", "ekk": "et"},
    **{"fuv": "ff", "gaz": "om", "khk": "mn", "kmr": "ku", "knc": "kr", "lvs": "lv", "npi": "ne"},
    **{"ory": "or", "pbt": "ps", "pes": "fa", "plt": "mg", "quy": "qu", "swh": "sw", "uzn": "uz"},
    **{"ydd": "yi", "zsm": "ms"},
}
_ALIASES = {
    **_STANDARD_FORMS,
    **{"nb": "no", "nob": "no"},  # Bokmål, where a model has one Norwegian
    **{"zt": "zh-Hant", "pb": "pt-BR"},  # LibreTranslate's
    **{"jap": "ja", "pob": "pt-BR", "zhs": "zh-Hans", "zht": "zh-Hant"},  # OPUS-MT's
    "ns": "nso",  # M2M100's
}
_SCRIPT_ALIASES = {"Hang": "Kore"}  # Korean is written in Hangul, with few other characters
_WITH_REGION_OR_VARIANT = re.compile(r"(.+)-(?:[a-z]{2}|\d{3}|\w{5,8})")  # zh-tw, no-nynorsk
_CACHED = 4096  # codes; clients choose them, so there must be a limit


class _Subtags(NamedTuple):
    language: str  # its macrolanguage, where that usually means it
    script: str | None  # the usual one, unless the code states it
    region: str | None
    is_bokmal: bool
    states_script: bool


@lru_cache(_CACHED)
def identify(code: str) -> tuple[str, str]:
    """Return the two-letter code, if any, and the name: `de` and German for `deu_Latn`."""
    from iso639 import Lang, exceptions

    try:
        language = Lang(re.split("[-_]", code.lower())[0])
    except (exceptions.InvalidLanguageValue, exceptions.DeprecatedLanguageValue):
        return code, code
    language = Lang(_STANDARD_FORMS.get(language.pt3) or language)
    return language.pt1 or code, language.name


def short_code(code: str) -> str:
    """`identify`'s code, without loading its tables where that would change nothing."""
    return code.lower() if len(code) == 2 else identify(code)[0]


def closest(code: str, known: Iterable[str]) -> str | None:
    """Find the known code of the same language and script: `por` for `pt-BR`.

    A script that is left out is the usual one, so `zh-TW` finds `zho_Hant` and never `zh`.
    """
    return code if code in (known := list(known)) else _nearest(code, known)


def is_language(code: str) -> bool:
    """Tell one natural language's code from a family's, such as `roa`, and from any other word."""
    from iso639 import Lang, is_language

    spelling = _language_of(code)
    found = Lang(spelling) if is_language(spelling, ("pt1", "pt3")) else None
    return bool(found and found.pt3 and found.type() != "Special")


def two_letter_codes() -> tuple[str, ...]:
    """Every language of ISO 639-1, and Chinese in its other script."""
    from iso639 import iter_langs

    return *sorted(filter(None, (each.pt1 for each in iter_langs()))), "zh-Hant"


def _nearest(code: str, known: Iterable[str]) -> str | None:
    if not (asked := _subtags(code)):
        return None
    fitting = {
        each: own
        for each in known
        if (own := _subtags(each)) and (own.language, own.script) == (asked.language, asked.script)
    }

    def distance(each: str) -> tuple[int, ...]:
        own = fitting[each]
        return (
            each.isupper(),  # MADLAD has `RU` for Russia, beside `ru`
            own.region != asked.region,
            own.region is not None,  # no region is better than another one
            own.is_bokmal != asked.is_bokmal,  # where a model has both `nb` and `no`
            not own.states_script,  # OPUS-MT's `cmn` mixes what `cmn_Hans` and `cmn_Hant` part
            len(each),
        )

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
        found = (_nearest(key, side) for side in sides)  # a driver has tried the exact spelling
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
        own = list(filter(None, map(_subtags, by_language[language])))
        scripts = {each.script for each in own}
        scripts |= {other for other, script in _SCRIPT_ALIASES.items() if script in scripts}
        regions = {each.region for each in own if each.region}
        for tag in data.LIKELY_SUBTAGS:  # `zh-TW` is there, as its script is not that of `zh`
            if tag.startswith(f"{language}-") and (found := _subtags(tag)) and found.region:
                regions.add(found.region)
        regions |= {old for old, new in data.TERRITORY_REPLACEMENTS.items() if new in regions}
        for stem in spelling, *(f"{spelling}-{script}".lower() for script in scripts):
            yield stem
            regional = (f"{stem}-{region}".lower() for region in regions)
            yield from filter(_WITH_REGION_OR_VARIANT.fullmatch, regional)


def _language_of(code: str) -> str:
    return found.language if (found := _subtags(code)) else ""


def script_of(code: str) -> str | None:
    """Return the four letters of ISO 15924: `Cyrl` for `ru`."""
    return found.script if (found := _subtags(code)) else None


@lru_cache(_CACHED)
def _subtags(code: str) -> _Subtags | None:
    from langcodes import Language

    try:
        stated = meant = Language.get(code).prefer_macrolanguage()
    except ValueError:
        return None
    if alias := _ALIASES.get(re.split("[-_]", code.lower())[0]):
        meant = stated.update(Language.get(alias)).update(Language.make(script=stated.script))
    if not meant.language:
        return None
    script = meant.maximize().script
    script = _SCRIPT_ALIASES.get(script or "", script)
    is_bokmal = stated.language == "nb"
    return _Subtags(meant.language, script, meant.territory, is_bokmal, bool(stated.script))
