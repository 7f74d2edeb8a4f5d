"""The engines in the CPU benchmark: their models, the settings they may try, and their turns."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import revisions
from benchmarks.revisions import ROOT
from benchmarks.trial import Job, Measurement, Trial
from seqport.bundle.manifest import Precision

T5, PREFIX = "google-t5/t5-small", "translate English to German: "
_OPTIMUM = "optimum-onnx[onnxruntime]==0.1.0", "sentencepiece", "torch==2.13.0"
_MKL = (
    {"CT2_USE_MKL": "0"},
    {"CT2_USE_MKL": "1"},
    {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"},
)


@dataclass(frozen=True)
class Contender:
    engine: str
    precision: Precision
    model: Path | str
    threads: int
    python: Path = Path(sys.executable)
    low_latency: bool = False
    tree: Path | None = None  # of an earlier commit

    def __str__(self) -> str:
        commit = f" at {self.tree.name}" if self.tree else ""
        return f"{self.engine}{commit}, {self.precision}{' low-latency' * self.low_latency}"

    def settings(self, job: Job) -> list[dict[str, Any]]:
        """seqport gets its defaults, but for the one flag that its docs give for latency."""
        if self.engine.endswith("seqport"):
            return [{"workers": 1} if job.one_by_one else {}]
        if self.engine != "CTranslate2":
            return [{"batch": 32 // job.beams}]
        if job.one_by_one:
            return [{"inter": 1, "intra": n} for n in sorted({1, self.threads})]
        sizes = (32, 64) if job.beams == 1 else (16, 32)
        return [{"inter": self.threads, "intra": 1, "batch": size} for size in sizes]

    def run(self, job: Job, setting: dict[str, Any], patience: float | None = None) -> Measurement:
        trial = Trial(self.engine, str(self.model), PREFIX, self.threads, setting, job)
        environment = dict(os.environ)
        if self.tree:
            environment["PYTHONPATH"] = str(self.tree / "src")
            if self.engine == "libseqport":
                environment["SEQPORT_LIBRARY"] = str(revisions.build_library(self.tree))
        command = [str(self.python), "-m", "benchmarks.trial", str(time.time())]
        done = subprocess.run(
            command,
            input=json.dumps(trial),
            env=environment,
            capture_output=True,
            text=True,
            timeout=patience,
        )
        if done.returncode:
            sys.exit(f"{self} failed:\n{done.stderr}")
        measurement = Measurement(*json.loads(done.stdout.splitlines()[-1]))
        print(f"  {self} {setting}: {measurement.rate:,.0f} tokens a second", file=sys.stderr)
        return measurement


@dataclass
class Standing:
    """A contender's runs at its best setting."""

    setting: dict[str, Any]
    runs: list[Measurement] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return statistics.median(run.rate for run in self.runs)

    @property
    def peak_mb(self) -> float:
        return statistics.median(run.peak_mb for run in self.runs)


def race(contenders: Sequence[Contender], job: Job, repeats: int) -> dict[Contender, Standing]:
    """Find each one's best setting, then let them take turns."""
    standings = {contender: Standing(_best_setting(contender, job)) for contender in contenders}
    for _ in range(repeats):
        for contender, standing in standings.items():
            standing.runs.append(contender.run(job, standing.setting))
    return standings


def _best_setting(contender: Contender, job: Job) -> dict[str, Any]:
    """The best division of threads and lines, then of CTranslate2's libraries, then of its kernels.

    At batch 1 the libraries try every division, since only some gain from a second thread.
    """
    divisions = contender.settings(job)
    if contender.engine != "CTranslate2":
        return divisions[0]
    tried: list[tuple[Measurement, dict[str, Any]]] = []

    def best_with(settings: list[dict[str, Any]]) -> dict[str, Any]:
        for setting in settings:
            patience = min((2 * run.seconds for run, _ in tried), default=None)
            with contextlib.suppress(subprocess.TimeoutExpired):  # MKL can take ten times as long
                tried.append((contender.run(job, setting, patience), setting))
        return max(tried, key=lambda pair: pair[0].rate)[1]

    best = best_with(divisions)
    best = best_with([d | lib for d in (divisions if job.one_by_one else [best]) for lib in _MKL])
    has_avx512 = "avx512bw" in Path("/proc/cpuinfo").read_text()
    return best_with([best | {"CT2_FORCE_CPU_ISA": "AVX512"}] * has_avx512)


def seqport(
    folder: Path,
    precision: Precision,
    threads: int,
    model: Path | str = T5,
    low_latency: bool = False,
    tree: Path | None = None,
) -> Contender:
    """An earlier commit's `tree` exports for itself, since it may not read today's format."""
    folder = folder / tree.name if tree else folder
    bundle = folder / f"{Path(model).name}-{precision}{'-low-latency' * low_latency}"
    flags = ["--precision", precision, "--device", "cpu"]
    flags += ["--prefix", PREFIX] * (model == T5) + ["--low-latency"] * low_latency
    command = [sys.executable, "-m", "seqport", "export", str(model), "-o", str(bundle), *flags]
    sources = [path for part in ("model", "export") for path in (ROOT / part).rglob("*.py")]
    if not bundle.exists() or bundle.stat().st_mtime < max(p.stat().st_mtime for p in sources):
        environment = os.environ | {"PYTHONPATH": str((tree or ROOT) / "src")}
        subprocess.run(command, check=True, stdout=sys.stderr, env=environment)
    return Contender("seqport", precision, bundle, threads, low_latency=low_latency, tree=tree)


def ctranslate2(folder: Path, ours: Contender) -> Contender:
    model = folder / f"ctranslate2-{ours.precision}"
    if not model.exists():
        converter = Path(sys.executable).with_name("ct2-transformers-converter")
        kind = {"fp32": "float32"}.get(ours.precision, ours.precision)
        flags = ["--model", T5, "--output_dir", str(model), "--quantization", kind]
        subprocess.run([str(converter), *flags], check=True)
    shutil.copy(Path(ours.model, "tokenizer.model"), model)
    return Contender("CTranslate2", ours.precision, model, ours.threads)


def optimum(folder: Path, threads: int) -> Contender:
    """It needs an older Transformers than export does, and so an environment of its own."""
    tools, model = folder / "optimum-env/bin", folder / "optimum"
    if not model.exists():
        venv.create(tools.parent, with_pip=True, clear=True)
        subprocess.run([str(tools / "pip"), "install", "-qq", *_OPTIMUM], check=True)
        flags = ["--model", T5, "--task", "text2text-generation-with-past", str(model)]
        subprocess.run([str(tools / "optimum-cli"), "export", "onnx", *flags], check=True)
    return Contender("Optimum", "fp32", model, threads, tools / "python")
