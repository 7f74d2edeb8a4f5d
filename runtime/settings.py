"""The device, threads and batch sizes to run with."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from seqport.errors import SeqportError
from seqport.fields import setting, validate

_GPU_ONLY = "cuda_graphs", "tf32", "gpu_memory_mb"
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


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
    kernels: bool = setting(True, "Use seqport-kernels, if that is installed.")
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

    def describe(self, on_gpu: bool) -> str:
        """List the settings that apply on a kind of device."""
        names = (name for name in vars(self) if on_gpu or name not in _GPU_ONLY)
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)


def available_cores(root: Path = _CGROUP_ROOT, membership: Path = _OWN_CGROUPS) -> int:
    """Count the cores that affinity and a container's quota allow. ONNX Runtime ignores both."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, cpu_quota(root, membership) or cores)


def cpu_quota(root: Path, membership: Path) -> int | None:
    """The tightest quota of the process's cgroups and their ancestors, rounded up to cores."""
    return min(filter(None, map(_quota_in, _cgroup_folders(root, membership))), default=None)


def _cgroup_folders(root: Path, membership: Path) -> Iterator[Path]:
    """A container may see its own cgroup at the top of a mount, under any name in `membership`."""
    yield from (root, root / "cpu")
    # A line is like "4:cpu,cpuacct:/a/b" in cgroup v1, and "0::/a/b" in v2.
    for controllers, name in re.findall(r"^\d+:([^:\n]*):/(.*)", _read(membership), re.MULTILINE):
        if not controllers:
            mounts = [root]
        elif "cpu" in controllers.split(","):
            mounts = [root / "cpu", root / controllers]
        else:
            continue
        group = Path(name)
        yield from (mount / each for mount in mounts for each in (group, *group.parents))


def _quota_in(folder: Path) -> int | None:
    """No limit is written as "max" in cgroup v2, and as -1 in v1."""
    v1_files = folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
    text = _read(folder / "cpu.max") or " ".join(map(_read, v1_files))
    try:
        quota, period = map(int, text.split())
    except ValueError:
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
