"""Translating one file or stream into another, in any format."""

import hashlib
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import seqport
from seqport.bundle.files import is_replaced, replacing_file, same_file, sha256
from seqport.errors import SegmentError, SeqportError, reading
from seqport.progress import progress_bar
from seqport.runtime.documents.files.formats import MAX_FILE_BYTES, STREAMED, require_small
from seqport.runtime.documents.files.journal import Journal, journal_beside
from seqport.runtime.documents.files.rows import Row, Rows
from seqport.runtime.documents.files.whole import WholeFile
from seqport.runtime.documents.processor import Processor
from seqport.runtime.engine.workers import Workers
from seqport.runtime.jobs import Plan, run_in_order
from seqport.runtime.results import Result
from seqport.text.lines import open_lines, read_lines

log = logging.getLogger(__name__)

DEFAULT_FIELD = "text"


class Flagged(NamedTuple):
    place: str  # such as "line 7" or "key 'menu.open'"
    warnings: tuple[str, ...]  # as in `Result.all_warnings`
    source_truncated: bool


class FileResult(NamedTuple):
    segments: int
    flagged: list[Flagged]


@dataclass(frozen=True, kw_only=True)
class FileJob:
    source: Path | None  # or standard input
    target: Path | TextIO
    input_format: str
    input_field: str | None = None
    has_details: bool = False  # each row is JSON, with ids, scores and warnings
    resume: bool = False
    shows_progress: bool = False

    def __post_init__(self) -> None:
        if self.input_field is not None and self.input_format != "jsonl":
            raise SeqportError("--input-field is for --input-format jsonl")
        if self.has_details and self.input_format not in STREAMED:
            raise SeqportError(f"--format jsonl cannot be used with {self.input_format} input")
        if self.resume and not self.can_resume:
            raise SeqportError("--resume needs -i and -o, and both must be files")
        if same_file(self.source or sys.stdin, self.target):
            name = self.target if isinstance(self.target, Path) else "standard output"
            raise SeqportError(f"{name} is also the input; write to another file")

    def run(
        self,
        workers: Workers,
        processor: Processor,
        bundle_sha256: str,
        on_flagged: Callable[[Flagged], object],
    ) -> int:
        """Return the number of segments. A malformed file is refused before anything is written."""
        run = _Run(self, workers, processor, bundle_sha256, on_flagged)
        try:
            return run.stream() if self.input_format in STREAMED else run.whole()
        except SegmentError as error:
            raise SeqportError(f"{self.name}, {error}") from error

    @property
    def name(self) -> str:
        return str(self.source or "standard input")

    @property
    def can_resume(self) -> bool:
        is_stream = self.source is None or (self.source.exists() and not self.source.is_file())
        return not is_stream and isinstance(self.target, Path) and is_replaced(self.target)


@dataclass(frozen=True)
class _Run:
    job: FileJob
    workers: Workers
    processor: Processor
    bundle_sha256: str
    on_flagged: Callable[[Flagged], object]

    def stream(self) -> int:
        job, total = self.job, None
        field = (job.input_field or DEFAULT_FIELD) if job.input_format == "jsonl" else None
        rows = Rows(self.processor, field, job.has_details)
        if job.source and job.source.is_file():  # a pipe can be read only once
            total = 0
            for total, line in enumerate(read_lines(job.source, warn=False), 1):
                rows.find(line, total)
        with open_lines(job.source) as lines, self._opened() as (output, journal):
            plans = map(rows.translate, lines, itertools.count(1))
            for row in self._rows(plans, journal, total, "line {}".format, lines.is_ready):
                output.write(f"{row.text}\n")
                output.flush()
            return journal.count

    def whole(self) -> int:
        job = self.job
        file = WholeFile.for_processor(self._content(), job.name, job.input_format, self.processor)
        if not len(file):
            log.warning("%s has no text that needs translating", job.name)
        with self._opened() as (output, journal):
            plans = (_as_row(file.translate(self.processor, i)) for i in range(len(file)))
            rows = self._rows(plans, journal, len(file), lambda number: file.place(number - 1))
            output.write(file.filled([row.text for row in rows]))
            output.flush()
        return len(file)

    def _content(self) -> bytes:
        source, name = self.job.source, self.job.name
        with (
            reading(name, "a file"),
            open(source or sys.stdin.fileno(), "rb", closefd=bool(source)) as stream,
        ):
            require_small(os.fstat(stream.fileno()).st_size, name)
            return stream.read(MAX_FILE_BYTES + 1)

    def _rows(
        self,
        plans: Iterable[Plan[Row]],
        journal: Journal,
        total: int | None,
        place: Callable[[int], str],
        is_ready: Callable[[], bool] = lambda: True,
    ) -> Iterator[Row]:
        """Yield the rows that the journal has, and then those of the plans after them."""
        unit = "lines" if self.job.input_format in STREAMED else "segments"
        with progress_bar(total, unit, self.job.shows_progress) as progress:

            def noted(row: Row) -> Row:
                if row.warnings:
                    self.on_flagged(Flagged(place(journal.count), *row[1:]))
                return row

            yield from map(noted, journal.replay())
            if journal.count:
                log.info("resuming after %s %s", f"{journal.count:,}", unit)
                progress(journal.count)
            rest, beams = itertools.islice(plans, journal.count, None), self.processor.options.beams
            for row in run_in_order(self.workers, rest, beams, progress, is_ready):
                journal.append(row)
                yield noted(row)

    @contextmanager
    def _opened(self) -> Iterator[tuple[TextIO, Journal]]:
        """The output is replaced before the journal goes, so that a kill between loses nothing."""
        job, journal = self.job, Journal()
        if not isinstance(job.target, Path):
            yield job.target, journal
            return
        with ExitStack() as stack:
            if job.source and job.can_resume:
                described = self._described(job.source)
                journal = stack.enter_context(journal_beside(job.target, described, job.resume))
            yield stack.enter_context(replacing_file(job.target)), journal

    def _described(self, source: Path) -> dict[str, str]:
        job, processor = self.job, self.processor
        glossary = processor.glossary.digest if processor.glossary else None
        text = vars(processor.text) | {"glossary": glossary}
        options = job.input_format, job.input_field, job.has_details, processor.options, text
        return {
            "the input": sha256(source),
            "the bundle": self.bundle_sha256,
            "the options": hashlib.sha256(ascii(options).encode()).hexdigest(),
            "seqport's version": seqport.__version__,
        }


def _as_row(plan: Plan[Result]) -> Plan[Row]:
    result = yield from plan
    return Row.of(result, result.text)
