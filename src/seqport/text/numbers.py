"""Comparing the numbers of a text and its translation by value, with their units."""

from functools import cache

import regex

from seqport.text.rules import RULES, Pattern, compiled, lower, pattern


def changed_numbers(source: str, output: str) -> list[str]:
    """List the source's numbers whose value, currency or unit the output has changed or lost."""
    quantities = list(pattern("quantity").finditer(source))
    if not quantities:
        return []
    written = _Written(source, output)
    return [q[1] for q in quantities if not written.has_value(q) or written.changes_unit(q[0])]


class _Written:
    """What an output says in numbers. A quantity's groups are its number and its scale word."""

    def __init__(self, source: str, output: str) -> None:
        self._source, self._output = source, output
        forms = (pattern(name).findall(output) for name in ("digits", "numberInAnyForm"))
        self._values = {_value(number) for numbers in forms for number in numbers}
        quantities = list(pattern("quantity").finditer(output))
        self._significant = {_significant(each[1]) for each in quantities}
        self._scaled = {_significant(each[1]) for each in quantities if each[2]}
        units = {unit for each in quantities for unit in _units_in(each[0])}
        self._has_new_unit = any(not pattern(unit).search(source) for unit in units)

    def has_value(self, quantity: regex.Match[str]) -> bool:
        """A time, a date or a decimal is compared part by part, so its separators may change."""
        number, scale = quantity.groups()
        first, *rest = map(_value, pattern("number").findall(number))
        is_hour = len(first) <= 2 and bool(pattern("hour").match(self._source, quantity.start(1)))
        has_first = self._has(first) or (is_hour and self._has(_on_other_clock(first)))
        if has_first and all(map(self._has, rest)):
            return True
        if _significant(number) in (self._significant if scale else self._scaled):
            return True
        return not self._values and bool(pattern("otherNumeral").search(self._output))

    def changes_unit(self, quantity: str) -> bool:
        """We may lack the target's word for a unit, so only a new one, or a lost sign, counts."""
        kept = [bool(pattern(unit).search(self._output)) for unit in _units_in(quantity)]
        is_sign_lost = not any(kept) and bool(pattern("currencySign").search(quantity))
        return is_sign_lost or (self._has_new_unit and not all(kept))

    def _has(self, value: str) -> bool:
        """Zeros come and go, as in 9:00 and 9 o'clock. A small number may be spelled out."""
        if not value or value in self._values:
            return True
        return value in RULES["numerals"] and bool(_numeral(value).search(lower(self._output)))


def _value(number: str) -> str:
    """Return its digits in ASCII, without separators or leading zeros."""
    digits = (str(n) for each in number for n, alike in enumerate(RULES["digits"]) if each in alike)
    return "".join(digits).lstrip("0")


def _significant(number: str) -> str:
    """1.5 million is 150万, or 1,500,000, so only the digits before the zeros are compared."""
    return _value(number).rstrip("0")


def _on_other_clock(hour: str) -> str:
    value = int(hour or 0)
    return str(value + 12 if value <= 12 else value - 12)


def _units_in(quantity: str) -> list[str]:
    has_unit = pattern("unit").search(quantity)
    return [unit for unit in RULES["units"] if has_unit and pattern(unit).search(quantity)]


@cache
def _numeral(value: str) -> Pattern:
    return compiled(f"<unitStart> (?:{RULES['numerals'][value]})")
