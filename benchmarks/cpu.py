"""seqport beside CTranslate2, Transformers and Optimum on this machine's CPU. It needs Linux."""

import argparse
import dataclasses
import itertools
import os
import re
import statistics
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks import ceiling, chart, contenders, revisions
from benchmarks.contenders import T5, Contender, Standing, race
from benchmarks.revisions import ROOT
from benchmarks.tables import markdown
from benchmarks.trial import LIBRARY, Job
from seqport import Translator
from seqport.bundle.manifest import Precision
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Scorer
from seqport.runtime import available_cores
from seqport.text.lines import read_lines, read_parallel

EXAMPLE = ROOT / "examples/en-zh"
CELLS = {  # lines, beams, one by one
    "Batch 1, greedy": (50, 1, True),
    "Batched, greedy": (500, 1, False),
    "Batched, 4 beams": (250, 4, False),
}
PRECISIONS: tuple[Precision, ...] = "int8", "fp32"
PARTS = "t5", "slow-peers", "avx2", "larger-models", "lengths", "default-model", "scaling"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds wmt22-en-de/")
    parser.add_argument("--threads", type=int, default=min(2, available_cores()))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--beside", metavar="REVISION", help="race this commit, in place of peers")
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    if sys.platform == "linux":  # children inherit the affinity
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    args.output.mkdir(parents=True, exist_ok=True)
    with (args.output / "cpu.md").open("w", encoding="utf-8") as report:
        for section in Benchmark(args).sections():
            for stream in report, None:
                print(section, end="\n\n", file=stream, flush=True)


