"""Android's string resources, which have backslash escapes inside their XML."""

import re
from collections.abc import Iterator
from functools import partial

from seqport.runtime.documents.files import printf
from seqport.runtime.documents.files.elements import Element, Tree
from seqport.runtime.documents.files.skeleton import Skeleton
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

_LISTS = "string-array", "plurals"
_OTHER_RESOURCES = "color", "dimen", "style", "integer", "bool", "array", "item", "attr", "drawable"
_REFERENCE = re.compile(r"\s*[@?][\w.:+*/]+\s*")  # @string/app_name
_QUOTED = re.compile(r'\s*"(?:[^"\\]|\\.)*+"\s*', re.DOTALL)
_ESCAPE = re.compile(r"(\\u[0-9a-fA-F]{4}|\\.)", re.DOTALL)
_BREAKS = {"\\n", "\\t", "\\u000a", "\\u000d", "\\u0009"}
_UNPRINTABLE = re.compile(r"\\u[dD][89a-fA-F]|\\u00[01]")  # half of an emoji, or a control


def is_resources(root: Element) -> bool:
    return root.name == "resources" and any(root.children("string", *_LISTS, *_OTHER_RESOURCES))


def read(source: str, skeleton: Skeleton) -> str:
    return read_tree(Tree(source), skeleton)


def read_tree(tree: Tree, skeleton: Skeleton) -> str:
    for string in _strings(tree.require_root("resources")):
        raw = string.raw_content
        if raw.strip() and not _REFERENCE.fullmatch(raw):
            items = parsing.with_blocks_spread(parsing.paired(list(_items(string))))
            template = skeleton.markup(items, string.line, _escaped, is_html=True)
            is_format = string.tag.attributes.get("formatted") != "false" and printf.is_format(raw)
            finish = partial(_finished, source=raw, is_format=is_format)
            string.replace_content(skeleton.then(template, finish))
    return tree.template


def _strings(parent: Element) -> Iterator[Element]:
    for child in parent.children("string", "item", *_LISTS):
        attributes = child.tag.attributes
        is_text = (
            child.name != "item" or parent.name in _LISTS or attributes.get("type") == "string"
        )
        if is_text and not parsing.says_not_to_translate(attributes):
            yield from _strings(child) if child.name in _LISTS else [child]


def _items(string: Element) -> Iterator[Item]:
    """Quotes around a whole string keep its white space. They stay, and the model sees neither."""
    items = string.content()
    opening = closing = ""
    if _QUOTED.fullmatch("".join(item.text or "<>" for item in items)):
        opening, _, items[0].text = items[0].text.partition('"')
        items[-1].text, _, closing = items[-1].text.rpartition('"')
        opening, closing = f'{opening}"', f'"{closing}'
    yield Item("empty", opening, is_inline=False)
    for item in items:
        if item.kind == "text":
            yield from _unescaped(item.text)
        else:
            item.is_untranslated |= item.name.endswith(":g")  # <xliff:g>
            yield item
    yield Item("empty", closing, is_inline=False)


def _unescaped(text: str) -> Iterator[Item]:
    for index, part in enumerate(_ESCAPE.split(text)):
        raw = parsing.escaped(part)
        if index % 2 == 0:
            yield Item("text", raw, part)
        elif part.lower() in _BREAKS:
            yield Item("empty", raw, is_inline=False)
        elif _UNPRINTABLE.match(part) or part == "\\u0020":
            yield Item("empty", raw)
        else:
            yield Item("text", raw, chr(int(part[2:], 16)) if part[2:] else part[1])


def _escaped(text: str) -> str:
    return parsing.escaped(re.sub(r"""(['"\\])""", r"\\\1", text))


def _finished(text: str, source: str, is_format: bool) -> str:
    """A string that begins with `@` or `?` would be a reference."""
    text = re.sub(r"\A(\s*)([@?])", r"\1\\\2", text)
    return printf.with_strays_doubled(text, source) if is_format else text
