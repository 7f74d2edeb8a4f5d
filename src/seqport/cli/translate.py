"""`seqport translate`"""

import logging
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import click

from seqport.bundle.files import same_file
from seqport.bundle.location import local_files, refuse_upload
from seqport.cli import flags
from seqport.cli.advice import suggest_kernels
from seqport.cli.command import command, option
from seqport.cli.console import STDOUT
from seqport.errors import CheckFailed, SeqportError, writing
from seqport.options import TextOptions
from seqport.runtime import INPUT_FORMATS, STREAMED, WARNINGS, FileJob, Flagged, choose_format

log = logging.getLogger(__name__)

_SHOWN = 10  # places for each warning
_FILE: dict[str, Any] = {
    "type": flags.LOCATION,
    "metavar": "FILE",
    "default": "-",
    "callback": lambda context, parameter, name: None if name == "-" else Path(name),
}


@command("translate", example="seqport translate en-de -i test.en -o out.de --beams 4")
@flags.bundle
@option("-i", "--input", "source", help="What to translate.  [default: standard input]", **_FILE)
@option(
    "-o",
    "--output",
    "target",
    help="Replaced only on success.  [default: standard output]",
    **_FILE,
)
@option(
    "--input-format",
    type=click.Choice(INPUT_FORMATS),
    metavar="F",
    help=f"One of {', '.join(INPUT_FORMATS)}.  [default: by the extension, or else lines]",
)
@option("--input-field", metavar="NAME", help="For jsonl: the field to translate.  [default: text]")
@option(
    "--format",
    "style",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    show_default=True,
    help="jsonl adds ids, scores and warnings to each line.",
)
@option("--resume", is_flag=True, help="Go on from where the same command was interrupted.")
@option("--strict", is_flag=True, help="Write everything, then exit with 1 if there is a warning.")
@flags.derived_from(TextOptions, "Text")
@flags.search(variety=True)
@flags.device()
def run(bundle: str, source: Path | None, target: Path | None, **values: Any) -> None:
    """Translate a file or standard input: lines, JSON Lines, a page, subtitles or a catalogue.

    BUNDLE is a folder, or hf://OWNER/NAME[@REVISION].
    A pipe of lines is answered as they arrive, and lines that arrive together share batches.
    """
    if target:
        refuse_upload(target)
    if any(same_file(target or sys.stdout, path) for path in local_files(bundle)):
        raise SeqportError(f"{target or STDOUT} is a file of the bundle; write to another file")
    is_typed = source is None and sys.stdin.isatty()
    job = FileJob(
        source=source,
        target=target or sys.stdout,
        input_format=choose_format(source, values["input_format"], values["markup"]),
        input_field=values["input_field"],
        has_details=values["style"] == "jsonl",
        resume=values["resume"],
        shows_progress=_shows_progress(source, target),
    )
    warnings = _Warnings("line" if job.input_format in STREAMED else "segment")
    with flags.open_translator(bundle, values, workers=1 if is_typed else None) as translator:
        suggest_kernels([translator])
        began, options = time.perf_counter(), flags.search_options(translator, values)
        log.debug("%s", options)
        with writing(target or STDOUT):
            count = translator.run_job(
                job, warnings.add, options, **flags.given(values, TextOptions)
            )
    warnings.sum_up()
    log.debug("translated %d %s(s) in %.2f s", count, warnings.unit, time.perf_counter() - began)
    if values["strict"] and warnings.flagged:
        raise CheckFailed(
            f"--strict: a warning on {warnings.flagged:,} of {count:,} {warnings.unit}(s)"
        )


def _shows_progress(source: Path | None, target: Path | None) -> bool:
    """Not among typed or shown lines, nor for a co-process, whose parent may read no log."""
    if (source is None and sys.stdin.isatty()) or (target is None and sys.stdout.isatty()):
        return False
    return bool(source or target) or sys.stderr.isatty()


class _Warnings:
    """Logs a cut or divided text at once, and sums up the other warnings at the end."""

    def __init__(self, unit: str) -> None:
        self.unit, self.flagged = unit, 0
        self._counts = Counter[str]()
        self._places = defaultdict[str, list[str]](list)

    def add(self, flagged: Flagged) -> None:
        place, codes = flagged.place, flagged.warnings
        self.flagged += 1
        self._counts.update(codes)
        log.debug("%s: %s", place, ", ".join(codes))
        for code in codes:
            if self._counts[code] <= _SHOWN:
                self._places[code].append(place)
        if "divided" in codes:
            log.warning("%s: a sentence was over the limit, and was translated in parts", place)
        if "truncated" in codes and self._counts["truncated"] <= _SHOWN:
            part = "source" if flagged.source_truncated else "output"
            log.warning("%s: the %s was truncated at its length limit", place, part)

    def sum_up(self) -> None:
        if self._counts["truncated"] > _SHOWN:
            log.warning("%d %ss were truncated in all", self._counts["truncated"], self.unit)
        for code, count in self._counts.items():
            if code not in ("divided", "truncated"):
                # `--format jsonl` gives each line's warnings, and a whole file has no such form.
                places = ", ".join(self._places[code][: 1 if self.unit == "line" else _SHOWN])
                log.warning(
                    "%s on %d %s(s), first %s: %s", code, count, self.unit, places, WARNINGS[code]
                )
