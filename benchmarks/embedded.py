"""libseqport and its bindings under load: the parts of benchmarks.serving that are not Python."""

import asyncio
import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from benchmarks import contenders, revisions
from benchmarks.contenders import Contender
from benchmarks.racing import race
from benchmarks.revisions import ROOT
from benchmarks.trial import Job, Measurement
from benchmarks.workloads import spread
from seqport.bundle.manifest import Manifest

CLIENTS = 96
SOURCES = ROOT / "benchmarks/clients"
INSTALLED = ROOT / "build/embed/prefix"
JNA = os.environ.get("JNA_JAR", "/usr/share/java/jna.jar")

Command = Sequence[object]
Rows = Iterator[list[str]]


def simultaneous_calls(ours: Contender, lines: list[str], folder: Path) -> Rows:
    """The processor time of many calls of one line, over that of one call of them all."""
    lines, programs = spread(lines, CLIENTS), _programs(folder)
    (programs / "lines.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    clients: dict[str, tuple[Command, float]] = {
        "Go": ([_build_go(SOURCES / "go", programs / "calls")], 1.3),
        "Java": (_build_java(SOURCES / "Calls.java", programs), 1.3),
        "Node": (["node", SOURCES / "calls.mjs"], 1.5),
    }
    for language, (command, target) in clients.items():
        printed = _run([*command, ours.model, programs / "lines.txt", ours.threads])
        rounds = [json.loads(line) for line in printed.splitlines()]
        one, many = (
            statistics.median(r[key] for r in rounds) for key in ("one_call", "many_calls")
        )
        yield [
            f"{language}, processor seconds of {len(lines)} calls and of one (at most {target}x)",
            f"{many:.2f}, {one:.2f} ({many / one:.2f}x)",
        ]
        if language == "Node":
            longest = max(each["longest_hold_ms"] for each in rounds)
            yield ["Node, longest hold of the event loop, ms (under 50)", f"{longest:.0f}"]


