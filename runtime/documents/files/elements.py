"""The elements of an XML file, as views of its items. An edit changes an item's `raw`."""

import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from seqport.errors import SeqportError
from seqport.runtime.documents.files.attributes import with_attribute
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

_OTHER_ENCODING = re.compile(r"""\A(<\?xml[^>]*encoding\s*=\s*["'])(?!utf-8)[\w.-]+""", re.I)


class Tree:
    def __init__(self, source: str) -> None:
        """The output is UTF-8, whatever an ASCII file declared."""
        self.items = parsing.parse(_OTHER_ENCODING.sub(r"\1UTF-8", source), "xml").items
        self.lines = list(itertools.accumulate((i.raw.count("\n") for i in self.items), initial=1))
        first = next((index for index, item in enumerate(self.items) if item.name), None)
        self.root = None if first is None else Element(self, first)

    def require_root(self, name: str) -> "Element":
        if self.root is None or self.root.name != name:
            raise SeqportError(f"its root element is not <{name}>")
        return self.root

    @property
    def template(self) -> str:
        return "".join(item.raw for item in self.items)


@dataclass(frozen=True)
class Element:
    tree: Tree
    start: int  # the index of its start tag

    @property
    def tag(self) -> Item:
        return self.tree.items[self.start]

    @property
    def end(self) -> int:
        """The index of its end tag, or of its only one."""
        return max(self.start, self.tag.partner)

    @property
    def name(self) -> str:
        return self.tag.name.rpartition(":")[2]

    @property
    def line(self) -> int:
        return self.tree.lines[self.start]

    @property
    def raw_content(self) -> str:
        return "".join(item.raw for item in self.tree.items[self.start + 1 : self.end])

    def children(self, *names: str) -> Iterator["Element"]:
        index = self.start + 1
        while index < self.end:
            child = Element(self.tree, index)
            if child.name in names:
                yield child
            index = child.end + 1

    def child(self, name: str) -> "Element | None":
        return next(self.children(name), None)

    def content(self) -> list[Item]:
        """Copy its items, with adjacent texts joined, and every element inline."""
        items = []
        inside = self.tree.items[self.start + 1 : self.end]
        for is_text, group in itertools.groupby(inside, lambda item: item.kind == "text"):
            run = list(group)
            if is_text:
                items.append(
                    Item("text", "".join(i.raw for i in run), "".join(i.text for i in run))
                )
            else:
                items += (dataclasses.replace(item, is_inline=True) for item in run)
        return items

    def set(self, name: str, value: str) -> None:
        self.tag.raw = with_attribute(self.tag.raw, name, value)

    def replace_content(self, template: str) -> None:
        """Call this after any `set`, since it leaves more than a tag in the start tag's `raw`."""
        if self.tag.kind == "empty":
            self.tag.raw = (
                f"{self.tag.raw.removesuffix('/>').rstrip()}>{template}</{self.tag.name}>"
            )
            return
        self.tag.raw += template
        for item in self.tree.items[self.start + 1 : self.end]:
            item.raw = ""

    def append_sibling(self, markup: str) -> None:
        """Add it on a line of its own, if this element has one."""
        before = "".join(item.raw for item in self.tree.items[max(self.start - 2, 0) : self.start])
        indentation = re.search(r"\n[ \t]*\Z", before)
        self.tree.items[self.end].raw += (indentation[0] if indentation else "") + markup
