"""An earlier commit of seqport, unpacked and built so that a benchmark can run it beside this tree.

Commits from 884ceae on have the interfaces that the benchmarks call.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
_HEADERS = ROOT / "build/embed-dependencies/prefix"  # `make kernels` fills it


def unpack(revision: str) -> Path:
    """Return its tree."""
    commit = _git("rev-parse", "--verify", "--short", f"{revision}^{{commit}}").decode().strip()
    tree = ROOT / "build/revisions" / commit
    if not tree.exists():
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=_git("archive", commit), check=True)
    return tree


def environment(tree: Path = ROOT) -> dict[str, str]:
    """The variables under which Python imports a tree's seqport, and that tree's kernels."""
    paths = [tree / "src"] if tree == ROOT else [tree / "src", _build_kernels(tree)]
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join([*map(str, paths), *inherited])}


@functools.cache
def build_library(tree: Path) -> Path:
    folder = ROOT / f"build/embed-{tree.name}"  # beside build/embed, to share its dependencies
    subprocess.run([tree / "embed/build.sh", folder], check=True, stdout=subprocess.DEVNULL)
    return folder / "libseqport.so"


def _build_kernels(tree: Path) -> Path:
    """Return a folder that holds the package seqport_kernels."""
    build, package = tree / "build/kernels", tree / "build/site/seqport_kernels"
    library = "libseqport_kernels.so"
    if not (package / library).exists():
        headers = f"-DCMAKE_PREFIX_PATH={_HEADERS}"
        for arguments in (
            ["-S", str(tree / "kernels"), "-B", str(build), headers],
            ["--build", str(build), "--target", "seqport_kernels", "--parallel", "2"],
        ):
            subprocess.run(["cmake", *arguments], check=True, stdout=sys.stderr)
        shutil.copytree(tree / "kernels/seqport_kernels", package, dirs_exist_ok=True)
        shutil.copy(build / library, package)
    return package.parent


def _git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT)
