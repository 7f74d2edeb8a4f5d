"""Telling whether a glossary's first row is a header, and which way its columns then go."""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

from seqport.text.languages import closest, identify

Languages = tuple[str | None, str | None]  # source and target, where the bundle states them
Header = Literal["none", "forward", "reversed", "other_languages"]

_SOURCE_WORDS = {"source", "src", "original"}
_TARGET_WORDS = {"target", "tgt", "translation"}
_HEADING_WORDS = {*_SOURCE_WORDS, *_TARGET_WORDS, "term"}
# Three letters alone are too often a word: "cat,kat" is English and Dutch, not two codes.
_CODE = re.compile(
    r"""
      [a-z]{2}                                          # de
    | [a-z]{2,3} (?: [-_] (?:[a-z]{2}|[a-z]{4}) ){1,2}  # pt-BR, deu_Latn
    """,
    re.VERBOSE | re.IGNORECASE,
)
_REMARK = re.compile(r"[(（].*")  # as in "English (US)"
_CHINESE = {"汉语": "zh", "漢語": "zh"}  # everyday names that the CLDR lacks
_CACHED = 1024


@lru_cache(_CACHED)
def header_of(row: tuple[str, str], languages: Languages) -> Header:
    """A header has "other_languages" if it does not show which column is the bundle's source."""
    if not all(_is_heading(cell, languages) for cell in row):
        return "none"
    if _named(row[0]) & _named(row[1]):  # "English,Englisch" is a term and its translation
        return "none"
    first, second = (_sides(cell, languages) for cell in row)
    is_forward = "source" in first and "target" in second
    is_reversed = "target" in first and "source" in second
    if is_forward == is_reversed:
        return "other_languages"
    return "forward" if is_forward else "reversed"


def _is_heading(cell: str, languages: Languages) -> bool:
    if _words(cell) <= _HEADING_WORDS or _named(cell):
        return True
    if _CODE.fullmatch(cell) and identify(cell)[1] != cell and _has_plain_subtags(cell):
        return True
    return any(_means(cell, language) for language in languages if language)


def _has_plain_subtags(code: str) -> bool:
    """Tell `pt-BR` and `deu_Latn` from words such as `add-on` and `pop-up`."""
    return "-" not in code or code.index("-") == 2 or not code.islower()


def _sides(cell: str, languages: Languages) -> set[str]:
    """Return the sides that a heading may stand over. Any language fits one that is not stated."""
    if (words := _words(cell)) <= _HEADING_WORDS:
        if words & _TARGET_WORDS:
            return {"target"}
        return {"source"} if words & _SOURCE_WORDS else {"source", "target"}
    by_side = dict(zip(("source", "target"), languages, strict=True))
    stated = {side for side, language in by_side.items() if language and _means(cell, language)}
    return stated or {side for side, language in by_side.items() if not language}


def _means(cell: str, language: str) -> bool:
    """A code or a name without a script, such as Chinese, fits each of the language's scripts."""
    short, name = identify(language)
    if cell.casefold() == name.casefold():
        return True
    return any(code == short or closest(code, [language]) for code in (cell.lower(), *_named(cell)))


def _words(cell: str) -> set[str]:
    return set(cell.lower().replace("_", " ").split())


def _named(cell: str) -> set[str]:
    """Return the codes of the languages that have this name in some language."""
    codes = _codes_by_name()
    name = _folded(cell)
    return codes.get(name) or codes.get(_REMARK.sub("", name).strip(), set())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.casefold())


@cache
def _codes_by_name() -> dict[str, set[str]]:
    table = files("seqport.text").joinpath("language_names.txt").read_text(encoding="utf-8")
    codes = {name: {code} for name, code in _CHINESE.items()}
    for line in table.splitlines():
        if not line.startswith("#"):
            code, *names = line.split("\t")
            for name in names:
                codes.setdefault(_folded(name), set()).add(code)
    return codes
