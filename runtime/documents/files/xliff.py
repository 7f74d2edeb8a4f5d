"""XLIFF 1.2 and 2: each source without a translation gets a target, marked for review."""

from collections.abc import Iterator

from seqport.errors import SeqportError
from seqport.runtime.documents.files.elements import Element, Tree
from seqport.runtime.documents.files.skeleton import Skeleton
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

_ENTRIES = "trans-unit", "segment"  # of version 1.2, and of 2
_CONTAINERS = "body", "group", "unit"
_UNTRANSLATED_STATES = "new", "needs-translation", "initial"
_MARKS_ON_TARGET = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
# In version 2, "translated" is the state before "reviewed".
_MARKS_ON_SEGMENT = {"state": "translated", "subState": "seqport:needs-review"}
_NOT_VALUES = "START_", "CLOSE_", "LINE_BREAK"  # Angular's ids for tags, whose order matters


def read(source: str, skeleton: Skeleton) -> str:
    return read_tree(Tree(source), skeleton)


def read_tree(tree: Tree, skeleton: Skeleton) -> str:
    root = tree.require_root("xliff")
    is_second = root.tag.attributes.get("version", "1").startswith("2")
    for file in root.children("file"):
        entries = [entry for entry in _entries(file, True) if _needs_translation(entry)]
        holder, name = (root, "trgLang") if is_second else (file, "target-language")
        if entries and skeleton.needs_language(holder.tag.attributes.get(name)):
            holder.set(name, str(skeleton.target_tag))
        for entry in entries:
            _translate(entry, skeleton)
    return tree.template


def _entries(parent: Element, translates: bool) -> Iterator[Element]:
    """An element inherits `translate` from its parent, unless it has its own."""
    translates = {"yes": True, "no": False}.get(
        parent.tag.attributes.get("translate", ""), translates
    )
    if parent.name in _ENTRIES and translates:
        yield parent
    for child in parent.children(*_CONTAINERS, *_ENTRIES):
        yield from _entries(child, translates)


def _source_of(entry: Element) -> Element:
    source = entry.child("seg-source") or entry.child("source")
    if source is None:
        raise SeqportError(f"the <{entry.name}> on line {entry.line} has no <source>")
    return source


def _needs_translation(entry: Element) -> bool:
    """Some tools put a copy of the source in a new target, and say so in its state."""
    source, target = _source_of(entry), entry.child("target")
    if not source.raw_content.strip():
        return False
    if target is None or all(map(_is_blank, target.content())):
        return True
    state = (entry if entry.name == "segment" else target).tag.attributes.get("state")
    return state in _UNTRANSLATED_STATES and target.raw_content == source.raw_content


def _is_blank(item: Item) -> bool:
    return not item.text.strip() if item.kind == "text" else item.name == "mrk"


def _translate(entry: Element, skeleton: Skeleton) -> None:
    source, target = _source_of(entry), entry.child("target")
    template = skeleton.markup(_inline_items(source), source.line)
    marks = _MARKS_ON_TARGET
    if entry.name == "segment":
        marks = {}
        for name, value in _MARKS_ON_SEGMENT.items():
            entry.set(name, value)
    if target:
        for name, value in marks.items():
            target.set(name, value)
        target.replace_content(template)
        return
    if source.tag.attributes.get("xml:space") == "preserve":
        marks = marks | {"xml:space": "preserve"}
    name = source.tag.name.removesuffix(source.name) + "target"  # with the same prefix
    attributes = "".join(f' {key}="{value}"' for key, value in marks.items())
    source.append_sibling(f"<{name}{attributes}>{template}</{name}>")


def _inline_items(source: Element) -> list[Item]:
    """A placeholder that stands apart from any word is read as a word."""
    items = parsing.paired(source.content())
    for index, item in enumerate(items):
        name = item.name.rpartition(":")[2]
        if name in ("ph", "bpt", "ept", "it") or item.attributes.get("mtype") == "protected":
            item.is_untranslated = True
        if item.kind == "empty" and name in ("x", "ph"):
            before = items[index - 1].text[-1:] if index else ""
            after = items[index + 1].text[:1] if index + 1 < len(items) else ""
            label = item.attributes.get("equiv") or item.attributes.get("id", "")
            if not (before.isalnum() or after.isalnum() or label.startswith(_NOT_VALUES)):
                item.kind = "entity"
    return items
