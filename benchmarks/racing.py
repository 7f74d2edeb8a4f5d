"""Contenders take turns at a job, each at its best setting."""

import contextlib
import hashlib
import json
import re
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from benchmarks.contenders import Contender, Setting
from benchmarks.trial import Job, Measurement
from benchmarks.workloads import spread

_LIBRARIES = (
    {"CT2_USE_MKL": "0"},
    {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"},
    {"CT2_USE_MKL": "1"},
)
_HOPELESS = 1.15  # times the best time so far


@dataclass
class Standing:
    """A contender's runs at its best setting."""

    setting: Setting
    runs: list[Measurement] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return statistics.median(run.rate for run in self.runs)

    @property
    def peak_mb(self) -> float:
        return statistics.median(run.peak_mb for run in self.runs)

    @property
    def flags(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.setting.items())


def race(contenders: Sequence[Contender], job: Job, repeats: int) -> dict[Contender, Standing]:
    standings = {contender: Standing(best_setting(contender, job)) for contender in contenders}
    for _ in range(repeats):
        for contender, standing in standings.items():
            standing.runs.append(contender.run(job, standing.setting))
    return standings


def best_setting(contender: Contender, job: Job) -> Setting:
    """Only CTranslate2 has a choice. What is found is remembered beside its models."""
    if contender.engine != "CTranslate2":
        return contender.settings(job)[0]
    model = Path(contender.model)
    conditions = metadata.version("ctranslate2"), processor(), contender.only_avx2
    digest = hashlib.sha256(json.dumps([conditions, contender.settings(job), job]).encode())
    key = f"{contender}, {model.name}, {digest.hexdigest()[:16]}"
    file = model.with_name("ctranslate2-settings.json")
    found = json.loads(file.read_text()) if file.exists() else {}
    if key not in found:
        found[key] = _search(contender, job)
        file.write_text(json.dumps(found, indent=1))
    return found[key]


def processor() -> str:
    """Its name, and its family and model numbers, since a virtual machine's name says little."""
    text = Path("/proc/cpuinfo").read_text()
    fields = "model name", "cpu family", "model"
    name, family, model = (re.findall(rf"(?m)^{each}\s*: (.*)|\Z", text)[0] for each in fields)
    return f"{name} (family {family}, model {model})"


def has_avx512() -> bool:
    return "avx512bw" in Path("/proc/cpuinfo").read_text()


def _search(contender: Contender, job: Job) -> Setting:
    """A quarter of the job weeds out the matrix libraries, and the whole job decides.

    At batch 1 the libraries try every division of threads, since only some gain from a second.
    """
    sample = job._replace(lines=spread(job.lines, _sample_size(job, contender.threads)))
    heat, final = _Heat(contender, sample), _Heat(contender, job)
    if job.one_by_one:
        heat.enter([each | library for library in _LIBRARIES for each in contender.settings(job)])
        finalists = heat.leaders()
    else:
        division = contender.settings(sample)[0]
        heat.enter([division | library for library in _LIBRARIES])
        first, *others = ({k: v for k, v in s.items() if k.isupper()} for s in heat.leaders())
        final.enter([each | first for each in contender.settings(job)])
        division = {k: v for k, v in final.leaders()[0].items() if k.islower()}
        finalists = [division | library for library in (first, *others)]
    if has_avx512() and not contender.only_avx2:
        finalists.append(finalists[0] | {"CT2_FORCE_CPU_ISA": "AVX512"})
    if len(finalists) == 1:
        return finalists[0]
    final.enter(finalists)
    return final.leaders()[0]


def _sample_size(job: Job, threads: int) -> int:
    return max(len(job.lines) // 4, 1 if job.one_by_one else threads)


@dataclass
class _Heat:
    """Settings run a job once each. A run is ended as soon as it is hopeless."""

    contender: Contender
    job: Job
    finished: list[tuple[Measurement, Setting]] = field(default_factory=list)

    def enter(self, settings: list[Setting]) -> None:
        for setting in settings:
            if any(setting == tried for _, tried in self.finished):
                continue
            patience = min((_HOPELESS * run.seconds for run, _ in self.finished), default=None)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.finished.append((self.contender.run(self.job, setting, patience), setting))

    def leaders(self) -> list[Setting]:
        """The settings that are not hopeless, best first."""
        ranked = sorted(self.finished, key=lambda pair: -pair[0].rate)
        return [setting for run, setting in ranked if _HOPELESS * run.rate >= ranked[0][0].rate]
