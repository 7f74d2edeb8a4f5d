"""t5-small in int8 through each interface that users call, on a small input and a large one."""

import contextlib
import dataclasses
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders, servers
from benchmarks.contenders import Contender
from benchmarks.parts.bench import Bench
from benchmarks.revisions import ROOT
from benchmarks.tables import titled
from benchmarks.trial import LIBRARY, WARM_UP, Job
from benchmarks.workloads import spread
from seqport import Translator
from seqport.text.lines import read_parallel

SMALL, LARGE = 24, 256  # lines
_SMALL_WORDS, _LARGE_WORDS = range(4, 10), range(10, 36)
_TAG = re.compile(r"<[^>]+>")
_NODE_RUNTIME = ROOT / "embed/js/node_modules/onnxruntime-node"


class Input(NamedTuple):
    tagged: list[str]
    references: dict[str, str]  # by plain line
    one_by_one: bool

    @property
    def plain(self) -> list[str]:
        return [_untagged(line) for line in self.tagged]

    def calls(self, lines: list[str]) -> list[list[str]]:
        return [[line] for line in lines] if self.one_by_one else [lines]


Interface = Callable[[Input], float]  # returns seconds


def run(bench: Bench) -> Iterator[str]:
    if not (corpus := bench.data / "eurlex-markup").exists():
        yield f"{corpus} is absent, so the interfaces are not measured.\n"
        return
    ours = contenders.seqport(bench.folder, "int8", bench.threads)
    inputs, command = _inputs(corpus), _Command(ours, bench.folder)
    with _interfaces(ours, command) as interfaces:
        seconds = {name: [list[float]() for _ in inputs] for name in interfaces}
        for _ in range(bench.repeats):
            for i, given in enumerate(inputs):
                for name, interface in interfaces.items():
                    seconds[name][i].append(interface(given))
    raw, rows = next(iter(seconds.values())), []
    for name, cells in seconds.items():
        rows.append([name])
        for given, runs, raw_runs in zip(inputs, cells, raw, strict=True):
            median, raw_median = statistics.median(runs), statistics.median(raw_runs)
            rows[-1] += [f"{len(given.tagged) / median:.1f}", f"{raw_median / median:.0%}"]
    small, large = (len(given.tagged) for given in inputs)
    header = ["Interface", f"{small} one by one", "Of raw", f"{large} at once", "Of raw"]
    yield titled(f"t5-small in int8: lines a second, {bench.median}", header, rows)
    yield f"`seqport translate` starts in {statistics.median(command.start_ups):.2f} s.\n"


def _inputs(corpus: Path) -> list[Input]:
    """Distinct lines that have tags. Every interface but markup gets them without."""
    sources, targets = read_parallel([corpus / "tags.en", corpus / "tags.de"])
    references = dict(zip(map(_untagged, sources), map(_untagged, targets), strict=True))
    tagged = {_untagged(line): line for line in sources if _TAG.search(line)}

    def choose(count: int, words: range) -> list[str]:
        return spread([line for text, line in tagged.items() if len(text.split()) in words], count)

    return [
        Input(choose(SMALL, _SMALL_WORDS), references, one_by_one=True),
        Input(choose(LARGE, _LARGE_WORDS), references, one_by_one=False),
    ]


def _untagged(line: str) -> str:
    return " ".join(_TAG.sub(lambda tag: " " if tag[0].endswith("/>") else "", line).split())


@contextlib.contextmanager
def _interfaces(ours: Contender, command: Interface) -> Iterator[dict[str, Interface]]:
    """The first is the one that the others are compared with."""
    with (
        Translator(ours.model, "cpu", ours.threads) as library,
        servers.serving(Path(ours.model), ours.threads) as (url, _),
    ):
        interfaces: dict[str, Interface] = {
            "Python, raw": partial(_plain, partial(library.translate, raw=True)),
            "Python": partial(_plain, library.translate),
            "Python, markup": partial(_markup, library),
            "Translator.score": partial(_score, library),
            "seqport translate, less its start-up": command,
            "seqport serve": partial(_plain, partial(servers.generate, url)),
        }
        if LIBRARY.exists():
            interfaces["C"] = partial(_c, ours, library.options.max_new_tokens)
        else:
            print(f"C is left out, since {LIBRARY} is absent", file=sys.stderr)
        if _NODE_RUNTIME.exists() and shutil.which("node"):
            interfaces["Node"] = partial(_node, ours)
        else:
            print(f"Node is left out, since it or {_NODE_RUNTIME} is absent", file=sys.stderr)
        yield interfaces


def _timed(call: Callable[[list[str]], object], calls: list[list[str]], warm_up: str) -> float:
    call([warm_up])
    began = time.perf_counter()
    for lines in calls:
        call(lines)
    return time.perf_counter() - began


def _plain(call: Callable[[list[str]], object], given: Input) -> float:
    return _timed(call, given.calls(given.plain), WARM_UP)


def _markup(library: Translator, given: Input) -> float:
    call = partial(library.translate, markup="xml")
    return _timed(call, given.calls(given.tagged), 'Where is <g id="1">the station</g>?')


def _score(library: Translator, given: Input) -> float:
    references = given.references | {WARM_UP: "Wo ist der Bahnhof?"}
    return _plain(lambda lines: library.score(lines, [references[each] for each in lines]), given)


def _c(ours: Contender, max_tokens: int, given: Input) -> float:
    job = Job(given.plain, one_by_one=given.one_by_one, max_tokens=max_tokens)
    return dataclasses.replace(ours, engine="libseqport", raw=False).run(job, {}).seconds


def _node(ours: Contender, given: Input) -> float:
    command = ["node", ROOT / "benchmarks/clients/timed.mjs", ours.model, str(ours.threads)]
    calls = json.dumps([[WARM_UP], *given.calls(given.plain)])
    printed = subprocess.check_output(list(map(str, command)), input=calls, text=True)
    return sum(json.loads(printed)[1:])


class _Command:
    """Single lines go through a pipe, each after the last one's answer. Many come in a file."""

    def __init__(self, ours: Contender, folder: Path) -> None:
        self._command = [sys.executable, "-m", "seqport", "translate", str(ours.model), "--quiet"]
        self._command += ["--device=cpu", f"--threads={ours.threads}"]
        self._file = folder / "interfaces.txt"
        self.start_ups: list[float] = []  # seconds for a file of one short line

    def __call__(self, given: Input) -> float:
        if given.one_by_one:
            return self._through_pipe(given)
        self.start_ups.append(self._from_file([WARM_UP]))
        return self._from_file([WARM_UP, *given.plain]) - self.start_ups[-1]

    def _through_pipe(self, given: Input) -> float:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, encoding="utf-8"
        ) as process:

            def ask(lines: list[str]) -> None:
                assert process.stdin
                assert process.stdout
                print(*lines, file=process.stdin, flush=True)
                if not process.stdout.readline():
                    sys.exit(f"{' '.join(self._command)} failed")

            return _plain(ask, given)

    def _from_file(self, lines: list[str]) -> float:
        self._file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        began = time.perf_counter()
        subprocess.run([*self._command, "-i", str(self._file)], capture_output=True, check=True)
        return time.perf_counter() - began
