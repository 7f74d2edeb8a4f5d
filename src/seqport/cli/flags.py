"""Flags derived from declared settings, and the arguments that several commands share."""

import types
import typing
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import click

from seqport.cli.command import option
from seqport.fields import Setting, settings_of
from seqport.options import VARIETY, SearchOptions, Truncation
from seqport.runtime import RunSettings, Translator

Decorator = Callable[[Any], Any]
_OFF_OR_MORE = bool | tuple[str, ...] | None  # a repeated flag, and another that turns it off
TRUNCATION: dict[str, Any] = {"type": click.Choice(["end", "start", "middle"]), "implied": "end"}

# Whoever opens a path reports what is wrong with it. These types give the shell's completion.
PATH = click.Path(path_type=Path, readable=False)
LOCATION = click.Path(readable=False)  # stays a string, since a Path would spoil hf://

bundle = click.argument("bundle", type=LOCATION)


def derived_from(
    kind: type, group: str, leave_out: Collection[str] = (), default_text: str | None = None
) -> Decorator:
    """Add a flag for each setting of a dataclass, but for the groups and names in `leave_out`."""

    def decorate(function: Any) -> Any:
        for each in reversed(settings_of(kind).values()):
            if each.group not in leave_out and each.name not in leave_out:
                function = _flag(each, each.group or group, default_text)(function)
        return function

    return decorate


def search(variety: bool = False) -> Decorator:
    return derived_from(SearchOptions, "Search", [] if variety else [VARIETY], "the bundle's")


def device() -> Decorator:
    return derived_from(RunSettings, "Device")


def given(values: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Pick out the flags that were given for the settings of a dataclass."""
    chosen = {
        name: values[name] for name in settings_of(kind) if values.get(name) not in (None, ())
    }
    for name, each in settings_of(kind).items():
        if values.get(f"no_{name}") and chosen.setdefault(name, False):
            raise click.UsageError(f"{each.flag} cannot be used with --no-{each.flag[2:]}")
    return chosen


def open_translator(bundle: str, values: Mapping[str, Any], **defaults: Any) -> Translator:
    return Translator(bundle, **defaults | given(values, RunSettings))


def search_options(translator: Translator, values: Mapping[str, Any]) -> SearchOptions:
    return translator.options.replace(**given(values, SearchOptions))


def _flag(setting: Setting, group: str, default_text: str | None) -> Decorator:
    """A flag that is not given has the value None, so that the default stays in one place."""
    default = default_text or setting.default_text or setting.default
    if isinstance(default, bool):
        default = "on" if default else "off"
    notes = "; ".join(
        filter(None, [setting.rule, "" if default is None else f"default: {default}"])
    )
    attributes, names = _parsing(setting.kind), setting.flag
    if attributes.get("is_flag"):
        names += f"/--no-{setting.flag[2:]}"
    attributes |= {"metavar": setting.metavar} if setting.metavar else {}
    attributes |= {"type": LOCATION} if setting.metavar in ("FILE", "FOLDER", "MODEL") else {}
    help = f"{setting.help}  [{notes}]" if notes else setting.help
    flag = option(names, default=None, group=group, help=help, **attributes)
    if setting.kind not in (_OFF_OR_MORE, Truncation):
        return flag
    name, help = f"--no-{setting.flag[2:]}", f"{setting.name.capitalize()} nothing."
    off = option(name, is_flag=True, group=group, help=help)
    return lambda function: flag(off(function))


def _parsing(kind: Any) -> dict[str, Any]:
    if kind == _OFF_OR_MORE:
        return {"multiple": True}
    if kind == Truncation:
        return dict(TRUNCATION)
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    members = [m for m in (typing.get_args(kind) if is_union else [kind]) if m is not type(None)]
    words = [w for m in members if typing.get_origin(m) is Literal for w in typing.get_args(m)]
    if words:
        choices = [True, False] * (bool in members) + words
        return {"type": click.Choice(choices, case_sensitive=False)}
    if str in members or kind is Any:
        return {"type": str}
    by_type: dict[Any, dict[str, Any]] = {
        bool: {"is_flag": True},
        int: {"type": int, "metavar": "N"},
        float: {"type": float, "metavar": "X"},
        tuple[str, ...]: {"multiple": True},
        tuple[int, ...]: {"type": _ids, "metavar": "ID,ID"},
        tuple[tuple[int, ...], ...]: {"type": _ids, "metavar": "ID,ID", "multiple": True},
    }
    return by_type[members[0]]


def _ids(text: str) -> list[int]:
    try:
        return [int(word) for word in text.split(",")] if text else []
    except ValueError:
        raise ValueError(f"{text!r:.40} is not a list of ids, such as 3,7") from None
