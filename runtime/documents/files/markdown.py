"""Markdown's blocks: prose and HTML are translated, and code, maths and front matter are not."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from markdown_it.token import Token

from seqport.runtime.documents.files import html
from seqport.runtime.documents.files.markdown_inline import PARSER, translate_inline
from seqport.runtime.documents.files.skeleton import Skeleton

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+)[ \t]*\n(?!\n).*?^(?:\1|\.\.\.)[ \t]*$", re.S | re.M)
# Jekyll's and Hugo's blocks of code. The search for an end stops at the next beginning.
_HIGHLIGHTED = re.compile(
    r"\{(?:%|\{[<%])-?\s*highlight\b(?:(?!\{(?:%|\{[<%])-?\s*highlight).)*?(?:end|/)highlight[^\n]*",
    re.DOTALL,
)
# Site generators read these lines, which CommonMark takes for prose.
_DIRECTIVE = re.compile(
    r"""
    \s* (?:
        \[! [A-Za-z]+ \] \s*            # GitHub's alerts
      | (?: ::: | !!! | \?\?\? ) .*     # admonitions
      | \{ [{%:] .* \} \s*              # shortcodes, Liquid tags and attribute lists
      | import \s .* ['"] ;? \s*        # MDX
      | \[\[? _? (?: TOC | toc ) _? \]\]? \s*
    )
    """,
    re.VERBOSE,
)
_TASK = re.compile(r"\[[ xX]\]\s+")
_HEADING_ID = re.compile(r"\s\{#[^{}]*\}\Z|\[\[[\w-]+\]\]\Z")
_BEGINS_A_BLOCK = re.compile(r"^ *(?:\d{1,9}(?=[.)](?:\s|$))|(?=[-+#]+(?:\s|$)|>|=+$))", re.M)


class _Line(NamedTuple):
    number: int  # from 0
    text: str  # without the marks of the quotes and lists around it
    start: int  # in the file


def read(source: str, skeleton: Skeleton) -> str:
    hidden = source
    for pattern in _FRONT_MATTER, _HIGHLIGHTED:
        hidden = pattern.sub(lambda found: "\n" * found[0].count("\n"), hidden)
    tokens: list[Token] = []
    definitions: dict[str, Any] = {}
    PARSER.block.parse(hidden, PARSER, definitions, tokens)
    finder, parts, at = _Finder(source), [], 0
    for parent, token in itertools.pairwise([Token("", "", 0), *tokens]):
        if token.type not in ("inline", "html_block") or not token.content.strip():
            continue
        if parent.type == "admonition_title_open":  # the parser makes it up
            continue
        is_html, is_cell = token.type == "html_block", parent.type in ("th_open", "td_open")
        lines = finder.lines_of(token, is_cell)
        for passage in [lines] if is_html else _prose(lines):
            text = "\n".join(line.text for line in passage)
            if is_cell:
                text = text.replace("\\|", "|")
            if is_html:
                template = html.read(text, skeleton, passage[0].number + 1)
            else:
                template = translate_inline(text, passage[0].number + 1, definitions, skeleton)
            start, end = passage[0].start, passage[-1].start + len(passage[-1].text)
            finish = partial(
                _in_place,
                source=text,
                typed=source[start:end],
                margin=finder.margin_of(passage[-1]),
                is_paragraph=parent.type == "paragraph_open" and not is_html,
                is_cell=is_cell,
            )
            parts += [source[at:start], skeleton.then(template, finish)]
            at = end
    return "".join([*parts, source[at:]])


class _Finder:
    """The parser gives a block's lines and its content, and not where in those lines that is."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._starts = [0, *(found.end() for found in re.finditer("\n", source)), len(source) + 1]
        self._after_last_cell = 0

    def lines_of(self, token: Token, is_cell: bool) -> list[_Line]:
        assert token.map is not None
        first = token.map[0]
        if is_cell:
            text = token.content.replace("|", "\\|")
            start = self._source.index(text, max(self._starts[first], self._after_last_cell))
            self._after_last_cell = start + len(text)
            return [_Line(first, text, start)]
        texts = token.content.rstrip().split("\n")
        # The content lacks any first lines that hold only other spaces, such as U+00A0.
        while first + len(texts) < token.map[1] and not self._holds(first, texts[0].lstrip()):
            first += 1
        return list(map(self._line, itertools.count(first), texts))

    def margin_of(self, line: _Line) -> str:
        return self._source[self._starts[line.number] : line.start]

    def _line(self, number: int, text: str) -> _Line:
        """The parser may have turned a tab at its start into spaces."""
        if not self._holds(number, text):
            text = text.lstrip()
        return _Line(number, text, self._source.rindex(text, *self._span(number)))

    def _holds(self, number: int, text: str) -> bool:
        return self._source.find(text, *self._span(number)) >= 0

    def _span(self, number: int) -> tuple[int, int]:
        return self._starts[number], self._starts[number + 1] - 1


def _prose(lines: list[_Line]) -> Iterator[list[_Line]]:
    if task := _TASK.match(lines[0].text):
        number, text, start = lines[0]
        lines[0] = _Line(number, text[task.end() :], start + task.end())
    lines[-1] = lines[-1]._replace(text=_HEADING_ID.sub("", lines[-1].text))
    for is_directive, group in itertools.groupby(
        lines, lambda x: bool(_DIRECTIVE.fullmatch(x.text))
    ):
        if not is_directive:
            yield list(group)


def _in_place(
    text: str, source: str, typed: str, margin: str, is_paragraph: bool, is_cell: bool
) -> str:
    """A translation must not begin a list, as `1. Mai` would, or end its cell."""
    if text == source:
        return typed
    if is_cell:
        return re.sub(r"\\?\|", r"\\|", text)
    if is_paragraph:
        text = _BEGINS_A_BLOCK.sub(lambda found: f"{found[0]}\\", text.lstrip(" "))
    return text.replace("\n", f"\n{margin}")
