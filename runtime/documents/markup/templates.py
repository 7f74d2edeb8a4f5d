"""Finding the template code in an HTML page: Jinja, Handlebars, PHP, ERB and their like."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

# A search for the closing mark stops at the next opening one, so that time stays linear.
_CODE = regex.compile(
    r"""
      \{\{ (?: else | end ) \}\}
    | \{\{ (?! \w++ \}\} ) (?: [^{}]++ | \{ [^{}]*+ \} )*+ \}\}   # {{ a && b }}, not {{name}}
    | \{%  (?: (?! \{% | %\} ) . )*+  %\}                         # {% if a > 1 %}
    | \{\# (?: (?! \#\} ) [^{}] )*+  \#\}                         # {# a comment #}
    | <%   (?: (?! <% | %> ) . )*+  %>                            # <% if a > 1 %>
    | <\?  (?: php\b | = ) .*? (?: \?> | \Z )                     # PHP needs no last ?>
    | <\?  \s (?: (?! <\? | \?> ) . )*+  \?>                      # <? echo $a ?>
    """,
    regex.VERBOSE | regex.DOTALL | regex.IGNORECASE,
)
_COMMENT = regex.compile(r"\{#|\{\{-?\s*(?:!|/\*)|<%(?:#|--)")
_CONTROL = regex.compile(
    r"""
      \{\{ ~? [\#/^]                                # Handlebars: {{#if a}}, {{/if}}
    | \{\{ [-~]? \s*+ (?: (?: else | end ) \b | (?: if | range | with ) \s++ [\w.$(] )   # Go
    | (?: \{% | <% | <\? (?:php)? ) [-+~]? \s*+
      (?: \} | (?: if | els?e?if | else | unless | for | foreach | while | with | switch | case
                 | when | empty | plural | trans (?= \s*+ -?%) | block\w* | macro | end\w* ) \b )
    | <% .* \b do \b                                # Ruby: <% items.each do |item| %>
    """,
    regex.VERBOSE | regex.IGNORECASE,
)


class Code(NamedTuple):
    """A "value" prints something. A "control" begins or ends a branch, a loop or a block."""

    start: int
    end: int
    role: Literal["value", "control", "comment"]


def find_code(source: str) -> Iterator[Code]:
    """A bare `{{name}}` is left to span protection, since it may be a branch of an ICU plural."""
    for match in _CODE.finditer(source):
        if _COMMENT.match(match[0]):
            yield Code(*match.span(), "comment")
        elif _CONTROL.match(match[0]):
            yield Code(*match.span(), "control")
        else:
            yield Code(*match.span(), "value")


def masked(source: str, found: list[Code]) -> str:
    """Hide the code from an HTML parser, and keep every position.

    A value becomes letters, since it may stand for a tag's name or an unquoted attribute.
    """
    parts, at = list[str](), 0
    for start, end, role in found:
        filler = "x" if role == "value" else " "
        parts += source[at:start], filler * (end - start)
        at = end
    return "".join([*parts, source[at:]])
