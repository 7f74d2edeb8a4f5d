"""The text layer's rules, which Python, C and JavaScript all read from `rules.json`."""

import json
import re
from functools import cache
from importlib import resources
from typing import Any

import regex

_FILE = resources.files(__package__) / "shared" / "rules.json"
RULES: dict[str, Any] = json.loads(_FILE.read_bytes())
LIMITS: dict[str, int] = RULES["limits"]
MASKS: dict[str, str] = RULES["masks"]

Pattern = regex.Pattern[str]
_REFERENCE = re.compile(r"<([a-z][A-Za-z0-9]*)>")


@cache
def pattern(name: str) -> Pattern:
    """Compile one of the named patterns, at its first use."""
    return compiled(f"<{name}>")


def compiled(source: str | list[str]) -> Pattern:
    return regex.compile(expanded(source))


def expanded(source: str | list[str]) -> str:
    """Join a pattern's lines, drop its spaces, and put in the patterns that it names."""

    def named(reference: re.Match[str]) -> str:
        name = reference[1]
        if name in MASKS:
            return MASKS[name]
        if name in RULES["characters"]:
            return expanded(RULES["characters"][name])
        return f"(?:{expanded(RULES['patterns'][name])})"

    return _REFERENCE.sub(named, "".join(source).replace(" ", ""))


@cache
def abbreviations(language: str) -> frozenset[str]:
    """`language` is a model's code, such as `de` or `deu_Latn`. The words are in lower case."""
    code = re.split("[-_]", language.lower())[0]
    lists = (lines for codes, lines in RULES["abbreviations"].items() if code in codes.split("|"))
    return frozenset(word for lines in lists for line in lines for word in line.split())


def lower(text: str) -> str:
    """Change each letter by itself, as all three languages can. The length stays."""
    return pattern("capital").sub(lambda letter: _single(letter[0].lower(), letter[0]), text)


def upper(text: str) -> str:
    def changed(letter: regex.Match[str]) -> str:
        return RULES["upperCase"].get(letter[0]) or _single(letter[0].upper(), letter[0])

    return pattern("small").sub(changed, text)


def _single(changed: str, letter: str) -> str:
    return changed if len(changed) == 1 else letter
