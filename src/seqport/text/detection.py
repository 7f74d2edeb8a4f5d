"""Telling which language a text is in."""

from functools import cache
from typing import Any

_MOST_CHARACTERS = 4000  # more would add time, and no certainty


def likelihoods(text: str) -> dict[str, float]:
    """Return each language's probability by its code, the likeliest first."""
    return dict(_identifier().rank(text[:_MOST_CHARACTERS]))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
