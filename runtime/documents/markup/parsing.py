"""Reading markup as a flat list of text and tags, each tag spelled as it was in the input."""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Literal, NamedTuple
from xml.parsers import expat

from seqport.errors import SeqportError

MAX_DEPTH = 100

_INLINE_HTML = {
    *("abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "img", "ins", "kbd", "mark", "math", "q", "s", "samp", "small", "span", "strike"),
    *("strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr", "input", "label", "nobr"),
}
_BLOCK_HTML = {
    *("address", "article", "aside", "base", "blockquote", "body", "br", "button", "caption"),
    *("col", "colgroup", "dd", "details", "dialog", "div", "dl", "dt", "fieldset", "figcaption"),
    *("figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "head", "header", "hr"),
    *("html", "legend", "li", "link", "main", "meta", "nav", "noscript", "ol", "optgroup"),
    *("option", "p", "pre", "script", "section", "select", "style", "summary", "table", "tbody"),
    *("td", "template", "textarea", "tfoot", "th", "thead", "title", "tr", "ul"),
}
_VOID_HTML = {
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "source",
    "track",
    "wbr",
}
_INLINE_XLIFF = {"g", "x", "bx", "ex", "ph", "bpt", "ept", "it", "mrk", "pc", "sc", "ec"}
_UNTRANSLATED = {
    "code",
    "script",
    "style",
    "pre",
    "kbd",
    "samp",
    "var",
    "math",
    "svg",
    "textarea",
    "ph",
    "bpt",
    "ept",
    "codeph",
    "codeblock",
}
_PROLOG = re.compile(r"\s*<(\?xml\s|!DOCTYPE)")
_WRAPPER = '<!DOCTYPE _ SYSTEM ""><_>', "</_>"  # with a DTD unread, an unknown entity is no error


@dataclass
class Item:
    """Only an element with both its tags has an "open" and a "close"."""

    kind: Literal["text", "open", "close", "empty", "entity"]
    raw: str
    text: str = ""
    name: str = ""
    is_untranslated: bool = False
    is_inline: bool = True
    partner: int = -1  # the index of an open tag's closing one


class Parsed(NamedTuple):
    items: list[Item]
    escape: Callable[[str], str]
    warnings: Sequence[str] = ()


def parse(source: str, dialect: str) -> Parsed:
    items = _paired(_HtmlReader().read(source) if dialect == "html" else _read_xml(source))
    _mark_inline(items, dialect)
    return Parsed(items, _escaped)


def structured(items: list[Item], dialect: str) -> list[Item]:
    """Pair the tags, and tell inline elements from blocks."""
    items = _paired(items)
    _mark_inline(items, dialect)
    return items


def _escaped(text: str) -> str:
    return html.escape(re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text), quote=False)


def opening(raw: str, name: str, attributes: dict[str, str], is_empty: bool) -> Item:
    says_no = any(
        (k.rpartition(":")[2], v.lower()) in (("translate", "no"), ("translatable", "false"))
        for k, v in attributes.items()
    )
    is_kept = (
        says_no or name in _UNTRANSLATED or "notranslate" in attributes.get("class", "").split()
    )
    return Item("empty" if is_empty else "open", raw, name=name, is_untranslated=is_kept)


class _HtmlReader(HTMLParser):
    def read(self, source: str) -> list[Item]:
        """It is never closed: that would rescan the rest once for every unfinished tag."""
        self._found: list[tuple[tuple[int, int], Item]] = []
        try:
            self.feed(source)
        except AssertionError as error:
            raise SeqportError(f"not HTML ({error!s:.60})") from None
        lines = [0, *(match.end() for match in re.finditer("\n", source))]
        parsed = len(source) - len(self.rawdata)
        starts = [*(lines[line - 1] + column for (line, column), _ in self._found), parsed]
        for (_, item), start, end in zip(self._found, starts, starts[1:], strict=False):
            item.raw = source[start:end]
        items, rest = [item for _, item in self._found], source[parsed:]
        if self.cdata_elem:  # a script that is never closed
            return [*items, Item("empty", rest)]
        return [*items, Item("text", _escaped(html.unescape(rest)), html.unescape(rest))]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(opening("", tag, {k: v or "" for k, v in attrs}, tag in _VOID_HTML))

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._add(Item("empty", "", name=tag))

    def handle_endtag(self, tag: str) -> None:
        self._add(Item("close", "", name=tag))

    def handle_data(self, data: str) -> None:
        self._add(Item("text", "", data))

    def handle_comment(self, data: str) -> None:
        self._add(Item("empty", ""))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def _add(self, item: Item) -> None:
        self._found.append((self.getpos(), item))


def _read_xml(source: str) -> list[Item]:
    """A fragment may have text around its elements. Nothing is fetched, and no entity expanded."""
    before, after = ("", "") if _PROLOG.match(source) else _WRAPPER
    content, found = f"{before}{source}{after}".encode(), list[tuple[int, Item]]()
    parser = expat.ParserCreate("utf-8")

    def add(item: Item) -> None:
        found.append((parser.CurrentByteIndex, item))

    def refuse(*_: object) -> None:
        raise SeqportError("the XML declares an entity, and seqport expands none")

    parser.StartElementHandler = lambda name, given: add(opening("", name, given, False))
    parser.EndElementHandler = lambda name: add(Item("close", "", name=name))
    parser.CharacterDataHandler = lambda text: add(Item("text", "", text))
    parser.SkippedEntityHandler = lambda *_: add(Item("entity", ""))
    parser.StartCdataSectionHandler = parser.EndCdataSectionHandler = lambda: add(Item("text", ""))
    parser.DefaultHandler = lambda _: add(Item("empty", ""))
    parser.EntityDeclHandler = refuse
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        column = min(error.offset + 1 - len(before) * (error.lineno == 1), len(source))
        where = f"line {error.lineno}, " * (error.lineno > 1) + f"character {column}"
        raise SeqportError(
            f"not well-formed XML ({expat.ErrorString(error.code)}, at {where})"
        ) from None
    items: list[Item] = []
    for (start, item), (end, _) in zip(found, [*found[1:], (len(content), None)], strict=True):
        item.raw = content[start:end].decode()
        if (
            item.kind == "close"
            and items[-1].kind == "open"
            and (whole := items[-1].raw + item.raw).endswith("/>")
            and "</" not in item.raw
        ):
            items[-1] = Item("empty", whole, name=item.name)
        elif len(before) <= start < len(content) - len(after):
            items.append(item)
        elif not items:
            items.append(Item("text", ""))
    return items


def _paired(items: list[Item]) -> list[Item]:
    """A tag that is never closed, or that closes what was never opened, stands alone."""
    stack, names = list[Item](), Counter[str]()
    for index, item in enumerate(items):
        if item.kind == "open":
            item.kind = "empty"
            stack.append(item)
            names[item.name] += 1
        elif item.kind == "close" and not names[item.name]:
            item.kind = "empty"
        elif item.kind == "close":
            while (opening := stack.pop()).name != item.name:
                names[opening.name] -= 1
            names[item.name] -= 1
            opening.kind, opening.partner = "open", index
    depth = 0
    for item in items:
        if (depth := depth + (item.kind == "open") - (item.kind == "close")) > MAX_DEPTH:
            raise SeqportError(f"the markup is nested more than {MAX_DEPTH} deep")
    return items


def _mark_inline(items: list[Item], dialect: str) -> None:
    """An element that no standard names is inline if it has words beside it, or an inline parent.

    That goes for a link too, so that the links of a menu are not read as one sentence.
    """
    parents, has_text, parent_of = [-1], set[int](), []
    for index, item in enumerate(items):
        if item.kind == "close":
            parents.pop()
        parent_of.append(parents[-1])
        if item.kind == "open":
            parents.append(index)
        elif any(map(str.isalnum, item.text)):
            has_text.add(parents[-1])
    inline, blocks = (_INLINE_HTML, _BLOCK_HTML) if dialect == "html" else (_INLINE_XLIFF, {"br"})
    for item, parent in zip(items, parent_of, strict=True):
        if item.kind in ("open", "empty"):
            is_among_text = parent in has_text or (parent >= 0 and items[parent].is_inline)
            item.is_inline = item.name in inline or (is_among_text and item.name not in blocks)
    for index in reversed(range(len(items))):  # and whatever holds a block is one itself
        item, parent = items[index], parent_of[index]
        if item.kind == "open":
            items[item.partner].is_inline = item.is_inline
        if (
            item.kind in ("open", "empty")
            and not item.is_inline
            and parent >= 0
            and not items[parent].is_untranslated
        ):
            items[parent].is_inline = False
