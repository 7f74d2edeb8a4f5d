"""Where an HTML element ends if its end tag is left out."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from seqport.runtime.documents.markup.parsing import Item

Tags = frozenset[str]  # the name of a start tag, or "/name" for an end tag

_ENDS_A_SECTION = {"caption", "colgroup", "thead", "tbody", "tfoot", "/table"}
_ENDS_A_ROW = {*_ENDS_A_SECTION, "tr", "/thead", "/tbody", "/tfoot"}
_ENDS_A_CELL = {*_ENDS_A_ROW, "td", "th", "/tr"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "center", "dd", "details", "dialog", "dir"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3"),
    *("h4", "h5", "h6", "header", "hgroup", "hr", "li", "main", "menu", "nav", "ol", "p", "pre"),
    *("search", "section", "summary", "table", "ul"),
}
_ENDS_A_PARAGRAPH = {*_BLOCKS, *(f"/{name}" for name in _BLOCKS), *_ENDS_A_CELL, "/td", "/th"}
# The tags that end each element whose end tag is optional. Its parent's end does so too.
_ENDED_BY = {
    "head": {"body", *_BLOCKS},
    "p": _ENDS_A_PARAGRAPH,
    "li": {"li", "/ul", "/ol", "/menu"},
    **{name: {"dt", "dd", "/dl"} for name in ("dt", "dd")},
    **{name: {"rt", "rp", "rb", "/ruby"} for name in ("rt", "rp", "rb")},
    "option": {"option", "optgroup", "hr", "/select", "/optgroup", "/datalist"},
    "optgroup": {"optgroup", "hr", "/select"},
    **dict.fromkeys(("caption", "colgroup"), _ENDS_A_CELL),
    **dict.fromkeys(("thead", "tbody", "tfoot"), _ENDS_A_SECTION),
    "tr": _ENDS_A_ROW,
    **dict.fromkeys(("td", "th"), _ENDS_A_CELL),
}
_LISTS = {"ul", "ol", "menu", "dl"}


class _Element(NamedTuple):
    start: int | None  # the index of its start tag, if its end is wanted
    ended_by: Tags = frozenset()
    has_end_tag: bool = False
    is_covered: bool = False  # it is wanted, or lies inside an element that is


def implied_ends(items: Sequence["Item"], is_wanted: Callable[["Item"], bool]) -> dict[int, int]:
    """Map each wanted start tag that has no partner to the index of the first item after its end.

    The tags must have been paired. Of wanted elements that nest, only the outermost is given.
    """
    ends: dict[int, int] = {}
    stack = [_Element(None)]

    def end_innermost(at: int) -> None:
        if (start := stack.pop().start) is not None:
            ends[start] = at

    for index, item in enumerate(items):
        if item.kind == "close":
            while not stack[-1].has_end_tag:
                end_innermost(index)
            stack.pop()
        elif item.name:
            tag = f"/{item.name}" if item.raw.startswith("</") else item.name
            while tag in stack[-1].ended_by:
                end_innermost(index)
            parent = stack[-1]
            if item.kind == "open":
                stack.append(_Element(None, has_end_tag=True, is_covered=parent.is_covered))
            elif item.is_unclosed:
                start = index if is_wanted(item) and not parent.is_covered else None
                is_covered = parent.is_covered or start is not None
                stack.append(_Element(start, _ended_by(tag, parent.ended_by), False, is_covered))
    while stack:
        end_innermost(len(items))
    return ends


def _ended_by(name: str, parent: Tags) -> Tags:
    """What ends an element's parent ends the element, unless it begins a table or a list."""
    if name == "table":
        return frozenset()
    if name in _LISTS:
        return parent & _ENDS_A_CELL
    return _with_own(name, parent) if name in _ENDED_BY else parent


@cache
def _with_own(name: str, parent: Tags) -> Tags:
    """Elements share their sets, so that a deep nest takes little memory."""
    return parent | _ENDED_BY[name]
