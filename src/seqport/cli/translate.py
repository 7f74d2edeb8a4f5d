"""Translate a file or standard input, a line for a line."""

import dataclasses
import json
import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from seqport.bundle.files import replacing_file
from seqport.cli import flags
from seqport.errors import SegmentError, SeqportError
from seqport.runtime import Result
from seqport.text.lines import count_lines, one_line, read_lines

log = logging.getLogger(__name__)

_WARNINGS_SHOWN = 10
# JSON allows these bare, but many readers would end a row at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)
    add = parser.add_argument
    add("-i", "--input", type=_file, metavar="FILE", help="default: standard input")
    add("-o", "--output", type=_file, metavar="FILE", help="default: standard output")
    add("--format", choices=("text", "jsonl"), default="text")
    add("--truncate", action="store_true", help="cut a line that is over the limit, and flag it")
    add("--split-sentences", action="store_true", help="for lines that are whole paragraphs")
    flags.add_search(parser)
    flags.add_variety(parser)
    flags.add_device(parser)


def run(args: Namespace) -> None:
    typed = args.input is None and sys.stdin.isatty()
    total = count_lines(args.input) if args.input else None
    quiet = typed or (args.output is None and sys.stdout.isatty())
    with (
        flags.open_translator(args, workers=1 if typed else None) as translator,
        replacing_file(args.output) if args.output else nullcontext(sys.stdout) as output,
        tqdm(total=total, unit=" lines", disable=quiet or None) as bar,
    ):
        options, lines = flags.search_options(args, translator), read_lines(args.input)
        if args.format == "text" and (args.n_best or 1) > 1:
            raise SeqportError("text has one line for each input, so --n-best needs --format jsonl")
        try:
            for part in ([line] for line in lines) if typed else [lines]:
                results = translator.translate_iter(
                    part,
                    options,
                    truncate=args.truncate,
                    split_sentences=args.split_sentences,
                    progress=bar.update,
                )
                _write(results, output, args.format)
        except SegmentError as error:
            raise SeqportError(f"{args.input or 'standard input'}, {error}") from error


def _write(results: Iterable[Result], output: TextIO, style: str) -> None:
    cut = 0
    for line, result in enumerate(results, 1):
        if style == "jsonl":
            row = json.dumps(dataclasses.asdict(result), ensure_ascii=False)
            output.write(row.translate(_LINE_BREAKS) + "\n")
        else:
            output.write(one_line(result.text) + "\n")
        if result.divided:
            log.warning("line %d: a sentence was over the limit, and was translated in parts", line)
        cut += result.truncated
        if result.truncated and cut <= _WARNINGS_SHOWN:
            part = "source" if result.source_truncated else "output"
            log.warning("line %d: the %s was truncated at its length limit", line, part)
    if cut > _WARNINGS_SHOWN:
        log.warning("%d lines were truncated in all", cut)


def _file(name: str) -> Path | None:
    return None if name == "-" else Path(name)
