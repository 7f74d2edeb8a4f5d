"""Users' own metrics: a function of one line, a function of all the lines, or a program."""

import hashlib
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from seqport.errors import SeqportError
from seqport.text.lines import one_line, printable

# (source, output, references). In every metric, higher is better.
LineScore = Callable[[str, str, list[str]], float]
# The same three as lists with an item for each line, giving a score for each line.
BatchScore = Callable[[list[str], list[str], list[list[str]]], Iterable[float]]

_PLACEHOLDER = re.compile(r"\{(source|output|reference)\}")
_ALL_REFERENCES = "{references}"


@dataclass(frozen=True)
class BatchMetric:
    name: str
    function: BatchScore
    signature: str = "the mean of the lines"


def batch_metric(function: BatchScore) -> BatchMetric:
    """Mark a metric that scores all the lines in one call, as a neural metric should."""
    return BatchMetric(_name_of(function), function)


def line_metric(function: LineScore) -> BatchMetric:
    return BatchMetric(_name_of(function), lambda *columns: map(function, *columns))


def command_metric(given: str) -> BatchMetric:
    """Read NAME=COMMAND. Reports and baselines get its hash, since a command may hold a key."""
    name, _, command = given.partition("=")
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""  # a backslash may be part of a Windows path
    try:
        words = list(lexer)
    except ValueError:
        raise SeqportError(f"--metric-command {name:.40} has a quote that is not closed") from None
    if not (re.fullmatch(r"[\w.-]{1,40}", name) and words):
        raise SeqportError("--metric-command takes NAME=COMMAND, such as 'comet=python score.py'")
    if not shutil.which(words[0]):
        raise SeqportError(f"--metric-command {name}: there is no program {words[0]!r:.80}")
    signature = (
        f"the mean of the lines|command:{hashlib.sha256(repr(words).encode()).hexdigest():.12}"
    )
    if not any(_PLACEHOLDER.search(word) or word == _ALL_REFERENCES for word in words):
        words += ["{source}", "{output}", _ALL_REFERENCES]
    return BatchMetric(name, _Command(name, words), signature)


@dataclass(frozen=True)
class _Command:
    """The program gets the text in files, and runs without a shell."""

    name: str
    words: list[str]

    def __call__(
        self, sources: list[str], outputs: list[str], references: list[list[str]]
    ) -> Iterator[float]:
        with tempfile.TemporaryDirectory(prefix="seqport-metric-") as folder:
            # A line with fewer references than the others repeats its last.
            sets = [
                _written(folder, f"reference{i + 1}", [row[: i + 1][-1] for row in references])
                for i in range(max(map(len, references)))
            ]
            paths = {
                "source": _written(folder, "source", sources),
                "output": _written(folder, "output", outputs),
                "reference": sets[0],
            }
            arguments = []
            for word in self.words:
                filled = _PLACEHOLDER.sub(lambda found: paths[found[1]], word)
                arguments += sets if word == _ALL_REFERENCES else [filled]
            printed = self._run(arguments)
        for number, line in enumerate(printed.rstrip().splitlines(), 1):
            try:
                yield float(line)
            except ValueError:
                raise SeqportError(
                    f"{self.name}'s command must print one number a line, "
                    f"but its line {number} is {line!r:.60}"
                ) from None

    def _run(self, arguments: list[str]) -> str:
        done = subprocess.run(
            arguments,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8-sig",
            errors="replace",
        )
        if done.returncode:
            last_words = printable(done.stderr.strip().rpartition("\n")[2])[-200:]
            failure = f"{self.name}'s command exited with {done.returncode}"
            raise SeqportError(f"{failure}: {last_words}" if last_words else failure)
        return done.stdout


def _written(folder: str, name: str, lines: Sequence[str]) -> str:
    path = Path(folder, f"{name}.txt")
    path.write_bytes("".join(f"{one_line(line)}\n" for line in lines).encode())
    return str(path)


def _name_of(function: object) -> str:
    return getattr(function, "__name__", type(function).__name__)
