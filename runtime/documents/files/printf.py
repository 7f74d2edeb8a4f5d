"""Keeping a format string valid when the model writes a percent sign of its own."""

import re

_DIRECTIVE = re.compile(r"%(?:\([^()]*\)[-+#0 ]?|[-+#0',]*)[\d$*.<]*[hlLqjzt]*[A-Za-z@]?")
_ARGUMENT = re.compile(r"%[^%]*[A-Za-z@]")


def is_format(text: str) -> bool:
    return any(map(_ARGUMENT.fullmatch, _directives(text)))


def with_strays_doubled(translation: str, source: str) -> str:
    """Escape each `%` that does not begin one of the source's directives."""
    known = sorted({"%%", *_directives(source)} - {"%"}, key=len, reverse=True)
    pattern = "|".join([*map(re.escape, known), "%"])
    return re.sub(pattern, lambda found: "%%" if found[0] == "%" else found[0], translation)


def _directives(text: str) -> list[str]:
    return _DIRECTIVE.findall(text.replace("%%", ""))
