"""Telling which language a text is in."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import regex

from seqport.text.languages import closest, script_of
from seqport.text.words import LETTER

_LOADING = threading.Lock()
_MOST_CHARACTERS = 4000  # more would add time, and no certainty
_FEWEST_LETTERS = 20  # from which the detector can tell languages of one script apart
_PRIOR = 20  # how much likelier a plausible language is than another, before reading the text
_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Han Hira Kana", "Kore": "Hang"}


def likelihoods(text: str) -> dict[str, float]:
    """Return each language's probability by its code, the likeliest first."""
    with _LOADING:  # or each of a server's first requests would load a model of its own
        identifier = _identifier()
    return dict(identifier.rank(text[:_MOST_CHARACTERS]))


def detect(text: str, plausible: Sequence[str], possible: str | None = None) -> tuple[str, float]:
    """Return a code and its probability. It is one of `plausible` unless the text is clearly not.

    A text that is too short to tell is taken to be in a plausible language of its script. It is in
    the `possible` one if that is likelier than all others together, or if no plausible one fits.
    """
    letters = LETTER.findall(text[:_MOST_CHARACTERS])
    if plausible and not letters:
        return plausible[0], 0.0
    found = likelihoods(text)
    if possible and (share := _share(found, possible)) > 0.5:
        return possible, share
    likeliest = max(found, key=found.__getitem__)
    for codes in plausible, [possible] if possible else []:
        written_so = [code for code in codes if _is_written_in(letters, script_of(code))]
        shares = {code: _share(found, code) for code in written_so}
        best = max(shares, key=shares.__getitem__, default=None)
        if best and (len(letters) < _FEWEST_LETTERS or shares[best] * _PRIOR >= found[likeliest]):
            return best, shares[best]
    return likeliest, found[likeliest]


def _share(found: dict[str, float], code: str) -> float:
    return found.get(closest(code, found) or code.partition("-")[0], 0)


def _is_written_in(letters: list[str], script: str | None) -> bool:
    """Names are often in Latin letters, so a third is enough for any other script."""
    names = _SCRIPTS.get(script or "", script or "Any").split()
    try:
        own = regex.findall("|".join(rf"\p{{{name}}}" for name in names), "".join(letters))
    except regex.error:  # ISO 15924 has codes that Unicode lacks
        return True
    return len(own) >= len(letters) * (2 / 3 if script == "Latn" else 1 / 3)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
