"""Speed by the size of the source, the model, the input and the output."""

import dataclasses
import itertools
from collections.abc import Iterator

from benchmarks import contenders
from benchmarks.parts.bench import PRECISIONS, Bench
from benchmarks.racing import Standing
from benchmarks.tables import titled
from benchmarks.trial import Job
from benchmarks.workloads import CELLS, EXAMPLE, PREFIX, spread
from seqport import Translator
from seqport.text.lines import read_lines


def source_lengths(bench: Bench) -> Iterator[str]:
    ours, peer = bench.t5_pair("int8")
    codec, rows = Translator(ours.model, "cpu").codec, []
    ids = itertools.cycle(codec.source.encode(" ".join(bench.lines)))
    for length, count in (16, 128), (128, 64), (512, 16):
        room = length - len(codec.source.encode(PREFIX)) - 1
        lines = [codec.source.decode(list(itertools.islice(ids, room))) for _ in range(count)]
        job = Job(lines, min_tokens=32, max_tokens=32)
        # One batch a worker, or CTranslate2 would leave a core idle.
        setting = {"inter": bench.threads, "intra": 1, "batch": -(-count // bench.threads)}
        setting = {} if bench.earlier else setting
        turns = [(ours.run(job, {}), peer.run(job, setting)) for _ in range(bench.repeats)]
        rates = (Standing({}, list(runs)).rate for runs in zip(*turns, strict=True))
        rows.append([f"{length} ({count} lines)", *(f"{rate:,.0f}" for rate in rates)])
    title = "t5-small by the source's length: tokens a second, greedy, 32 tokens out"
    yield titled(title, ["Source tokens", str(ours), str(peer)], rows)


def default_model(bench: Bench) -> Iterator[str]:
    folder, threads = bench.folder, bench.threads
    field = [contenders.seqport(folder, p, threads, EXAMPLE) for p in PRECISIONS]
    if bench.earlier:
        field += [
            contenders.seqport(folder, p, threads, EXAMPLE, bench.earlier) for p in PRECISIONS
        ]
    else:
        field.append(dataclasses.replace(field[-1], engine="eager"))
    lines = list(read_lines(EXAMPLE / "sample.en"))
    jobs = {name: Job(lines, beams, one_by_one) for name, (_, beams, one_by_one) in CELLS.items()}
    yield from bench.rates("The default model on its sample set", {str(e): e for e in field}, jobs)


def scaling(bench: Bench) -> Iterator[str]:
    ours, rows = contenders.seqport(bench.folder, "int8", bench.threads), []
    for times in 1, 10, 20:
        run = ours.run(Job(spread(bench.lines, 400) * times), {})
        rows.append([f"{len(run.outputs):,}", f"{run.seconds:.1f}", f"{run.peak_mb:.0f}"])
    yield titled("t5-small in int8, by the number of lines", ["Lines", "Seconds", "Peak MB"], rows)
    rows = []
    for length in 64, 256, 1024:
        run = ours.run(Job(bench.lines[:1], min_tokens=length, max_tokens=length), {})
        rows.append([f"{length:,}", f"{1000 / run.rate:.1f}"])
    yield titled("t5-small in int8, by the output's length", ["Tokens out", "Mean step, ms"], rows)
