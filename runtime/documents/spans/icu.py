"""The plural and select arguments of ICU messages, whose branches hold text to translate."""

import re
from typing import NamedTuple

from seqport.runtime.documents.spans.masking import Masked
from seqport.runtime.results import Span
from seqport.text.rules import pattern

_RULE = "ICU argument"
_QUOTING = re.compile(r"(?<!')'(?=[{}#]|\Z)")


class Argument(NamedTuple):
    span: Span
    text: str
    branches: list[Span]  # in `text`, without their braces


def arguments(masked: Masked) -> tuple[list[Argument], bool]:
    """Return those that can be translated, and whether any other span holds prose."""
    found, has_prose = [], False
    requested = {at for start, end in masked.requested for at in range(start, end)}
    for each in masked.found:
        start, end = masked.from_given(each.spans[0])
        touching = masked.text[max(start - 1, 0) : start] + masked.text[end : end + 1]
        # In `file{n, plural, one {} other {s}}`, a branch is no text by itself.
        if each.rule != _RULE or each.spans[0][0] in requested or pattern("w").search(touching):
            has_prose |= each.holds_prose
        else:
            text = masked.text[start:end]
            found.append(Argument((start, end), text, _branches(text)))
    return found, has_prose


def counts(branch: str) -> list[int]:
    """Find each `#` that stands for the number."""
    return [match.start() for match in re.finditer(r"(?<![\w/])#(?![\w{])", branch)]


def escaped(branch: str, translation: str) -> str | None:
    """Double an apostrophe that would quote a brace. Return None if the model wrote syntax."""
    if any(branch.count(mark) != translation.count(mark) for mark in "{}#"):
        return None
    return translation if _QUOTING.search(branch) else _QUOTING.sub("''", translation)


def _branches(argument: str) -> list[Span]:
    branches, opened = [], []
    for brace in re.finditer("[{}]", argument):
        if brace[0] == "{":
            opened.append(brace.end())
        elif (start := opened.pop()) and len(opened) == 1:
            branches.append((start, brace.start()))
    return branches
