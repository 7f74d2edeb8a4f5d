"""`seqport serve` and the bindings under load. The clients share the cores with them."""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import re
import signal
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np

from benchmarks import contenders, embedded, languages, servers
from benchmarks.tables import markdown
from benchmarks.workloads import EXAMPLE, read_corpus, spread
from seqport import Translator

Answer = tuple[int, float, Any]  # status, seconds, body
PARTS = "server", "languages", "calls", "services", "lone"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds wmt22-en-de/")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--lines", type=int, default=500, help="of the corpus, to translate")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--beside", metavar="REVISION", default="884ceae", help="the commit that lone calls race"
    )
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    lines = spread(read_corpus(args.data)[0], args.lines)
    t5 = contenders.seqport(args.output, "int8", args.threads)
    parts = {
        "server": _server_alone(Path(t5.model), lines, args),
        "languages": languages.rows(args.output, args.threads, args.repeats),
        "calls": embedded.simultaneous_calls(t5, lines, args.output),
        "services": embedded.services(t5, lines, args.output, args.repeats),
        "lone": embedded.lone_calls(t5, lines, args.output, args.repeats, args.beside),
    }
    for part in args.parts:
        print(markdown(["Measure", "Result"], list(parts[part])), end="\n\n", flush=True)


def _server_alone(bundle: Path, lines: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    small = contenders.seqport(args.output, "int8", args.threads, EXAMPLE)
    yield from _throughput(bundle, lines, args.threads, args.repeats)
    yield _overhead(bundle, lines[::10], args.threads)
    yield from _beside_large_requests(bundle, lines[:300], args.threads)
    yield from _reloading(bundle, lines, args.threads)
    yield from _overload(Path(small.model), args.threads)


def _throughput(bundle: Path, lines: list[str], threads: int, repeats: int) -> Iterator[list[str]]:
    offline, rates, latencies = Translator(bundle, "cpu", threads), [], []
    with _server(bundle, threads) as (url, _):
        for _ in range(repeats):
            began = time.perf_counter()
            offline.translate(lines, split_sentences=False)
            middle = time.perf_counter()
            latencies += [seconds for _, seconds, _ in asyncio.run(_ask(url, "de", lines, 32))]
            rates.append(
                (len(lines) / (middle - began), len(lines) / (time.perf_counter() - middle))
            )
    batched, served = map(statistics.median, zip(*rates, strict=True))
    yield ["t5-small offline, lines a second", f"{batched:.1f}"]
    yield ["32 clients, lines a second", f"{served:.1f} ({served / batched:.0%})"]
    yield [
        "32 clients, p50 and p99, ms",
        "{:.0f}, {:.0f}".format(*1000 * np.percentile(latencies, [50, 99])),
    ]


def _overhead(bundle: Path, lines: list[str], threads: int) -> list[str]:
    direct, added = Translator(bundle, "cpu", threads), []
    with _server(bundle, threads) as (url, _):
        for line in lines * 2:
            began = time.perf_counter()
            direct.translate([line])
            alone = time.perf_counter() - began
            added.append(asyncio.run(_ask(url, "de", [line], 1))[0][1] - alone)
    return ["One client, median ms added", f"{1000 * statistics.median(added):.1f}"]


def _beside_large_requests(bundle: Path, lines: list[str], threads: int) -> Iterator[list[str]]:
    """Both large requests are sent again as soon as they are answered."""
    wide = {"beams": 32, "min_new_tokens": 900, "max_new_tokens": 900}
    large: list[dict[str, Any]] = [{"input": lines}, {"input": lines[0], "options": wide}]
    answered = Counter[int]()

    async def keep_asking(session: aiohttp.ClientSession, number: int) -> None:
        while True:
            async with session.post(f"{url}/v1/generate", json=large[number]) as reply:
                reply.raise_for_status()
            answered[number] += 1

    async def short_latencies(with_large: bool) -> list[float]:
        async with aiohttp.ClientSession() as session:
            others = [asyncio.create_task(keep_asking(session, n)) for n in (0, 1) if with_large]
            seconds = list[float]()
            while len(seconds) < 40 or (others and len(answered) < 2):  # through all 900 steps
                await asyncio.sleep(0.2)
                [(status, latency, _)] = await _ask(url, "de", ["I like tea."], 1)
                assert status == 200
                assert not any(other.done() for other in others)
                seconds.append(latency)
            for other in others:
                other.cancel()
            return seconds

    with _server(bundle, threads) as (url, _):
        for label, with_large in ("when idle", False), ("beside both large ones", True):
            seconds = asyncio.run(short_latencies(with_large))
            figures = ", ".join(f"{1000 * s:.0f}" for s in np.percentile(seconds, [50, 95, 100]))
            yield [f"{len(seconds)} short requests {label}: p50, p95 and most, ms", figures]


def _reloading(bundle: Path, lines: list[str], threads: int) -> Iterator[list[str]]:
    results = Translator(bundle, "cpu", threads).translate(lines, split_sentences=False)
    expected = [result.text for result in results]

    async def under_reloads() -> tuple[list[Answer], str]:
        asking = asyncio.create_task(_ask(url, "de", lines * 2, 32))
        while not (await asyncio.wait([asking], timeout=4))[0]:
            os.kill(process, signal.Signals["SIGHUP"])  # by name, since Windows has none
        async with aiohttp.ClientSession() as session, session.get(f"{url}/metrics") as reply:
            return asking.result(), await reply.text()

    with _server(bundle, threads) as (url, process):
        answers, metrics = asyncio.run(under_reloads())
    [reloads] = re.findall(r'seqport_reloads_total\S*"accepted"} (\d+)', metrics)
    texts = (body.get("translatedText") for _, _, body in answers)
    failed = sum(text != right for text, right in zip(texts, expected * 2, strict=True))
    yield [
        f"32 clients through {reloads} reloads, failed or wrong",
        f"{failed} of {len(answers):,}",
    ]


def _overload(bundle: Path, threads: int, queue: int = 32) -> Iterator[list[str]]:
    """Ten times as many clients as the queue holds. They try again until 10,000 are served."""
    lines, statuses, memory = (EXAMPLE / "sample.en").read_text().splitlines(), Counter[int](), []
    expected, wrong = dict(zip(lines, Translator(bundle, "cpu").translate(lines), strict=True)), 0
    with _server(bundle, threads, f"--max-queue={queue}") as (url, process):
        while statuses[200] < 10_000:
            for line, (status, _, body) in zip(
                lines * 20, asyncio.run(_ask(url, "zh", lines * 20, 10 * queue)), strict=True
            ):
                statuses[status] += 1
                wrong += status == 200 and body["translatedText"] != expected[line].text
            status_file = Path(f"/proc/{process}/status").read_text()
            memory.append(int(re.findall(r"VmRSS:\s*(\d+)", status_file)[0]) / 1024)
    yield ["The default model overloaded, answers by status", json.dumps(statuses)]
    yield ["Accepted, and answered wrongly", str(wrong)]
    yield [
        "Memory after the first round, halfway and last, MB",
        ", ".join(f"{memory[i]:.0f}" for i in (0, len(memory) // 2, -1)),
    ]


async def _ask(url: str, target: str, lines: list[str], clients: int) -> list[Answer]:
    answers, numbered = dict[int, Answer](), enumerate(lines)

    async def client(session: aiohttp.ClientSession) -> None:
        for i, line in numbered:
            began = time.perf_counter()
            async with session.post(
                f"{url}/translate", json={"q": line, "source": "en", "target": target}
            ) as reply:
                body = await reply.json()
            answers[i] = reply.status, time.perf_counter() - began, body

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*map(client, itertools.repeat(session, clients)))
    return [answers[i] for i in range(len(lines))]


def _server(
    bundle: Path, threads: int, *flags: str
) -> contextlib.AbstractContextManager[tuple[str, int]]:
    """Lines are not split, so that the server does what the offline run does."""
    return servers.serving(bundle, threads, "--no-split-sentences", *flags)


if __name__ == "__main__":
    main()
