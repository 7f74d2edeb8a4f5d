"""A file with a hole wherever a translation will go. All the rest stays as it was typed.

A reader returns its file as a template: a string in which a marker stands for each hole. A marker
holds NULs, which no file may have, and which are taken out of what the model writes.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import langcodes

from seqport.errors import SeqportError
from seqport.runtime.documents.markup.parsing import Item, Parsed, escaped
from seqport.runtime.documents.markup.roles import as_read
from seqport.text.languages import closest

Texts = Sequence[str]  # the translation of each unit

_HIDDEN_LINE = "\x01"  # stands in a marker for a line break of its source, so lines can be counted
_MARKER = re.compile(f"\0([0-9]+){_HIDDEN_LINE}*\0")
_LETTER = re.compile(r"[^\W\d_]")


class Unit(NamedTuple):
    """What is translated as one segment."""

    place: str  # such as "line 7" or "key menu.open"
    content: str | Parsed
    is_html: bool = False  # then a line break is only white space


class Skeleton:
    def __init__(self, source_lang: str | None, target_lang: str | None) -> None:
        self._source_lang, self.target_tag = source_lang, _standard_tag(target_lang)
        self.units: list[Unit] = []
        self._holes: list[Callable[[Texts], str]] = []

    def text(self, text: str, place: str) -> str:
        """Return a template for the translation of plain text."""
        if not _LETTER.search(text):
            return text
        index = len(self.units)
        self.units.append(Unit(place, text))
        return self._hole(lambda texts: texts[index].replace("\0", ""))

    def markup(
        self,
        items: Sequence[Item],
        line: int,
        escape: Callable[[str], str] = escaped,
        is_html: bool = False,
    ) -> str:
        """Return a template for paired items. Each run of inline content is a unit of its own."""
        parts = []
        for is_inline, group in itertools.groupby(as_read(items), lambda item: item.is_inline):
            run = list(group)
            raw = "".join(item.raw for item in run)
            if is_inline and any(_LETTER.search(item.text) for item in run):
                place = f"line {line + _count_lines(raw.removesuffix(raw.lstrip()))}"
                parts.append(self._run(Unit(place, Parsed(run, escape), is_html), run, escape))
            else:
                parts.append(raw)
            line += _count_lines(raw)
        return "".join(parts)

    def then(self, template: str, finish: Callable[[str], str], lines: int = 0) -> str:
        """Return a template for `finish` of the filled one. It replaces `lines` line breaks."""
        return self._hole(lambda texts: finish(self.fill(template, texts)), lines)

    def fill(self, template: str, texts: Texts) -> str:
        return _MARKER.sub(lambda marker: self._holes[int(marker[1])](texts), template)

    def needs_language(self, declared: str | None) -> bool:
        """Return whether a catalogue's target language has yet to be set. Another one is refused.

        A catalogue that names the source's language is a template.
        """
        if not self.target_tag:
            return False
        if declared and _is_same(declared, self.target_tag):
            return False
        if declared and not (self._source_lang and _is_same(declared, self._source_lang)):
            raise SeqportError(
                f"its target language is {declared!r:.40}, and this translates to {self.target_tag}"
            )
        return True

    def _run(self, unit: Unit, run: list[Item], escape: Callable[[str], str]) -> str:
        index = len(self.units)
        self.units.append(unit)

        def translated(texts: Texts) -> str:
            """A run that the model leaves as it is keeps its spelling and its line breaks."""
            unchanged = "".join(escape(i.text) if i.kind == "text" else i.raw for i in run)
            if texts[index].split() == unchanged.split():
                return self.fill("".join(item.raw for item in run), texts)
            return self.fill(texts[index], texts)

        return self._hole(translated)

    def _hole(self, fill: Callable[[Texts], str], lines: int = 0) -> str:
        self._holes.append(fill)
        return f"\0{len(self._holes) - 1}{_HIDDEN_LINE * lines}\0"


def _count_lines(template: str) -> int:
    return template.count("\n") + template.count(_HIDDEN_LINE)


def _standard_tag(code: str | None) -> str | None:
    """Spell a model's code as BCP 47 does: `de` for `deu_Latn`, and `en` for mBART's `en_XX`."""
    if code is None or not langcodes.tag_is_valid(code := code.removesuffix("_XX")):
        return None
    return langcodes.standardize_tag(code, macro=True)


def _is_same(code: str, other: str) -> bool:
    """Compare languages and scripts, without a locale's modifier or charset (`de_DE.UTF-8`)."""
    return closest(re.split("[@.]", code)[0], [other]) is not None
