"""What `eval` and `compare` share: the flags of a test set and its scoring, and the verdict."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seqport.cli import flags
from seqport.cli.command import option
from seqport.cli.console import show
from seqport.errors import SegmentError, SeqportError
from seqport.text import tables
from seqport.text.lines import read_parallel

if TYPE_CHECKING:
    from seqport.eval import Comparison, Report
    from seqport.eval.quality.columns import TestSet

log = logging.getLogger(__name__)

KEYWORDS = "metric", "metric_command", "max_drop", "strict", "tokenize", "history"
_ORIGINS = "source", "tsv", "csv", "jsonl", "test_set"
_COLUMN_FLAGS = "source_column", "reference_column", "group_column", "header"
_TOKENIZERS = "13a", "zh", "char", "intl", "ja-mecab", "ko-mecab", "none"

data, check = partial(option, group="Test set"), partial(option, group="Checks")
file = partial(data, type=flags.PATH, metavar="FILE")
column = partial(data, metavar="COLUMN")
_OPTIONS = (
    file("--source", help="One segment a line."),
    file(
        "--reference", variadic=True, metavar="FILE...", help="One file for each set of references."
    ),
    file("--tsv", help="A table with tabs between its columns."),
    file("--csv", help="A table with commas or semicolons."),
    file("--jsonl", help="A JSON object on each line."),
    column("--source-column", help="By name, or by number from 1.  [default: by the header, or 1]"),
    column(
        "--reference-column",
        variadic=True,
        metavar="COLUMN...",
        help="Likewise.  [default: by the header, or the rest]",
    ),
    data(
        "--header/--no-header",
        default=None,
        help="Whether a table has one.  [default: by its words]",
    ),
    data("--test-set", metavar="NAME", help="A set that sacrebleu downloads, such as wmt22."),
    data("--language-pair", metavar="en-de", help="For --test-set.  [default: the bundle's]"),
    check(
        "--metric",
        type=click.Choice(["bleu", "chrf", "rouge"], case_sensitive=False),
        multiple=True,
        help="What gates; repeat it for several.  [default: bleu and chrf]",
    ),
    check(
        "--metric-command",
        multiple=True,
        metavar="NAME=COMMAND",
        help="Also gate on a program that reads {source}, {output} and {reference}, which are "
        "files, and prints each line's score.",
    ),
    check("--tokenize", type=click.Choice(_TOKENIZERS), help="For BLEU.  [default: by language]"),
    check("--max-drop", type=float, metavar="X", help="In each metric that gates.  [default: 0.5]"),
    check(
        "--strict",
        is_flag=True,
        help="Fail on a drop that may be noise, a cut or empty output, or many flagged lines.",
    ),
    check(
        "--report",
        type=flags.PATH,
        metavar="DIR",
        help="Write JSON, JUnit, Markdown, HTML and the outputs here.",
    ),
    check(
        "--history",
        type=flags.PATH,
        metavar="FILE",
        help="Append this run, and chart the earlier ones in the HTML report.",
    ),
)


def options(function: Any) -> Any:
    for decorate in reversed(_OPTIONS):
        function = decorate(function)
    return function


def origin_of(values: Mapping[str, Any], needs_references: bool = True) -> str:
    """Return the name of the one flag that gives the test set."""
    given = [name for name in _ORIGINS if values[name]]
    if len(given) != 1:
        raise click.UsageError("give exactly one of --source, --tsv, --csv, --jsonl and --test-set")
    if values["reference"] and not values["source"]:
        raise SeqportError("--reference goes with --source; a table takes --reference-column")
    if needs_references and values["source"] and not values["reference"]:
        raise SeqportError("--source and --reference go together")
    if values.get("no_references") and (values["reference"] or values["reference_column"]):
        raise SeqportError("--no-references cannot be used with --reference or --reference-column")
    if values.get("group") and given != ["source"]:
        raise SeqportError("--group goes with --source; a table takes --group-column")
    for name in _COLUMN_FLAGS if given[0] in ("source", "test_set") else ():
        if values.get(name) not in (None, ()):
            raise SeqportError(f"--{name.replace('_', '-')} is for --tsv, --csv and --jsonl")
    return given[0]


@contextmanager
def opened(
    values: Mapping[str, Any],
    languages: tuple[str | None, str | None],
    needs_references: bool = True,
) -> Iterator[TestSet]:
    """An error about a line of the test set also names its file."""
    origin = origin_of(values, needs_references)
    source, target = values["source_lang"] or languages[0], values["target_lang"] or languages[1]
    has_references = False if values.get("no_references") else needs_references or None
    test_set = _read(origin, values, (source, target), has_references)
    if values["report"]:  # find out now if the folder cannot be made
        values["report"].mkdir(parents=True, exist_ok=True)
    try:
        yield test_set
    except SegmentError as error:
        raise SeqportError(f"{values[origin]}, {error}") from error


def conclude(outcome: Report | Comparison, folder: Path | None) -> int:
    from seqport.eval.reports import render

    for warning in outcome.warnings:
        log.warning("%s", warning)
    show(render.render(outcome, "terminal.txt"), end="")
    if folder:
        render.write_reports(outcome, folder)
    return int(not outcome.passed)


def _read(
    origin: str,
    values: Mapping[str, Any],
    languages: tuple[str | None, str | None],
    has_references: bool | None,
) -> TestSet:
    """`has_references` is None if the test set may have them or not."""
    from seqport.eval.quality import columns, testsets

    if origin == "test_set":
        pair = values["language_pair"] or "{}-{}".format(*languages)
        sources, *rest = testsets.fetch(values["test_set"], pair)
        return columns.TestSet(sources, [] if has_references is False else rest)
    if origin == "source":
        group = values.get("group")
        sources, *rest = read_parallel(
            [values["source"], *values["reference"], *filter(None, [group])]
        )
        return (
            columns.TestSet(sources, rest[:-1], rest[-1])
            if group
            else columns.TestSet(sources, rest)
        )
    read = {"tsv": tables.read_tsv, "csv": tables.read_csv, "jsonl": tables.read_jsonl}[origin]
    source, references, group, header = map(values.get, _COLUMN_FLAGS)
    layout = columns.Layout(source, references or (), group, header, languages, has_references)
    return columns.select(read(values[origin]), layout, values[origin])
