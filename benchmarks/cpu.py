"""seqport beside CTranslate2, Transformers and Optimum on this machine's CPU. It needs Linux."""

import argparse
import os
import sys
from importlib import metadata
from pathlib import Path

from benchmarks import racing, revisions
from benchmarks.parts import export, interfaces, models, sizes, stored, t5
from benchmarks.parts.bench import PRECISIONS, Bench
from benchmarks.workloads import read_corpus
from seqport.runtime import available_cores

# They run in this order. `export` is first, so that the others use what it writes.
PARTS = {
    "export": export.run,
    "models": models.run,
    "stored": stored.run,
    "interfaces": interfaces.run,
    "t5": t5.engines,
    "slow-peers": t5.slow_peers,
    "avx2": t5.held_to_avx2,
    "lengths": sizes.source_lengths,
    "default-model": sizes.default_model,
    "scaling": sizes.scaling,
}


def main() -> None:
    args = _arguments()
    if sys.platform == "linux":  # children inherit the affinity
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    args.output.mkdir(parents=True, exist_ok=True)
    lines, references = read_corpus(args.data)
    bench = Bench(
        folder=args.output,
        data=args.data,
        lines=lines,
        references=references,
        threads=args.threads,
        repeats=args.repeats,
        precisions=args.precisions,
        models=args.models,
        earlier=revisions.unpack(args.beside) if args.beside else None,
    )
    tools = "ctranslate2", "transformers", "torch"
    versions = ", ".join(f"{tool} {metadata.version(tool)}" for tool in tools)
    conditions = f"{args.threads} cores of {racing.processor()}; {versions}\n"
    print(conditions)
    for name in (name for name in PARTS if name in args.parts):
        with (args.output / f"{name}.md").open("w", encoding="utf-8") as report:
            print(conditions, file=report)
            for text in PARTS[name](bench):
                print(text, file=report, flush=True)
                print(text, flush=True)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds wmt22-en-de/")
    parser.add_argument("--threads", type=int, default=min(2, available_cores()))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument(
        "--models",
        nargs="+",
        choices=models.MODELS,
        default=list(models.MODELS),
        help="for the parts models and export",
    )
    parser.add_argument("--beside", metavar="REVISION", help="a commit to race, from 884ceae on")
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    return parser.parse_args()


if __name__ == "__main__":
    main()
