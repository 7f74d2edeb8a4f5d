"""What `make dist` wrote, in a new environment, beside this machine's own build of it."""

import argparse
import dataclasses
import platform
import subprocess
import tarfile
import venv
from pathlib import Path

from benchmarks import contenders
from benchmarks.racing import race
from benchmarks.revisions import ROOT
from benchmarks.tables import markdown
from benchmarks.trial import Job
from benchmarks.workloads import CELLS, read_corpus, spread

DIST = ROOT / "dist"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"), help="holds wmt22-en-de/")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("build/bench"))
    args = parser.parse_args()
    lines = read_corpus(args.data)[0]
    in_python = contenders.seqport(args.output, "int8", args.threads)
    in_c = dataclasses.replace(in_python, engine="libseqport")
    pairs = {
        "The wheels": [dataclasses.replace(in_python, python=_install(args.output)), in_python],
        "The C archive": [dataclasses.replace(in_c, library=_unpack(args.output)), in_c],
    }
    rows = []
    for name, pair in pairs.items():
        rows.append([name])
        for count, beams, one_by_one in CELLS.values():
            job = Job(spread(lines, count if one_by_one else count // 2), beams, one_by_one)
            released, local = race(pair, job, args.repeats).values()
            rows[-1].append(f"{released.rate / local.rate:.0%}")
    print(markdown(["Speed, as a share of the local build's", *CELLS], rows))


def _install(folder: Path) -> Path:
    venv.create(folder / "dist-env", with_pip=True, clear=True)
    python = folder / "dist-env/bin/python"
    [runtime] = DIST.glob("seqport-*.whl")
    [kernels] = DIST.glob(f"seqport_kernels-*linux*{platform.machine()}.whl")
    flags = "-qq", "--only-binary=:all:", f"--constraint={ROOT / 'constraints.txt'}"
    subprocess.run([python, "-m", "pip", "install", *flags, f"{runtime}[cpu]", kernels], check=True)
    return python


def _unpack(folder: Path) -> Path:
    [archive] = DIST.glob("seqport-*-linux-*.tar.gz")
    with tarfile.open(archive) as members:
        members.extractall(folder, filter="data")
    [library] = (folder / archive.name.removesuffix(".tar.gz")).rglob("libseqport.so")
    return library.absolute()


if __name__ == "__main__":
    main()
