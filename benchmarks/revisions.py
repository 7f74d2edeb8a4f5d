"""An earlier commit of seqport, unpacked so that a benchmark can run it beside this tree."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def unpack(revision: str) -> Path:
    """Return its tree. A process imports that seqport if `src` there is on its PYTHONPATH."""
    commit = _git("rev-parse", "--verify", "--short", f"{revision}^{{commit}}").decode().strip()
    tree = ROOT / "build/revisions" / commit
    if not tree.exists():
        tree.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", tree], input=_git("archive", commit), check=True)
    return tree


def build_library(tree: Path) -> Path:
    folder = ROOT / f"build/embed-{tree.name}"  # beside build/embed, to share its dependencies
    subprocess.run([tree / "embed/build.sh", folder], check=True, stdout=subprocess.DEVNULL)
    return folder / "libseqport.so"


def _git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT)
