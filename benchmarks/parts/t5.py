"""t5-small on every engine: speed, latency, memory and BLEU."""

import dataclasses
import statistics
from collections.abc import Iterator

import numpy as np

from benchmarks import ceiling, chart, contenders
from benchmarks.contenders import Contender
from benchmarks.parts.bench import PRECISIONS, Bench
from benchmarks.racing import Standing, has_avx512, race
from benchmarks.tables import titled
from benchmarks.trial import LIBRARY, Job
from benchmarks.workloads import T5, spread, t5_jobs
from seqport import Translator
from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.metrics import Scorer


def engines(bench: Bench) -> Iterator[str]:
    field = _int8_field(bench) if "int8" in bench.precisions else []
    if "fp32" in bench.precisions:
        field += bench.t5_pair("fp32")
    rates, translator = {}, Translator(field[0].model, "cpu")
    peaks: dict[str, float] = {
        p: bench.threads * ceiling.operations_a_second(p) for p in PRECISIONS
    }
    for name, job in t5_jobs(bench.lines).items():
        standings = race(field, job, bench.repeats)
        rates[name] = {str(contender): s.rate for contender, s in standings.items()}
        source = sum(len(translator.codec.encode(line).ids) for line in job.lines)
        rows = []
        for contender, standing in standings.items():
            tokens = standing.runs[0].tokens
            work = ceiling.t5_small_operations(source, tokens * job.beams) / tokens
            share = standing.rate * work / peaks[contender.precision]
            rows.append({"Engine": str(contender)} | _row(bench, standing, job, share))
        title = f"t5-small. {name}, {len(job.lines)} lines, {bench.median}"
        yield titled(title, list(rows[0]), [list(row.values()) for row in rows])
    yield ", ".join(f"{p} ceiling {peak / 1e9:,.0f} GOP/s" for p, peak in peaks.items()) + "\n"
    if not bench.earlier:
        chart.draw(rates, bench.folder / "cpu.svg")


def slow_peers(bench: Bench) -> Iterator[str]:
    peers = (
        contenders.optimum(bench.folder, bench.threads),
        Contender("Transformers", "fp32", T5, bench.threads),
    )
    once = dataclasses.replace(bench, repeats=1)
    yield from once.rates("t5-small", {str(each): each for each in peers}, t5_jobs(bench.lines))


def held_to_avx2(bench: Bench) -> Iterator[str]:
    if not has_avx512():
        yield "This processor has no AVX-512 to turn off.\n"
        return
    held = {str(each): dataclasses.replace(each, only_avx2=True) for each in bench.t5_pair("int8")}
    yield from bench.rates("t5-small, both held to AVX2", held, t5_jobs(bench.lines))


def _int8_field(bench: Bench) -> list[Contender]:
    ours, peer = bench.t5_pair("int8")
    stock = dataclasses.replace(ours, kernels=False)
    field = [ours, stock]
    if LIBRARY.exists():
        field.append(dataclasses.replace(ours, engine="libseqport"))
    if not bench.earlier:
        field += [dataclasses.replace(each, engine="generate.onnx") for each in (ours, stock)]
    return [*field, peer]


def _row(bench: Bench, standing: Standing, job: Job, share: float) -> dict[str, str]:
    row = {"Tokens/s": f"{standing.rate:,.0f}", "Of ceiling": f"{share:.0%}"}
    if job.one_by_one:
        seconds = [each for run in standing.runs for each in run.call_seconds]
        row |= {f"p{p}, ms": f"{1000 * np.percentile(seconds, p):.0f}" for p in (50, 95)}
        row["First, s"] = f"{statistics.median(r.first_seconds for r in standing.runs):.2f}"
    row["Peak MB"] = f"{standing.peak_mb:,.0f}"
    if bench.references:
        scorer = Scorer(Corpus.of(job.lines, [spread(bench.references, len(job.lines))]), "de")
        row["BLEU"] = f"{scorer.measure(standing.runs[0].outputs).scores['bleu']:.2f}"
    return row | {"Setting": standing.flags}
