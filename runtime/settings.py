"""The device, threads and batch sizes to run with. None of them changes a translation."""

import math
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path

from seqport.errors import SeqportError


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    device: str = "auto"
    threads: int | None = None  # in all; by default, the cores available
    workers: int | None = None  # batches decoded at once on the CPU; by default, one a thread
    batch_size: int | None = None  # most sentences in a batch
    batch_tokens: int | None = None  # most source tokens in a batch, padding included
    cuda_graphs: bool = False
    tf32: bool = False
    gpu_memory_mb: int | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,4})?", self.device):
            raise SeqportError(f"the device is auto, cpu, cuda or cuda:N, not {self.device!r}")
        for field in fields(self):
            value = getattr(self, field.name)
            if (
                field.default is None
                and value is not None
                and not (type(value) is int and value > 0)
            ):
                raise SeqportError(f"{field.name} must be a whole number above 0, not {value!r}")
        if max(self.threads or 0, self.workers or 0) > 1024:
            raise SeqportError("threads and workers can be at most 1024")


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
