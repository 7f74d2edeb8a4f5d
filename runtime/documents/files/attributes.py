"""Changing one attribute of a tag that a parser has accepted, and nothing else in it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from seqport.runtime.documents.markup import templates

_ATTRIBUTE = re.compile(
    r"""
    (?<= [\s"'/] ) (?P<name> [^\s/>="']++ ) \s*+ = \s*+
    (?: (?P<quote> ["'] ) (?P<quoted> .*? ) (?P=quote) | (?P<bare> [^\s>]++ ) )
    """,
    re.VERBOSE | re.DOTALL,
)


class Attribute(NamedTuple):
    name: str
    start: int  # of its value, inside any quotes
    end: int
    quote: str


def attributes_of(tag: str) -> Iterator[Attribute]:
    for found in _ATTRIBUTE.finditer(templates.masked(tag, list(templates.find_code(tag)))):
        value = "quoted" if found["quote"] else "bare"
        yield Attribute(found["name"], *found.span(value), found["quote"] or "")


def with_attribute(tag: str, name: str, value: str) -> str:
    """Set or add an attribute, whose value needs no escaping."""
    for attribute in attributes_of(tag):
        if attribute.name.lower() == name.lower():
            return tag[: attribute.start] + value + tag[attribute.end :]
    end = len(tag.removesuffix(">").removesuffix("/").rstrip())
    return f'{tag[:end]} {name}="{value}"{tag[end:]}'