@dataclasses.dataclass(frozen=True)
class Service(Contender):
    """A contender behind HTTP. A run counts lines in place of tokens, so its rate is in lines."""

    label: str = ""
    command: tuple[object, ...] = ()
    gathers: bool = False

    def __str__(self) -> str:
        return self.label

    def settings(self, job: Job) -> list[dict[str, Any]]:
        if self.engine != "CTranslate2":
            return [{}]
        divisions = [
            {"inter": self.threads // intra, "intra": intra} for intra in sorted({1, self.threads})
        ]
        if self.gathers:
            return [division | {"batch": size} for division in divisions for size in (16, 32, 64)]
        return divisions

    def run(self, job: Job, setting: dict[str, Any], patience: float | None = None) -> Measurement:
        flags = [f"--{name}={value}" for name, value in setting.items() if name.islower()]
        variables = {name: value for name, value in setting.items() if name.isupper()}
        began = time.perf_counter()
        with _serving([*self.command, *flags], variables) as url:
            asyncio.run(self._load(url, ["Where is the station?"]))
            ready = time.perf_counter()
            try:
                texts = asyncio.run(asyncio.wait_for(self._load(url, job.lines), patience))
            except TimeoutError:
                raise subprocess.TimeoutExpired(self.label, patience or 0) from None
            seconds = time.perf_counter() - ready
        print(f"  {self} {setting}: {len(texts) / seconds:.1f} lines a second", file=sys.stderr)
        return Measurement(texts, len(texts), [seconds], peak_mb=0, first_seconds=ready - began)

    async def _load(self, url: str, lines: list[str]) -> list[str]:
        texts, numbered = dict[int, str](), enumerate(lines)

        async def client(session: aiohttp.ClientSession) -> None:
            for i, line in numbered:
                texts[i] = await self._ask(session, url, line)

        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
            await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
        return [texts[i] for i in range(len(lines))]

    async def _ask(self, session: aiohttp.ClientSession, url: str, line: str) -> str:
        if self.engine == "seqport":
            fields = {"q": line, "source": "en", "target": "de"}
            async with session.post(f"{url}/translate", json=fields) as reply:
                return (await reply.json())["translatedText"]
        async with session.post(url, data=line) as reply:
            return (await reply.json())["text"]


def services(ours: Contender, lines: list[str], folder: Path, repeats: int) -> Rows:
    """CTranslate2 has no text layer, so it is compared with the Go service under `raw`."""
    lines = spread(lines, 4 * CLIENTS)
    go, python, go_raw, python_raw = _our_services(ours, folder)
    each_request, gathering = peers = _peer_services(ours, folder)
    standings = race([go, python, go_raw, python_raw], Job(lines), repeats=0)
    # Fewer lines choose the peer's settings. Only the gathering one needs a queue that refills.
    standings |= race([each_request], Job(spread(lines, CLIENTS // 2)), repeats=0)
    standings |= race([gathering], Job(spread(lines, 2 * CLIENTS)), repeats=0)
    for _ in range(repeats):
        for service, standing in standings.items():
            standing.runs.append(service.run(Job(lines), standing.setting))

    for service, standing in standings.items():
        yield [f"{CLIENTS} clients, lines a second: {service}", f"{standing.rate:.1f}"]
    for first, second, target in (
        (go, python, " (at least 1x)"),
        (go_raw, python_raw, " (at least 1x)"),
        (go_raw, each_request, " (at least 2x)"),
        (go_raw, gathering, ""),
    ):
        ratio = standings[first].rate / standings[second].rate
        yield [f"{first} over {second}{target}", f"{ratio:.2f}x"]
    for peer in peers:
        yield [f"The best setting of {peer}", standings[peer].flags]


def _our_services(ours: Contender, folder: Path) -> Iterator[Service]:
    program = _build_go(ROOT / "embed/examples/go", _programs(folder) / "service")
    for note, raw in ("", []), (" (raw)", ["--raw"]):
        flags = "--device=cpu", f"--threads={ours.threads}", *raw
        go = program, *flags, ours.model, "127.0.0.1:0"
        python = sys.executable, "-m", "seqport", "serve", ours.model, "--port=0", *flags
        yield _service(ours, "libseqport", f"Go service{note}", go)
        yield _service(ours, "seqport", f"seqport serve{note}", python)


def _peer_services(ours: Contender, folder: Path) -> tuple[Service, Service]:
    peer = contenders.ctranslate2(folder, ours)
    limit = Manifest.read(Path(ours.model)).search.max_new_tokens
    flags = f"--prefix={peer.prefix}", f"--max-tokens={limit}"
    command = sys.executable, "-m", "benchmarks.peer_service", peer.model, *flags
    each_request = _service(peer, peer.engine, "CTranslate2, asynchronous", command)
    return each_request, dataclasses.replace(
        each_request, label="CTranslate2, gathered", gathers=True
    )


def _service(of: Contender, engine: str, label: str, command: tuple[object, ...]) -> Service:
    return Service(engine, of.precision, of.model, of.threads, label=label, command=command)


@contextlib.contextmanager
def _serving(command: Command, variables: dict[str, str]) -> Iterator[str]:
    """Yield the address that a service prints."""
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=_environment(INSTALLED) | variables,
    ) as process:
        try:
            assert process.stdout
            printed = ""
            while "http://127.0.0.1:" not in printed:
                if not (line := process.stdout.readline()):
                    sys.exit(f"{command[0]} failed:\n{printed}")
                printed += line
            yield printed.split()[-1]
        finally:
            process.terminate()


def lone_calls(ours: Contender, lines: list[str], folder: Path, repeats: int, beside: str) -> Rows:
    """One call at a time, here and at an earlier commit, which exports its own bundle."""
    tree, text = revisions.unpack(beside), "\n".join(spread(lines, 32)) + "\n"
    earlier = contenders.seqport(folder, ours.precision, ours.threads, tree=tree)
    prefixes = {ours: INSTALLED, earlier: revisions.build_library(tree).parent / "prefix"}
    programs = {ours: _programs(folder) / "lone", earlier: _programs(folder) / f"lone-{tree.name}"}
    for side, prefix in prefixes.items():
        flags = _run(["pkg-config", "--cflags", "--libs", "seqport"], prefix).split()
        _run(["cc", "-O2", SOURCES / "lone.c", "-o", programs[side], *flags])

    for mode in "default", "raw":
        runs: dict[Contender, list[list[float]]] = {side: [] for side in prefixes}
        for side in [ours, earlier, earlier, ours] * repeats:  # so that a drift favours neither
            printed = _run([programs[side], side.model, side.threads, mode], prefixes[side], text)
            runs[side].append(list(map(float, printed.split())))
        now, then = (1000 * np.median(runs[side], axis=0) for side in (ours, earlier))  # [line]
        yield [
            f"A lone call ({mode}), mean ms now and at {tree.name} (at most 1.05x)",
            f"{now.mean():.1f}, {then.mean():.1f} ({now.mean() / then.mean():.2f}x)",
        ]
        # A line that is tried again, or divided differently, moves the mean and not this.
        yield ["The median line's ratio", f"{np.median(now / then):.2f}x"]


def _programs(folder: Path) -> Path:
    programs = folder.resolve() / "clients"
    programs.mkdir(parents=True, exist_ok=True)
    return programs


def _build_go(module: Path, program: Path) -> Path:
    _run(["go", "build", "-o", program], cwd=module)
    return program


def _build_java(source: Path, folder: Path) -> Command:
    jar = _run([ROOT / "embed/java/build.sh", folder]).strip()
    classes = os.pathsep.join([jar, JNA, str(folder)])
    _run(["javac", "-cp", classes, "-d", folder, source])
    return ["java", "-cp", classes, source.stem]


def _environment(prefix: Path) -> dict[str, str]:
    [lib] = (path.parent for path in prefix.rglob("libseqport.so"))
    return os.environ | {"LD_LIBRARY_PATH": str(lib), "PKG_CONFIG_PATH": str(lib / "pkgconfig")}


def _run(
    command: Command, prefix: Path = INSTALLED, text: str = "", cwd: Path | None = None
) -> str:
    """Run a program with the library that is installed in `prefix`, and return what it prints."""
    words, environment = list(map(str, command)), _environment(prefix)
    done = subprocess.run(
        words, input=text, cwd=cwd, env=environment, capture_output=True, encoding="utf-8"
    )
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout
