"""The host's time for a CUDA step. It runs on the stand-in, where the device takes no time."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import revisions
from benchmarks.tables import markdown

CELLS = {"1 sentence, greedy": (1, 1), "256 sentences, 4 beams": (256, 4)}
_STEPS, _CALLS = 64, 15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", metavar="REVISION", help="also measure this commit")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    parser.add_argument("--trial", metavar="BUNDLE", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.trial:
        print(*(_microseconds(args.trial, *cell) for cell in CELLS.values()))
        return
    from benchmarks import contenders

    earlier = {f"seqport at {args.beside}": revisions.unpack(args.beside)} if args.beside else {}
    trees, model = {"seqport": revisions.ROOT} | earlier, revisions.ROOT / "examples/en-zh"
    # The earlier commit exports, since it may not read today's format.
    bundle = contenders.seqport(
        args.output, "fp16", 1, model, tree=next(iter(earlier.values()), revisions.ROOT)
    ).model
    # The stand-in computes nothing, so it would fail the self-test.
    manifest = json.loads((Path(bundle) / "manifest.json").read_bytes())
    manifest["files"].pop("selftest.json", None)
    (Path(bundle) / "manifest.json").write_text(json.dumps(manifest))
    (Path(bundle) / "selftest.json").unlink(missing_ok=True)
    runs = {name: list[list[float]]() for name in trees}
    for _ in range(args.repeats):
        for name, tree in trees.items():
            command = [sys.executable, "-m", "benchmarks.host_time", f"--trial={bundle}"]
            output = subprocess.check_output(command, env=revisions.environment(tree))
            runs[name].append(list(map(float, output.split())))
    rows = [
        [name, *(f"{statistics.median(cell):.0f}" for cell in zip(*found, strict=True))]
        for name, found in runs.items()
    ]
    print(markdown(["Microseconds a step", *CELLS], rows))


def _microseconds(bundle: str, sentences: int, beams: int) -> float:
    """Time whole calls, so that scheduling, encoding and detokenizing count too."""
    from seqport import Translator

    translator, seconds = Translator(bundle, "cuda", cuda_graphs=True), []
    sources = [[4 + (row + i) % 2000 for i in range(24)] for row in range(sentences)]
    for _ in range(_CALLS):
        began = time.perf_counter()
        translator.translate(sources, beams=beams, min_new_tokens=_STEPS, max_new_tokens=_STEPS)
        seconds.append(time.perf_counter() - began)
    return 1e6 * statistics.median(seconds) / _STEPS


if __name__ == "__main__":
    main()
