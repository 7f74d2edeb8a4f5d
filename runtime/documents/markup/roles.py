"""Deciding what part each inline element plays in its sentence, before the model reads it."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

from seqport.runtime.documents.markup.codes import with_whole_codes
from seqport.runtime.documents.markup.parsing import Item

_MARKERS = {"", "bx", "ex", "sc", "ec", "wbr"}  # comments have no name; none of these shows
_REVISIONS = {"s", "strike", "del", "ins"}  # an old price and a new one, say
_ENDS_A_FORMULA = re.compile(
    r"(?:\d|[A-Z]|(?<![^\W\d])[a-z]{1,2})$"
)  # 10, CO, or a unit such as km
_LONGEST_INDEX = 4  # characters in a sup or sub that is no prose


def as_read(items: Sequence[Item]) -> Iterator[Item]:
    """An "entity" is then a word that is copied, and an "empty" item takes no room."""
    divided = list(_spaced(list(_folded(items)), _divides_numbers))
    return _spaced(with_whole_codes(divided), lambda tags: True)


def _folded(items: Sequence[Item]) -> Iterator[Item]:
    """Make one item of each element whose content does not go to the model."""
    index = 0
    while index < len(items):
        item = items[index]
        end = item.partner if item.kind == "open" else index
        before, after = (items[i].text if 0 <= i < len(items) else "" for i in (index - 1, end + 1))
        inner = (
            items[index : end + 1] if item.is_untranslated or item.name in ("sup", "sub") else []
        )
        is_index = (
            item.kind == "open" and 0 < len("".join(each.text for each in inner)) <= _LONGEST_INDEX
        )
        is_void = item.kind == "empty" or (item.kind == "open" and end == index + 1)
        is_placeholder = is_void and item.name not in _MARKERS and before[-1:] == after[:1] == " "
        if (item.is_untranslated and item.kind == "open") or is_index or is_placeholder:
            is_footnote = (
                is_index and not item.is_untranslated and not _ENDS_A_FORMULA.search(before[-4:])
            )
            raw = "".join(each.raw for each in items[index : end + 1])
            item, index = (
                dataclasses.replace(item, kind="empty" if is_footnote else "entity", raw=raw),
                end,
            )
        yield item
        index += 1


def _divides_numbers(tags: list[Item]) -> bool:
    """Tell `<s>49</s><b>39</b>`, which is two numbers, from `555<mark>01</mark>23`."""
    kinds = {tag.kind for tag in tags if tag.name not in {*_MARKERS, "mark"}}
    is_between_elements = {"close", "open"} <= kinds
    return is_between_elements or "empty" in kinds or any(tag.name in _REVISIONS for tag in tags)


def _spaced(items: list[Item], divides: Callable[[list[Item]], bool]) -> Iterator[Item]:
    """Where only tags part two words or two numbers, the model is given a space."""
    last = ""
    groups = [
        list(group) for _, group in itertools.groupby(items, key=lambda item: item.kind == "text")
    ]
    for group, following in zip(groups, [*groups[1:], []], strict=False):
        if group[0].kind == "text":
            last = "".join(item.text for item in group)[-1:]
            yield from group
            continue
        first = "".join(item.text for item in following)[:1]
        is_new_word = first.isdigit() or (first.isupper() and not last.isupper())
        is_glued = (
            last.isalnum()
            and is_new_word
            and all(i.is_inline and i.kind != "entity" for i in group)
        )
        closing = list(itertools.takewhile(lambda item: item.kind == "close", group))
        yield from closing
        if is_glued and divides(group):
            yield Item("text", "", " ")
        yield from group[len(closing) :]
