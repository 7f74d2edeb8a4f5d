"""One paragraph of Markdown as markup, so that its marks go back around the right words."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from seqport.runtime.documents.files.html import translate_attributes
from seqport.runtime.documents.files.skeleton import Skeleton
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

Rule = Callable[[StateInline, bool], bool]
Definitions = dict[str, Any]  # the parser's record of a file's link targets and footnotes

_MARKS = set("\\`*_[]<|~")
_EMPHASIS = {"em": "em", "strong": "strong", "s": "del"}  # each token's element
_EITHER = re.compile("\x02([^\x03]*)\x03([^\x03]*)\x03")  # a mark, and the tag that may replace it
_PLAIN = "text", "text_special", "softbreak"


def _recording(rule: Rule, label_offset: int | None = None) -> Rule:
    """Tokens do not say how they were typed, so this leaves that on the last one of a match."""

    def recording(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if len(state.tokens) > count and not silent:
            meta = state.tokens[-1].meta
            meta["typed"] = state.src[start : state.pos]
            if label_offset is not None:
                meta["label_end"] = parseLinkLabel(state, start + label_offset) - start
        return True

    return recording


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": parsing.MAX_DEPTH})
    parser.enable(["table", "strikethrough"])
    parser.use(admon_plugin).use(deflist_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    parser.inline.ruler.at("backticks", _recording(rules_inline.backtick))
    parser.inline.ruler.at("autolink", _recording(rules_inline.autolink))
    parser.inline.ruler.at("link", _recording(rules_inline.link, 0))
    parser.inline.ruler.at("image", _recording(rules_inline.image, 1))
    return parser


PARSER = _parser()


def translate_inline(text: str, line: int, definitions: Definitions, skeleton: Skeleton) -> str:
    tokens = _tokens(text, definitions)
    items = parsing.structured(list(_items(tokens, line, definitions, skeleton)), "html")
    translate_attributes(items, line, skeleton)
    # A mark that the source has as text, as in `snake_case`, was harmless there.
    harmless = set("".join(token.content for token in tokens if token.type == "text"))
    harmless -= {token.content for token in tokens if token.type == "text_special"}
    escapes = {ord(mark): f"\\{mark}" for mark in _MARKS - harmless} | {0: ""}
    template = skeleton.markup(items, line, lambda part: part.translate(escapes), is_html=True)
    if not any(token.type.removesuffix("_open") in _EMPHASIS for token in tokens):
        return template
    finish = partial(_with_emphasis, shape=_shape(tokens), definitions=definitions)
    return skeleton.then(template, finish)


def _tokens(text: str, definitions: Definitions) -> list[Token]:
    return PARSER.inline.parse(text, PARSER, definitions, [])


def _items(
    tokens: list[Token], line: int, definitions: Definitions, skeleton: Skeleton
) -> Iterator[Item]:
    remaining = iter(tokens)
    for token in remaining:
        kind, typed = token.type, token.meta.get("typed", "")
        name, _, side = kind.rpartition("_")
        if kind in _PLAIN:
            text = "\n" if kind == "softbreak" else token.content
            yield Item("text", token.markup if kind == "text_special" else text, text)
        elif kind == "hardbreak":
            yield Item("empty", "  \n", name="br")
        elif kind == "html_inline":
            yield from parsing.read_html(token.content)
        elif name in _EMPHASIS:
            tag = f"<{_EMPHASIS[name]}>" if side == "open" else f"</{_EMPHASIS[name]}>"
            raw = f"\x02{token.markup}\x03{tag}\x03"
            yield Item("open" if side == "open" else "close", raw, name="em")
        elif token.markup == "autolink":
            _, closing = next(remaining), next(remaining)
            yield Item("entity", closing.meta["typed"])
        elif kind == "link_open":
            yield Item("open", "[", name="a")
        elif kind == "link_close":
            yield Item("close", _after_label(token, 1), name="a")
        elif kind == "image":
            label = translate_inline(token.content, line, definitions, skeleton)
            yield Item("empty", f"![{label}{_after_label(token, 2)}", name="img")
        elif kind == "footnote_ref":
            yield Item("empty", f"[^{token.meta['label']}]")
        else:  # code, or maths
            yield Item("entity", typed or f"{token.markup}{token.content}{token.markup}")


def _after_label(token: Token, label_start: int) -> str:
    """A link whose text is also the name of its target, `[text]`, must now give that name."""
    typed, end = token.meta["typed"], token.meta["label_end"]
    return f"][{typed[label_start:end]}]" if typed[end:] in ("]", "][]") else typed[end:]


def _with_emphasis(text: str, shape: Counter[str], definitions: Definitions) -> str:
    """`**` is no emphasis in some places, as between a Chinese stop and a word. A tag always is."""
    with_marks = _EITHER.sub(r"\1", text)
    if _shape(_tokens(with_marks, definitions)) == shape:
        return with_marks
    return _EITHER.sub(r"\2", text)


def _shape(tokens: list[Token]) -> Counter[str]:
    return Counter(token.type for token in tokens if token.type not in _PLAIN)
