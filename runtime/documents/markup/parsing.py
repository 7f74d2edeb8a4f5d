"""Reading markup as a flat list of text and tags, each tag spelled as it was in the input."""

import bisect
import html
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html.parser import HTMLParser
from types import MappingProxyType
from typing import Literal, NamedTuple
from xml.parsers import expat

from seqport.errors import SeqportError
from seqport.runtime.documents.markup import templates
from seqport.runtime.documents.markup.implied_ends import implied_ends
from seqport.text.rules import RULES

MAX_DEPTH = 100
_CONTROL = "#control"  # the name given to a template's `if` or `for`, which no word may cross

_INLINE_HTML = {
    *("abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font"),
    *("i", "img", "ins", "kbd", "mark", "math", "q", "s", "samp", "small", "span", "strike"),
    *("strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr", "input", "label", "nobr"),
}
_BLOCK_HTML = {*"".join(RULES["patterns"]["blockElement"]).split("|"), _CONTROL}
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
_NO_ATTRIBUTES: Mapping[str, str] = MappingProxyType({})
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
    is_unclosed: bool = False  # a start tag without a partner, and therefore "empty"
    attributes: Mapping[str, str] = field(default_factory=lambda: _NO_ATTRIBUTES)


class Parsed(NamedTuple):
    items: list[Item]
    escape: Callable[[str], str]
    warnings: Sequence[str] = ()


def parse(source: str, dialect: str) -> Parsed:
    if dialect == "html":
        items = _with_implied_ends(paired(read_html(source)))
    else:
        items = paired(_read_xml(source))
    _mark_inline(items, dialect)
    return Parsed(items, escaped)


def structured(items: list[Item], dialect: str) -> list[Item]:
    """Pair the tags, and tell inline elements from blocks."""
    items = paired(items)
    _mark_inline(items, dialect)
    return items


def escaped(text: str) -> str:
    return html.escape(re.sub("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", "", text), quote=False)


def says_not_to_translate(attributes: Mapping[str, str]) -> bool:
    return "notranslate" in attributes.get("class", "").split() or any(
        (k.rpartition(":")[2], v.lower()) in (("translate", "no"), ("translatable", "false"))
        for k, v in attributes.items()
    )


def opening(raw: str, name: str, attributes: dict[str, str], is_empty: bool) -> Item:
    is_kept = name in _UNTRANSLATED or says_not_to_translate(attributes)
    kind: Literal["empty", "open"] = "empty" if is_empty else "open"
    return Item(kind, raw, name=name, is_untranslated=is_kept, attributes=attributes)


def read_html(source: str) -> list[Item]:
    """Return the items, whose tags are not paired yet."""
    return _HtmlReader().read(source)


class _HtmlReader(HTMLParser):
    def read(self, source: str) -> list[Item]:
        """It is never closed: that would rescan the rest once for every unfinished tag."""
        self._found: list[tuple[tuple[int, int], Item]] = []
        code = list(templates.find_code(source))
        masked = templates.masked(source, code)
        try:
            self.feed(masked)
        except AssertionError as error:
            raise SeqportError(f"not HTML ({error!s:.60})") from None
        lines = [0, *(match.end() for match in re.finditer("\n", masked))]
        parsed = len(source) - len(self.rawdata)
        starts = [*(lines[line - 1] + column for (line, column), _ in self._found), parsed]
        if self.cdata_elem:  # a script that is never closed
            rest = Item("empty", "")
        else:
            rest = Item("text", "", html.unescape(source[parsed:]))
        found, items = [*(item for _, item in self._found), rest], list[Item]()
        for item, start, end in zip(found, starts, [*starts[1:], len(source)], strict=True):
            item.raw = source[start:end]
            inside = code[bisect.bisect_left(code, (start,)) : bisect.bisect_left(code, (end,))]
            if item.kind == "text" and inside:
                items += _around_code(source, start, end, inside)
            else:
                items.append(item)
        return items

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(opening("", tag, {k: v or "" for k, v in attrs}, tag in _VOID_HTML))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(Item("empty", "", name=tag, attributes={k: v or "" for k, v in attrs}))

    def handle_endtag(self, tag: str) -> None:
        self._add(Item("close", "", name=tag))

    def handle_data(self, data: str) -> None:
        self._add(Item("text", "", data))

    def handle_comment(self, data: str) -> None:
        self._add(Item("empty", ""))

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def _add(self, item: Item) -> None:
        self._found.append((self.getpos(), item))


def _around_code(source: str, start: int, end: int, found: list[templates.Code]) -> Iterator[Item]:
    """Divide a text into its template code and what lies between."""

    def text(raw: str) -> list[Item]:
        return [Item("text", raw, html.unescape(raw))] if raw else []

    for code in found:
        yield from text(source[start : code.start])
        raw, start = source[code.start : code.end], code.end
        if code.role == "value":
            yield Item("entity", raw)
        else:
            yield Item("empty", raw, name=_CONTROL if code.role == "control" else "")
    yield from text(source[start:end])


def _with_implied_ends(items: list[Item]) -> list[Item]:
    """Close each element that says not to translate it and has no end tag, with a blank one."""
    ends = implied_ends(items, lambda tag: tag.is_untranslated and tag.name not in _UNTRANSLATED)
    if not ends:
        return items
    closed, at = list[Item](), 0
    for start, end in ends.items():
        items[start].kind = "open"
        closed += *items[at:end], Item("close", "", name=items[start].name)
        at = end
    return paired(closed + items[at:])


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
        where = f"character {column}"
        if "\n" in source:
            where = f"line {error.lineno}, {where}"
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
            items[-1] = Item("empty", whole, name=item.name, attributes=items[-1].attributes)
        elif len(before) <= start < len(content) - len(after):
            items.append(item)
        elif not items:
            items.append(Item("text", ""))
    return items


def paired(items: list[Item]) -> list[Item]:
    """A tag that is never closed, or that closes what was never opened, stands alone."""
    stack, names = list[Item](), Counter[str]()
    for index, item in enumerate(items):
        if item.kind == "open":
            item.kind, item.is_unclosed = "empty", True
            stack.append(item)
            names[item.name] += 1
        elif item.kind == "close" and not names[item.name]:
            item.kind = "empty"
        elif item.kind == "close":
            while (opening := stack.pop()).name != item.name:
                names[opening.name] -= 1
            names[item.name] -= 1
            opening.kind, opening.is_unclosed = "open", False
            opening.partner = index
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
    with_blocks_spread(items)


def with_blocks_spread(items: list[Item]) -> list[Item]:
    """Make a block of each element that holds one. The items must be paired."""
    parents: list[Item] = []
    for item in items:
        if item.kind == "open":
            parents.append(item)
            continue
        if item.kind == "close":
            item.is_inline = parents.pop().is_inline
        if not item.is_inline and parents and not parents[-1].is_untranslated:
            parents[-1].is_inline = False
    return items
