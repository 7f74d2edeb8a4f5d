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
_AVX2 = {
    "SEQPORT_KERNELS": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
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
    library: Path | None = None  # libseqport, in place of this tree's
    low_latency: bool = False
    tree: Path | None = None  # of an earlier commit
    kernels: bool = True
    only_avx2: bool = False
    prefix: str = PREFIX

    def __str__(self) -> str:
        commit = f" at {self.tree.name}" if self.tree else ""
        notes = " low-latency" * self.low_latency + " without kernels" * (not self.kernels)
        return f"{self.engine}{commit}, {self.precision}{notes}"

    def settings(self, job: Job) -> list[dict[str, Any]]:
        """seqport gets its defaults, and on stock operators its documented flag for latency."""
        if self.engine.endswith("seqport"):
            is_fused = (
                self.precision == "int8" and self.kernels and not (self.low_latency or self.tree)
            )
            return [{"workers": 1} if job.one_by_one and not is_fused else {}]
        if self.engine == "generate.onnx":
            return [{}]
        if self.engine != "CTranslate2":
            return [{"batch": 32 // job.beams}]
        if job.one_by_one:
            return [{"inter": 1, "intra": n} for n in sorted({1, self.threads})]
        most = -(-len(job.lines) // self.threads)  # or a core would idle
        sizes = sorted({min(size, most) for size in ((32, 64) if job.beams == 1 else (16, 32))})
        return [{"inter": self.threads, "intra": 1, "batch": size} for size in sizes]

    def run(self, job: Job, setting: dict[str, Any], patience: float | None = None) -> Measurement:
        trial = Trial(self.engine, str(self.model), self.prefix, self.threads, setting, job)
        environment = os.environ | (_AVX2 if self.only_avx2 else {})
        if not self.kernels:
            environment["SEQPORT_KERNELS"] = "off"
        if self.library:
            environment["SEQPORT_LIBRARY"] = str(self.library)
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
    return best_with(
        [best | {"CT2_FORCE_CPU_ISA": "AVX512"}] * (has_avx512() and not contender.only_avx2)
    )


def has_avx512() -> bool:
    return "avx512bw" in Path("/proc/cpuinfo").read_text()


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
    flags += ["--prefix", PREFIX] * ("t5" in str(model)) + ["--low-latency"] * low_latency
    command = [sys.executable, "-m", "seqport", "export", str(model), "-o", str(bundle), *flags]
    sources = [path for part in ("model", "export") for path in (ROOT / part).rglob("*.py")]
    if not bundle.exists() or bundle.stat().st_mtime < max(p.stat().st_mtime for p in sources):
        environment = os.environ | {"PYTHONPATH": str((tree or ROOT) / "src")}
        subprocess.run(command, check=True, stdout=sys.stderr, env=environment)
    prefix = PREFIX * ("t5" in str(model))
    return Contender(
        "seqport", precision, bundle, threads, low_latency=low_latency, tree=tree, prefix=prefix
    )


def ctranslate2(folder: Path, ours: Contender, name: str = T5) -> Contender:
    model = folder / f"ctranslate2-{Path(ours.model).name}"
    if not model.exists():
        converter = Path(sys.executable).with_name("ct2-transformers-converter")
        kind = {"fp32": "float32"}.get(ours.precision, ours.precision)
        flags = ["--model", name, "--output_dir", str(model), "--quantization", kind]
        subprocess.run([str(converter), *flags], check=True)
    for tokenizer in Path(ours.model).glob("tokenizer.*"):
        shutil.copy(tokenizer, model)
    return Contender("CTranslate2", ours.precision, model, ours.threads, prefix=ours.prefix)


def optimum(folder: Path, threads: int) -> Contender:
    """It needs an older Transformers than export does, and so an environment of its own."""
    tools, model = folder / "optimum-env/bin", folder / "optimum"
    if not model.exists():
        venv.create(tools.parent, with_pip=True, clear=True)
        subprocess.run([str(tools / "pip"), "install", "-qq", *_OPTIMUM], check=True)
        flags = ["--model", T5, "--task", "text2text-generation-with-past", str(model)]
        subprocess.run([str(tools / "optimum-cli"), "export", "onnx", *flags], check=True)
    return Contender("Optimum", "fp32", model, threads, tools / "python")
