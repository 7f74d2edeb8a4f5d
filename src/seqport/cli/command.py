"""What seqport adds to click: sections in the help, an example, and a flag with several values."""

import itertools
import logging
from collections.abc import Callable
from typing import Any

import click

from seqport.cli.console import STDOUT
from seqport.errors import writing

_GENERAL = "General"


class Option(click.Option):
    """A `variadic` option takes every value up to the next flag: `--reference A B`.

    One with an `implied` choice takes the next word only if that is one of its choices.
    """

    def __init__(
        self,
        *args: Any,
        group: str = "Options",
        variadic: bool = False,
        implied: str | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("multiple", variadic)
        super().__init__(*args, **kwargs)
        self.group, self.variadic, self.implied = group, variadic, implied


def option(*names: str, **attributes: Any) -> Callable[[Any], Any]:
    return click.option(*names, cls=Option, **attributes)


class Command(click.Command):
    def __init__(self, *args: Any, example: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.example = example
        self.params += [
            _log_level(
                "-q", "--quiet", level=logging.WARNING, help="Show only warnings and errors."
            ),
            _log_level(
                "-v", "--verbose", level=logging.DEBUG, help="Also show settings and times."
            ),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            with writing(STDOUT):  # for --help
                return super().parse_args(ctx, self._repeat_variadic_flags(self._imply(args)))
        except click.UsageError as error:
            error.ctx = error.ctx or ctx  # so that the message names this command's help
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                groups.setdefault(getattr(parameter, "group", _GENERAL), []).append(row)
        for title, rows in groups.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Example"):
            formatter.write(f"  {self.example}\n")  # unwrapped, so that it can be copied

    def _imply(self, args: list[str]) -> list[str]:
        """click's own optional value would take the bundle in `--truncate BUNDLE`."""
        args = list(args)
        for each in self.params:
            if isinstance(each, Option) and each.implied and isinstance(each.type, click.Choice):
                for index, (word, following) in enumerate(itertools.pairwise([*args, ""])):
                    if word in each.opts and following not in each.type.choices:
                        args[index] = f"{word}={each.implied}"
        return args

    def _repeat_variadic_flags(self, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, Option) and not each.is_flag]
        with_values = {flag: each for each in options for flag in each.opts}
        words, result, repeated = iter(args), list[str](), list[str]()
        for word in words:
            if word == "--":
                return [*result, word, *words]
            if word.startswith("-"):
                found = with_values.get(word)
                result += [word, *itertools.islice(words, bool(found))]
                repeated = [word] if found and found.variadic else []
            else:
                result += [*repeated, word]
        return result


class Group(Command, click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order in which they are used


def command(name: str, example: str) -> Callable[[Any], Command]:
    return click.command(name, Command, example=example)


def _log_level(*names: str, level: int, help: str) -> Option:
    def apply(_: click.Context, __: click.Parameter, given: bool) -> None:
        if given:
            logging.getLogger("seqport").setLevel(level)

    return Option(
        names, group=_GENERAL, is_flag=True, expose_value=False, callback=apply, help=help
    )
