"""Declaring a setting once. Its flag, its HTTP field and its validation all follow from that."""

import dataclasses
import math
import typing
from functools import cache
from typing import Any, NamedTuple

import msgspec

from seqport.errors import SeqportError


class Setting(NamedTuple):
    name: str
    kind: Any  # the field's annotation
    default: Any
    help: str
    metavar: str | None = None
    group: str | None = None  # its section in `--help`, if not its class's own
    default_text: str | None = None  # what a default of None stands for
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def rule(self) -> str:
        """Describe the bounds, if there are any: "from 1 to 64"."""
        if self.at_least is not None and self.at_most is not None:
            return f"from {self.at_least:g} to {self.at_most:g}"
        bounds = {"above": self.above, "at least": self.at_least, "at most": self.at_most}
        return " and ".join(f"{words} {x:g}" for words, x in bounds.items() if x is not None)

    def check(self, value: Any) -> Any:
        """Return `value` in the declared type, or refuse it by name."""
        try:
            value = msgspec.convert(value, self.kind)
        except msgspec.ValidationError:
            raise SeqportError(f"{self.name} cannot be {value!r:.60}") from None
        if isinstance(value, int | float) and not (
            (self.above is None or value > self.above)
            and (self.at_least is None or value >= self.at_least)
            and (self.at_most is None or value <= self.at_most)
            and abs(value) < math.inf
        ):
            rule = self.rule if abs(value) < math.inf else "a finite number"
            raise SeqportError(f"{self.name} must be {rule}, not {value}")
        return value


def setting(default: Any, help: str, *, secret: bool = False, **details: Any) -> Any:
    """Declare a dataclass field. `details` are the optional fields of `Setting`."""
    return dataclasses.field(default=default, repr=not secret, metadata={"help": help, **details})


@cache
def settings_of(kind: type) -> dict[str, Setting]:
    annotations = typing.get_type_hints(kind)
    return {
        field.name: Setting(field.name, annotations[field.name], field.default, **field.metadata)
        for field in dataclasses.fields(kind)
        if field.metadata
    }


def validate(record: Any) -> None:
    """Check each setting of a frozen dataclass, and turn its lists into tuples."""
    for name, declared in settings_of(record.__class__).items():
        if (value := getattr(record, name)) is not declared.default:
            object.__setattr__(record, name, declared.check(value))
