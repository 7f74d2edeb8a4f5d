"""The engines in the CPU benchmark, and the settings that they may try."""

import json
import os
import subprocess
import sys
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import conversions, revisions
from benchmarks.revisions import ROOT
from benchmarks.trial import GAVE_UP, Job, Measurement, Trial
from benchmarks.workloads import PREFIX, T5, prefix_for
from seqport.bundle.manifest import Precision

Setting = dict[str, Any]  # names in capitals are environment variables

_OPTIMUM = "optimum-onnx[onnxruntime]==0.1.0", "sentencepiece", "torch==2.13.0"
_AVX2 = {
    "SEQPORT_KERNELS": "avx2",
    "CT2_FORCE_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


@dataclass(frozen=True)
class Contender:
    engine: str
    precision: Precision
    model: Path | str
    threads: int
    python: Path = Path(sys.executable)
    library: Path | None = None  # libseqport, in place of this tree's
    tree: Path = ROOT  # whose code and kernels run
    kernels: bool = True
    only_avx2: bool = False
    prefix: str = PREFIX
    raw: bool = True

    def __str__(self) -> str:
        commit = "" if self.tree == ROOT else f" at {self.tree.name}"
        note = "" if self.kernels else " without kernels"
        return f"{self.engine}{commit}, {self.precision}{note}"

    def settings(self, job: Job) -> list[Setting]:
        """seqport gets its defaults, and on stock operators its documented flag for latency."""
        if self.engine.endswith("seqport"):
            is_fused = self.precision == "int8" and self.kernels
            return [{"workers": 1} if job.one_by_one and not is_fused else {}]
        if self.engine == "generate.onnx":
            return [{}]
        if self.engine != "CTranslate2":
            return [{"batch": 32 // job.beams}]
        if job.one_by_one:
            return [{"inter": 1, "intra": n} for n in sorted({1, self.threads}, reverse=True)]
        most = -(-len(job.lines) // self.threads)  # or a core would idle
        sizes = sorted({min(size, most) for size in ((32, 64) if job.beams == 1 else (16, 32))})
        divisions = [{"inter": self.threads, "intra": 1, "batch": size} for size in sizes]
        if len(sizes) == 1 and self.threads > 1:  # so few lines may do better in one batch
            divisions.append({"inter": 1, "intra": self.threads, "batch": len(job.lines)})
        return divisions

    def run(self, job: Job, setting: Setting, patience: float | None = None) -> Measurement:
        """Raise TimeoutExpired once the job has taken `patience` seconds, start-up aside."""
        model = str(self.model)
        trial = Trial(self.engine, model, self.prefix, self.threads, setting, self.raw, job)
        command = [str(self.python), "-m", "benchmarks.trial"]
        environment = self._environment()
        done = subprocess.run(
            [*command, str(time.time()), str(patience or 0)],
            input=json.dumps(trial),
            env=environment,
            capture_output=True,
            text=True,
        )
        if done.returncode == GAVE_UP:
            print(f"  {self} {setting}: given up", file=sys.stderr)
            raise subprocess.TimeoutExpired(command, patience or 0)
        if done.returncode:
            sys.exit(f"{self} failed:\n{done.stderr}")
        measurement = Measurement(*json.loads(done.stdout.splitlines()[-1]))
        print(f"  {self} {setting}: {measurement.rate:,.0f} tokens a second", file=sys.stderr)
        return measurement

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ) if self.tree == ROOT else revisions.environment(self.tree)
        if self.only_avx2:
            environment |= _AVX2
        if not self.kernels:
            environment["SEQPORT_KERNELS"] = "off"
        if self.library:
            environment["SEQPORT_LIBRARY"] = str(self.library)
        elif self.engine == "libseqport" and self.tree != ROOT:
            environment["SEQPORT_LIBRARY"] = str(revisions.build_library(self.tree))
        return environment


def seqport(
    folder: Path, precision: Precision, threads: int, model: Path | str = T5, tree: Path = ROOT
) -> Contender:
    """An earlier commit's `tree` exports for itself, since it may not read today's format."""
    bundle = conversions.bundle(folder, model, precision, tree)
    return Contender("seqport", precision, bundle, threads, tree=tree, prefix=prefix_for(model))


def ctranslate2(folder: Path, ours: Contender, model: Path | str = T5) -> Contender:
    converted = conversions.ctranslate2_model(folder, model, ours.precision)
    return Contender("CTranslate2", ours.precision, converted, ours.threads, prefix=ours.prefix)


def optimum(folder: Path, threads: int) -> Contender:
    """It needs an older Transformers than export does, and so an environment of its own."""
    tools, model = folder / "optimum-env/bin", folder / "optimum"
    if not model.exists():
        venv.create(tools.parent, with_pip=True, clear=True)
        subprocess.run([str(tools / "pip"), "install", "-qq", *_OPTIMUM], check=True)
        flags = ["--model", T5, "--task", "text2text-generation-with-past", str(model)]
        subprocess.run([str(tools / "optimum-cli"), "export", "onnx", *flags], check=True)
    return Contender("Optimum", "fp32", model, threads, tools / "python")