class Benchmark:
    def __init__(self, args: argparse.Namespace) -> None:
        self.folder, self.threads = args.output, args.threads
        self.repeats, self.parts, self.precisions = args.repeats, args.parts, args.precisions
        self.earlier = revisions.unpack(args.beside) if args.beside else None
        self.lines, self.references = read_corpus(args.data)

    def sections(self) -> Iterator[str]:
        [processor, *_] = re.findall(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())
        tools = "ctranslate2", "transformers", "torch"
        versions = ", ".join(f"{tool} {metadata.version(tool)}" for tool in tools)
        yield f"{self.threads} cores of {processor}; {versions}; the median of {self.repeats} runs"
        int8 = self._pair("int8")
        if "t5" in self.parts:
            fast = self._int8_field(*int8) if "int8" in self.precisions else []
            yield from self._t5(fast + (self._pair("fp32") if "fp32" in self.precisions else []))
        if "avx2" in self.parts and contenders.has_avx512():
            held = [dataclasses.replace(each, only_avx2=True) for each in int8]
            jobs = {name: Job(spread(self.lines, n), b, one) for name, (n, b, one) in CELLS.items()}
            yield from self._duel("t5-small, both held to AVX2", held, jobs)
        if "larger-models" in self.parts:
            yield from self._larger_models()
        if "lengths" in self.parts:
            yield from self._lengths(int8)
        if "default-model" in self.parts:
            yield from self._default_model()
        if "scaling" in self.parts:
            yield from self._scaling(int8[0])

    def _pair(self, precision: Precision) -> list[Contender]:
        ours = contenders.seqport(self.folder, precision, self.threads)
        return [ours, *(self._earlier([ours]) or [contenders.ctranslate2(self.folder, ours)])]

    def _earlier(self, ours: list[Contender], model: Path | str = T5) -> list[Contender]:
        return [
            dataclasses.replace(
                contenders.seqport(
                    self.folder, c.precision, c.threads, model, c.low_latency, self.earlier
                ),
                engine=c.engine,
            )
            for c in ours
            if self.earlier
        ]

    def _int8_field(self, ours: Contender, peer: Contender) -> list[Contender]:
        stock = dataclasses.replace(ours, kernels=False)
        from_c = [dataclasses.replace(ours, engine="libseqport")] * LIBRARY.exists()
        one_call = (dataclasses.replace(each, engine="generate.onnx") for each in (ours, stock))
        return [ours, stock, *from_c, *([] if self.earlier else one_call), peer]

    def _t5(self, fast: list[Contender]) -> Iterator[str]:
        slow = []
        if "slow-peers" in self.parts and not self.earlier:
            slow.append(contenders.optimum(self.folder, self.threads))
            slow.append(Contender("Transformers", "fp32", T5, self.threads))
        rates, translator = {}, Translator(fast[0].model, "cpu")
        peaks = {p: self.threads * ceiling.operations_a_second(p) for p in ("int8", "fp32")}
        for name, (count, beams, one_by_one) in CELLS.items():
            job = Job(spread(self.lines, count), beams, one_by_one)
            standings = race(fast, job, self.repeats) | race(slow, job, 1)
            rates[name] = {str(contender): s.rate for contender, s in standings.items()}
            source = sum(len(translator.codec.encode(line).ids) for line in job.lines)
            rows = []
            for contender, standing in standings.items():
                tokens = standing.runs[0].tokens
                work = ceiling.t5_small_operations(source, tokens * beams) / tokens
                share = standing.rate * work / peaks[contender.precision]
                rows.append({"Engine": str(contender)} | self._row(standing, job, share))
            yield f"t5-small. {name}, {len(job.lines)} lines"
            yield markdown(list(rows[0]), [list(row.values()) for row in rows])
        yield ", ".join(f"{p} ceiling {peak / 1e9:,.0f} GOP/s" for p, peak in peaks.items())
        if not self.earlier:
            chart.draw(rates, self.folder / "cpu.svg")

    def _row(self, standing: Standing, job: Job, share: float) -> dict[str, str]:
        row = {"Tokens/s": f"{standing.rate:,.0f}", "Of ceiling": f"{share:.0%}"}
        if job.one_by_one:
            seconds = [each for run in standing.runs for each in run.call_seconds]
            row |= {f"p{p}, ms": f"{1000 * np.percentile(seconds, p):.0f}" for p in (50, 95)}
            row["First, s"] = f"{statistics.median(r.first_seconds for r in standing.runs):.2f}"
        row["Peak MB"] = f"{standing.peak_mb:,.0f}"
        if self.references:
            scorer = Scorer(Corpus.of(job.lines, [spread(self.references, len(job.lines))]), "de")
            row["BLEU"] = f"{scorer.measure(standing.runs[0].outputs).scores['bleu']:.2f}"
        return row | {"Setting": " ".join(f"{k}={v}" for k, v in standing.setting.items())}

    def _larger_models(self) -> Iterator[str]:
        articles = [" ".join(self.lines[n : n + 25]) for n in range(0, 100, 25)]
        for name, jobs in {
            "google/flan-t5-base": {
                "Batch 1, greedy": Job(spread(self.lines, 8), 1, True, 24, 24),
                "Batched, greedy": Job(spread(self.lines, 64), 1, False, 24, 24),
            },
            "facebook/bart-large-cnn": {
                "Batch 1, greedy": Job(articles[:2], 1, True, 48, 48),
                "Batched, 4 beams": Job(articles, 4, False, 48, 48),
            },
        }.items():
            ours = contenders.seqport(self.folder, "int8", self.threads, name)
            yield from self._duel(
                name, [ours, contenders.ctranslate2(self.folder, ours, name)], jobs
            )

    def _duel(self, title: str, pair: list[Contender], jobs: dict[str, Job]) -> Iterator[str]:
        cells = [race(pair, job, self.repeats) for job in jobs.values()]
        yield f"{title}: tokens a second"
        rows = [[str(each), *(f"{cell[each].rate:,.1f}" for cell in cells)] for each in pair]
        yield markdown(["Engine", *jobs], rows)

    def _lengths(self, pair: list[Contender]) -> Iterator[str]:
        codec, rows = Translator(pair[0].model, "cpu").codec, []
        ids = itertools.cycle(codec.source.encode(" ".join(self.lines)))
        for length, count in (16, 128), (128, 64), (512, 16):
            room = length - len(codec.source.encode(contenders.PREFIX)) - 1
            lines = [codec.source.decode(list(itertools.islice(ids, room))) for _ in range(count)]
            job = Job(lines, min_tokens=32, max_tokens=32)
            # One batch a worker, or CTranslate2 would leave a core idle.
            setting = {"inter": self.threads, "intra": 1, "batch": -(-count // self.threads)}
            setting = {} if self.earlier else setting
            turns = [(pair[0].run(job, {}), pair[1].run(job, setting)) for _ in range(self.repeats)]
            rates = (Standing({}, list(runs)).rate for runs in zip(*turns, strict=True))
            rows.append([f"{length} ({count} lines)", *(f"{rate:,.0f}" for rate in rates)])
        yield "t5-small by the source's length: tokens a second, greedy, 32 tokens out"
        yield markdown(["Source tokens", *map(str, pair)], rows)

    def _default_model(self) -> Iterator[str]:
        engines = [contenders.seqport(self.folder, p, self.threads, EXAMPLE) for p in PRECISIONS]
        engines += self._earlier(engines, EXAMPLE) or [
            dataclasses.replace(engines[-1], engine="eager")
        ]
        lines = list(read_lines(EXAMPLE / "sample.en"))
        cells = [race(engines, Job(lines, *cell[1:]), self.repeats) for cell in CELLS.values()]
        yield "The default model on its sample set: tokens a second"
        rows = [[str(e), *(f"{cell[e].rate:,.0f}" for cell in cells)] for e in engines]
        yield markdown(["Engine", *CELLS], rows)

    def _scaling(self, ours: Contender) -> Iterator[str]:
        rows = []
        for times in 1, 10, 20:
            run = ours.run(Job(spread(self.lines, 400) * times), {})
            rows.append(
                [f"{len(run.outputs):,}", f"{run.call_seconds[0]:.1f}", f"{run.peak_mb:.0f}"]
            )
        yield "t5-small in int8, by the number of lines"
        yield markdown(["Lines", "Seconds", "Peak MB"], rows)
        rows = []
        for length in 64, 256, 1024:
            run = ours.run(Job(self.lines[:1], min_tokens=length, max_tokens=length), {})
            rows.append([f"{length:,}", f"{1000 / run.rate:.1f}"])
        yield "t5-small in int8 on one thread, by the output's length"
        yield markdown(["Tokens out", "Mean step, ms"], rows)


def read_corpus(data: Path) -> tuple[list[str], list[str]]:
    """English lines, and their German references if there are any."""
    wmt = data / "wmt22-en-de"
    if not wmt.exists():
        print(f"{wmt} is absent, so the lines are the short ones of the sample set\n")
        return list(read_lines(EXAMPLE / "sample.en")), []
    lines, references = read_parallel([wmt / "source.en", wmt / "reference-A.de"])
    return lines, references


def spread(lines: list[str], count: int) -> list[str]:
    count = min(count, len(lines))
    return [lines[i * len(lines) // count] for i in range(count)]


if __name__ == "__main__":
    main()
