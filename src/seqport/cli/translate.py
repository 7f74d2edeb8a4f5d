"""`seqport translate`"""

import dataclasses
import json
import logging
import os
import stat
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import click

from seqport.bundle.files import replacing_file
from seqport.bundle.location import local_files, refuse_upload
from seqport.cli import flags
from seqport.cli.advice import suggest_kernels
from seqport.cli.command import command, option
from seqport.cli.console import STDOUT
from seqport.errors import CheckFailed, SegmentError, SeqportError, writing
from seqport.options import TextOptions
from seqport.progress import progress_bar
from seqport.runtime import WARNINGS, Result
from seqport.text.lines import count_lines, one_line, open_lines

log = logging.getLogger(__name__)

_WARNINGS_SHOWN = 10
# JSON allows these unescaped, but many readers would end a row at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_FILE: dict[str, Any] = {
    "type": flags.LOCATION,
    "metavar": "FILE",
    "default": "-",
    "callback": lambda context, parameter, name: None if name == "-" else Path(name),
}


@command("translate", example="seqport translate en-de -i test.en -o out.de --beams 4")
@flags.bundle
@option("-i", "--input", "source", help="One segment a line.  [default: standard input]", **_FILE)
@option(
    "-o",
    "--output",
    "target",
    help="Replaced only on success.  [default: standard output]",
    **_FILE,
)
@option(
    "--format",
    "style",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    show_default=True,
    help="jsonl adds ids, scores and warnings.",
)
@option("--strict", is_flag=True, help="Write every line, then exit with 1 if any has a warning.")
@flags.derived_from(TextOptions, "Text")
@flags.search(variety=True)
@flags.device()
def run(
    bundle: str, source: Path | None, target: Path | None, style: str, strict: bool, **values: Any
) -> None:
    """Translate a file or standard input, a line for a line.

    BUNDLE is a folder, or hf://OWNER/NAME[@REVISION].
    A pipe is answered as its lines arrive, and lines that arrive together share batches.
    """
    if style == "text" and (values["n_best"] or 1) > 1:
        raise SeqportError("text has one line for each input, so --n-best needs --format jsonl")
    if style == "text" and values["alignment"]:
        raise SeqportError("--alignment needs --format jsonl")
    if target:
        refuse_upload(target)
    _refuse_overwriting(bundle, source, target)
    typed = source is None and sys.stdin.isatty()
    total = count_lines(source) if source else None
    has_bar = not typed and not (target is None and sys.stdout.isatty())
    with (
        flags.open_translator(bundle, values, workers=1 if typed else None) as translator,
        open_lines(source) as lines,
        _open_output(target) as output,
        progress_bar(total, "lines", has_bar) as progress,
    ):
        suggest_kernels([translator])
        began, options = time.perf_counter(), flags.search_options(translator, values)
        log.debug("%s", options)
        results = translator.translate_iter(
            lines,
            options,
            progress=progress,
            is_ready=lines.is_ready,
            **flags.given(values, TextOptions),
        )
        try:
            count, flagged = _write(results, output, style)
        except SegmentError as error:
            raise SeqportError(f"{source or 'standard input'}, {error}") from error
    log.debug("translated %d line(s) in %.2f s", count, time.perf_counter() - began)
    if strict and flagged:
        raise CheckFailed(f"--strict: a warning on {flagged:,} of {count:,} line(s)")


def _refuse_overwriting(bundle: str, source: Path | None, target: Path | None) -> None:
    """Compare the files themselves, since links and redirections give them other names."""
    output = _identity(target or sys.stdout)
    if output and output == _identity(source or sys.stdin):
        raise SeqportError(f"{target or STDOUT} is also the input; write to another file")
    if output and output in map(_identity, local_files(bundle)):
        raise SeqportError(f"{target or STDOUT} is a file of the bundle; write to another file")


def _identity(file: Path | TextIO) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(file if isinstance(file, Path) else file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


@contextmanager
def _open_output(target: Path | None) -> Iterator[TextIO]:
    if target:
        with replacing_file(target) as stream:
            yield stream
    else:
        with writing(STDOUT):
            yield sys.stdout


def _write(results: Iterable[Result], output: TextIO, style: str) -> tuple[int, int]:
    """Return the number of lines, and of those that have a warning."""
    line = cut = flagged = 0
    counts = Counter[str]()
    first_lines: dict[str, int] = {}
    for line, result in enumerate(results, 1):
        if style == "jsonl":
            row = json.dumps(dataclasses.asdict(result), ensure_ascii=False).translate(_LINE_BREAKS)
        else:
            row = one_line(result.text)
        output.write(row + "\n")
        output.flush()
        if result.all_warnings:
            flagged += 1
        if result.divided:
            log.warning("line %d: a sentence was over the limit, and was translated in parts", line)
        if result.truncated:
            cut += 1
        if result.truncated and cut <= _WARNINGS_SHOWN:
            part = "source" if result.source_truncated else "output"
            log.warning("line %d: the %s was truncated at its length limit", line, part)
        counts.update(result.warnings)
        first_lines = dict.fromkeys(result.warnings, line) | first_lines
    if cut > _WARNINGS_SHOWN:
        log.warning("%d lines were truncated in all", cut)
    for code, count in counts.items():
        log.warning(
            "%s on %d line(s), first line %d: %s", code, count, first_lines[code], WARNINGS[code]
        )
    return line, flagged
