"""A catalogue's message, whose line breaks are its author's layout."""

import re
from functools import partial

from seqport.runtime.documents.files.cue_layout import wrapped
from seqport.runtime.documents.files.skeleton import Skeleton

_SPACE_IN_A_SPAN = re.compile(r"\{[^{}]*\s|<[^<>]*\s")  # where no line may be broken


def message(text: str, place: str, skeleton: Skeleton) -> str:
    """Return a template for its translation."""
    template = skeleton.text(text, place)
    if template == text or "\n" not in text.strip():
        return template
    return skeleton.then(template, partial(_rewrapped, source=text))


def _rewrapped(translation: str, source: str) -> str:
    """The text layer joins a sentence's lines for the model. This gives it as many again."""
    if translation.split() == source.split():
        return source
    old, new = source.split("\n\n"), translation.split("\n\n")
    if len(old) != len(new):
        return translation
    return "\n\n".join(map(_paragraph, new, old))


def _paragraph(translation: str, source: str) -> str:
    words = translation.strip()
    if not words or "\n" in words or _SPACE_IN_A_SPAN.search(words):
        return translation
    return translation.replace(words, wrapped(words, source.strip()), 1)
