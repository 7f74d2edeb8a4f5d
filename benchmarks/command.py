"""The `seqport translate` command as a shell runs it: its start-up, and a pipe beside a file."""

import argparse
import dataclasses
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import conversions, revisions
from benchmarks.tables import markdown
from benchmarks.trial import LIBRARY
from benchmarks.workloads import EXAMPLE, T5, read_corpus
from seqport.bundle.manifest import Manifest

_LINES = 2000
_ELSEWHERE = "The same, with the self-test at open"
_TRANSLATE = '"$0" -m seqport translate "$1" --device cpu'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds wmt22-en-de/")
    parser.add_argument("--beside", nargs="+", default=[], metavar="REVISION")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    models = T5, EXAMPLE
    lines, file = read_corpus(args.data)[0], args.output / "lines.txt"
    file.write_text("".join(f"{lines[i % len(lines)]}\n" for i in range(_LINES)), encoding="utf-8")
    trees = {"": revisions.ROOT} | {f" at {name}": revisions.unpack(name) for name in args.beside}
    first = {f"First translation{at}": (f"echo Hi | {_TRANSLATE}", t) for at, t in trees.items()}
    # The self-test runs as a bundle opens, unless its manifest lists this platform.
    first[_ELSEWHERE] = first["First translation"]
    whole = {"-i": f'{_TRANSLATE} -i "$2"', "cat": f'cat "$2" | {_TRANSLATE}'}
    if (native := LIBRARY.with_name("seqport-translate")).exists():
        whole |= {"native, <": f'{native} "$1" < "$2"', "native, cat": f'cat "$2" | {native} "$1"'}
    many = {f"{_LINES:,} lines, {name}": (line, revisions.ROOT) for name, line in whole.items()}
    columns = [_race(first, model, file, 7 * args.repeats) for model in models]
    rows = [[name, *(f"{column[name]:.3f}" for column in columns)] for name in first]
    print(
        markdown(["Seconds", *(Path(model).name for model in models)], rows), end="\n\n", flush=True
    )
    seconds = _race(many, models[0], file, args.repeats)
    print(
        markdown(["Seconds", Path(models[0]).name], [[k, f"{v:.1f}"] for k, v in seconds.items()])
    )


def _race(
    commands: dict[str, tuple[str, Path]], model: Path | str, file: Path, repeats: int
) -> dict[str, float]:
    """Let shell lines take turns, each with its own tree's seqport. Return their median times."""
    seconds = {name: list[float]() for name in commands}
    bundles = {
        tree: conversions.bundle(file.parent, model, "int8", tree) for _, tree in commands.values()
    }
    untested = _without_platforms(bundles[revisions.ROOT], file.parent / "untested")
    for _ in range(repeats):
        for name, (line, tree) in commands.items():
            bundle = untested if name == _ELSEWHERE else bundles[tree]
            command = ["sh", "-c", line, sys.executable, str(bundle), str(file)]
            environment = revisions.environment(tree)
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has bytecode
            began = time.perf_counter()
            subprocess.run(command, env=environment, capture_output=True, check=True)
            seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times) for name, times in seconds.items()}


def _without_platforms(bundle: Path, copy: Path) -> Path:
    shutil.copytree(bundle, copy, dirs_exist_ok=True)
    dataclasses.replace(Manifest.read(copy), platforms=()).write(copy)
    return copy


if __name__ == "__main__":
    main()
