"""seqport's bundles and CTranslate2's models, kept in the output folder between runs."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import revisions
from benchmarks.revisions import ROOT
from benchmarks.workloads import prefix_for
from seqport.bundle.manifest import Precision


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def bundle(folder: Path, model: Path | str, precision: Precision, tree: Path = ROOT) -> Path:
    """Export it if it is missing, or older than this tree's exporter."""
    path = _bundle_path(folder, model, precision, tree)
    if not path.exists() or (tree == ROOT and path.stat().st_mtime < _last_edit()):
        export(folder, model, precision, tree)
    return path


def export(folder: Path, model: Path | str, precision: Precision, tree: Path = ROOT) -> Cost:
    path = _bundle_path(folder, model, precision, tree)
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "seqport", "export", str(model), "-o", str(path)]
    command += ["--precision", precision, "--device", "cpu"]
    if prefix := prefix_for(model):
        command += ["--prefix", prefix]
    return _measure(command, revisions.environment(tree))


def ctranslate2_model(folder: Path, model: Path | str, precision: Precision) -> Path:
    path = _ctranslate2_path(folder, model, precision)
    if not (path / "model.bin").exists():
        convert(folder, model, precision)
    if not any(path.glob("tokenizer.*")):
        _copy_tokenizer(model, path)
    return path


def convert(folder: Path, model: Path | str, precision: Precision) -> Cost:
    converter = Path(sys.executable).with_name("ct2-transformers-converter")
    path = _ctranslate2_path(folder, model, precision)
    flags = ["--model", str(model), "--output_dir", str(path), "--force"]
    flags += ["--quantization", {"fp32": "float32"}.get(precision, precision)]
    return _measure([str(converter), *flags], dict(os.environ))


def _bundle_path(folder: Path, model: Path | str, precision: Precision, tree: Path) -> Path:
    parent = folder if tree == ROOT else folder / tree.name
    return parent / f"{Path(model).name}-{precision}"


def _ctranslate2_path(folder: Path, model: Path | str, precision: Precision) -> Path:
    return folder / f"ctranslate2-{Path(model).name}-{precision}"


def _last_edit() -> float:
    sources = (path for part in ("model", "export") for path in (ROOT / part).rglob("*.py"))
    return max(path.stat().st_mtime for path in sources)


def _copy_tokenizer(model: Path | str, folder: Path) -> None:
    """Marian's, T5's or BART's, under the names that `trial.tokenizer_in` reads."""
    from huggingface_hub import hf_hub_download

    if isinstance(model, Path):
        shutil.copy(model / "source.spm", folder / "tokenizer.model")
    elif "t5" in model:
        shutil.copy(hf_hub_download(model, "spiece.model"), folder / "tokenizer.model")
    else:
        shutil.copy(hf_hub_download(model, "tokenizer.json"), folder / "tokenizer.json")


def _measure(command: list[str], environment: dict[str, str]) -> Cost:
    """A child starts with its parent's peak memory, which is far below that of any converter."""
    if sys.platform != "linux":
        sys.exit("the benchmarks need Linux")
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)
