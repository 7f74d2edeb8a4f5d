"""The device, threads and batch sizes to run with."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from seqport.errors import SeqportError
from seqport.fields import setting, validate


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    device: str = setting("auto", "auto, cpu, cuda, cuda:N or cuda:N,M.", metavar="D")
    threads: int | None = setting(
        None, "CPU threads in all.", default_text="the cores available", at_least=1, at_most=1024
    )
    workers: int | None = setting(
        None,
        "Batches decoded at once on the CPU; 1 for the least latency.",
        default_text="by threads",
        at_least=1,
        at_most=1024,
    )
    batch_size: int | None = setting(
        None, "Most sentences in a batch.", default_text="by device and beams", above=0
    )
    batch_tokens: int | None = setting(
        None, "Most source tokens in a batch, with padding.", default_text="by batch size", above=0
    )
    kernels: bool = setting(True, "Run int8 on seqport-kernels, if that is installed.")
    cuda_graphs: bool = setting(True, "Launch each step as one CUDA graph.")
    tf32: bool = setting(False, "Allow TF32 in an fp32 bundle on CUDA.")
    gpu_memory_mb: int | None = setting(
        None, "A limit on each GPU's memory.", default_text="none", above=0, at_most=2**24
    )

    def __post_init__(self) -> None:
        validate(self)
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4}(,[0-9]{1,4})*)?", self.device):
            raise SeqportError(
                f"the device is auto, cpu, cuda, cuda:N or cuda:N,M, not {self.device!r}"
            )


def available_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Count the cores that affinity and a container's quota allow. ONNX Runtime ignores both."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    try:
        quota, period = quota_file.read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):  # no such file, or a quota of "max"
        return cores
