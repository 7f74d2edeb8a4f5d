"""Pairs of tags and of Markdown's marks in plain text, where nothing is escaped."""

import re
from collections.abc import Iterator

from seqport.errors import SeqportError
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item, Parsed
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.spans import icu
from seqport.runtime.documents.spans.masking import Masked, unprotected
from seqport.runtime.results import Span
from seqport.text.rules import MASKS

_TAG_RULES = "block tag", "tag"
_NAME = re.compile(r"</?([^\s/>]+)")


def parse(processor: Processor, text: str) -> Parsed | None:
    """Return None if there is no pair to place. Its marks are then protected one by one."""
    if not (processor.protector and processor.can_align):
        return None
    masked = unprotected(text)
    processor.protector.apply_rules(masked)
    processor.protector.release_own_tokens(masked)
    marks = sorted(_marks(masked), key=lambda each: each[0])
    items, at = [], 0
    for (start, end), item in marks:
        if start >= at:  # and not inside a link's target, say
            items += [Item("text", text[at:start], text[at:start]), item]
            at = end
    try:
        items = parsing.structured([*items, Item("text", text[at:], text[at:])], "html")
    except SeqportError:  # so deep a nest is no markup
        return None
    if not any(item.kind == "open" for item in items):
        return None
    for item in items:  # a lone <name> is more likely a placeholder than a tag
        if item.kind == "empty" and item.is_inline:
            item.kind = "entity"
    return Parsed(items, str, ["not_translated"] if icu.arguments(masked)[1] else [])


def _marks(masked: Masked) -> Iterator[tuple[Span, Item]]:
    """Yield those that no other span has taken in."""
    free = MASKS["ornament"], MASKS["break"]
    for found in masked.found:
        raws = [masked.text[start:end] for start, end in found.spans]
        if not all(masked.mask[start] in free for start, _ in found.spans):
            continue
        if found.rule.startswith("Markdown"):
            name = "em" if found.rule.endswith("emphasis") else "a"
            yield found.spans[0], Item("open", raws[0], name=name)
            yield found.spans[1], Item("close", raws[1], name=name)
        elif found.rule in _TAG_RULES and (tag := _NAME.match(raws[0])):
            name = tag[1].lower()
            if name in ("link", "button"):  # in a message, these are components among its words
                name = "a"
            if raws[0].startswith("</"):
                yield found.spans[0], Item("close", raws[0], name=name)
            else:
                yield found.spans[0], parsing.opening(raws[0], name, {}, raws[0].endswith("/>"))
