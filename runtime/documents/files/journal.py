"""The record of a job's finished segments, from which an interrupted job goes on.

It is a hidden folder beside the output. Its file has a line of JSON that describes the job, and
then one for each segment, in order.
"""

import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from seqport.bundle.scratch import locked
from seqport.errors import SeqportError, Unavailable, writing
from seqport.runtime.documents.files.rows import Row

log = logging.getLogger(__name__)

_ROW = msgspec.json.Decoder(Row)


class Journal:
    def __init__(self, stream: BinaryIO | None = None) -> None:
        """Without a stream it keeps nothing, as for a pipe."""
        self._stream, self.count = stream, 0

    def replay(self) -> Iterator[Row]:
        """Yield the finished rows. A line that a kill or a power cut left unfinished is dropped."""
        if (stream := self._stream) is None:
            return
        end = stream.tell()
        while (line := stream.readline()).endswith(b"\n"):
            try:
                row = _ROW.decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                break
            end += len(line)
            self.count += 1
            yield row
        stream.seek(end)
        stream.truncate()

    def append(self, row: Row) -> None:
        self.count += 1
        if self._stream:
            self._stream.write(msgspec.json.encode(row) + b"\n")
            self._stream.flush()


@contextmanager
def journal_beside(target: Path, job: Mapping[str, str], resume: bool) -> Iterator[Journal]:
    """`job` describes each thing that decides the output, by the name that a refusal gives it.

    The journal goes when the block succeeds, or when a first run fails on its input.
    """
    folder, is_kept = target.with_name(f".{target.name}.partial"), True
    try:
        with writing(target), ExitStack() as stack:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not stack.enter_context(locked(folder)):
                raise SeqportError(f"another job is writing {target}")
            stream = stack.enter_context(_opened(folder / "journal.jsonl", job, resume, target))
            journal = Journal(stream)
            try:
                yield journal
            except BaseException as error:
                is_kept = resume or (journal.count > 0 and not _is_about_the_input(error))
                if is_kept and journal.count:
                    log.info("%s segment(s) are saved; --resume goes on", f"{journal.count:,}")
                raise
            is_kept = False
    finally:
        if not is_kept:
            shutil.rmtree(folder, ignore_errors=True)


def _opened(path: Path, job: Mapping[str, str], resume: bool, target: Path) -> BinaryIO:
    path.touch()
    stream = path.open("r+b")
    try:
        stored = dict(json.loads(stream.readline()))
    except (ValueError, TypeError):
        stored = None
    if resume and stored is not None:
        if changed := [name for name in job if stored.get(name) != job[name]]:
            stream.close()
            raise SeqportError(
                f"cannot resume {target}, since these have changed: {', '.join(changed)}; "
                "without --resume it starts again"
            )
        return stream
    stream.seek(0)
    stream.truncate()
    stream.write(json.dumps(job).encode() + b"\n")
    stream.flush()
    return stream


def _is_about_the_input(error: BaseException) -> bool:
    """Memory or a disk that ran out is not."""
    is_passing = isinstance(error, Unavailable) or isinstance(error.__cause__, OSError)
    return isinstance(error, SeqportError) and not is_passing
