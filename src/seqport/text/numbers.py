"""Comparing the numbers of a text and its translation by value, with their units."""

from functools import cache

import regex

from seqport.text.rules import RULES, Pattern, compiled, lower, pattern

_HOURS_ON_A_CLOCK = 12


def changed_numbers(source: str, output: str) -> list[str]:
    """List the source's numbers whose value, currency or unit the output has changed or lost."""
    quantities = list(pattern("quantity").finditer(source))
    if not quantities:
        return []
    written = _Written(source, output)
    return [
        each[1] for each in quantities if not written.has_value(each) or written.changes_unit(each)
    ]


class _Written:
    """What an output says in numbers."""

    def __init__(self, source: str, output: str) -> None:
        self._source, self._output = source, output
        forms = (pattern(name).findall(output) for name in ("digits", "numberInAnyForm"))
        self._values = {_value(number) for numbers in forms for number in numbers}
        self._quantities = list(pattern("quantity").finditer(output))

    def has_value(self, quantity: regex.Match[str]) -> bool:
        """A time, a date or a decimal is compared part by part, so its separators may change."""
        number, scale = quantity.groups()
        first, *rest = map(_value, pattern("number").findall(number))
        is_hour = pattern("hour").match(self._source[quantity.start(1) :][:16])
        has_first = self._has(first) or bool(is_hour and self._has(_other_clock(first)))
        if has_first and all(map(self._has, rest)):
            return True
        # 1.5 million is 150万, or 1,500,000. Only the digits before the zeros can be compared.
        alike = (other for other in self._quantities if scale or other[2])
        if any(_value(other[1]).rstrip("0") == _value(number).rstrip("0") for other in alike):
            return True
        return bool(pattern("hanNumeral").search(self._output)) and not self._values

    def changes_unit(self, quantity: regex.Match[str]) -> bool:
        """A unit may be in a language that we lack, so only another one in its place is a fault."""
        if all(pattern(unit).search(self._output) for unit in _units_in(quantity[0])):
            return False
        others = (unit for each in self._quantities for unit in _units_in(each[0]))
        is_replaced = any(not pattern(unit).search(self._source) for unit in others)
        is_sign_lost = pattern("currencySign").search(quantity[0]) and not any(
            pattern(unit).search(self._output) for unit in _units_in(quantity[0])
        )
        return is_replaced or bool(is_sign_lost)

    def _has(self, value: str) -> bool:
        """Zeros come and go, as in 9:00 and 9 o'clock. A small number may be spelled out."""
        if not value or value in self._values:
            return True
        return value in RULES["numerals"] and bool(_numeral(value).search(lower(self._output)))


def _value(number: str) -> str:
    """Return its digits in ASCII, without separators or leading zeros."""
    digits = (str(n) for each in number for n, alike in enumerate(RULES["digits"]) if each in alike)
    return "".join(digits).lstrip("0")


def _other_clock(hour: str) -> str:
    value = int(hour or 0)
    return str(
        value + _HOURS_ON_A_CLOCK if value <= _HOURS_ON_A_CLOCK else value - _HOURS_ON_A_CLOCK
    )


def _units_in(quantity: str) -> list[str]:
    has_unit = pattern("unit").search(quantity)
    return [unit for unit in RULES["units"] if has_unit and pattern(unit).search(quantity)]


@cache
def _numeral(value: str) -> Pattern:
    return compiled(f"<unitStart> (?:{RULES['numerals'][value]})")
