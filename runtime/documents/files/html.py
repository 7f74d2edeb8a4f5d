"""An HTML page or fragment, with the attributes that a reader sees."""

import html
import re
from collections.abc import Sequence

from seqport.runtime.documents.files.attributes import attributes_of, with_attribute
from seqport.runtime.documents.files.skeleton import Skeleton
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

_SHOWN = {"alt", "title", "placeholder"}
_NAMES_A_RESOURCE = {"link", "style"}  # their `title` chooses a style sheet


def read(source: str, skeleton: Skeleton, line: int = 1) -> str:
    items = parsing.parse(source, "html").items
    for item in items:
        _update_declarations(item, skeleton.target_tag)
    translate_attributes(items, line, skeleton)
    return skeleton.markup(items, line, is_html=True)


def translate_attributes(items: Sequence[Item], line: int, skeleton: Skeleton) -> None:
    """Put a hole in each tag's `raw` for each such attribute. The items must be paired."""
    kept_until = -1
    for index, item in enumerate(items):
        lines = item.raw.count("\n")
        if parsing.says_not_to_translate(item.attributes):
            kept_until = max(kept_until, index, item.partner)
        is_shown = not _SHOWN.isdisjoint(item.attributes) and item.name not in _NAMES_A_RESOURCE
        if is_shown and index > kept_until:
            item.raw = _with_holes(item.raw, line, skeleton)
        line += lines


def _with_holes(tag: str, line: int, skeleton: Skeleton) -> str:
    parts, at = [], 0
    for name, start, end, quote in attributes_of(tag):
        if name.lower() in _SHOWN:
            value, mark = tag[start:end], quote or '"'
            items = parsing.parse(value, "html").items

            def escape(text: str, mark: str = mark) -> str:
                return parsing.escaped(text).replace(mark, html.escape(mark))

            template = skeleton.markup(items, line + tag.count("\n", 0, start), escape, True)
            if template != value:
                hole = skeleton.then(template, str, value.count("\n"))
                parts += [tag[at:start], hole if quote else f'"{hole}"']
                at = end
    return "".join([*parts, tag[at:]])


def _update_declarations(tag: Item, language: str | None) -> None:
    """The page will be in the target language, and in UTF-8 even if it was ASCII."""
    if tag.name == "html" and language:
        for name in {"lang", "xml:lang"} & tag.attributes.keys():
            if tag.attributes[name] in tag.raw:  # and so is not a template's code
                tag.raw = with_attribute(tag.raw, name, language)
    elif tag.name == "meta":
        tag.raw = re.sub(r"""(?i)(charset\s*=\s*["']?)(?!utf-?8)[\w-]+""", r"\1utf-8", tag.raw)
