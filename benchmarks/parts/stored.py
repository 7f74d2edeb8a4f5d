"""Whether a bundle that an earlier commit stored is as fast today as it was then."""

import dataclasses
from collections.abc import Iterator

from benchmarks.parts.bench import Bench
from benchmarks.workloads import t5_jobs


def run(bench: Bench) -> Iterator[str]:
    if not bench.earlier:
        yield "Stored bundles are measured only with --beside.\n"
        return
    ours, earlier = bench.t5_pair("int8")
    commit = bench.earlier.name
    field = {
        "Today's bundle, code and kernels": ours,
        f"{commit}'s bundle, today's code and kernels": dataclasses.replace(
            ours, model=earlier.model
        ),
        f"{commit}'s bundle, code and kernels": earlier,
    }
    yield from bench.rates("t5-small in int8", field, t5_jobs(bench.lines))
