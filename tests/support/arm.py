"""An aarch64 Python on glibc 2.28, the oldest that the wheels allow, run by qemu."""

import os
import shutil
import sys

import pytest

from tests.support.embedding import output
from tests.support.paths import ROOT

PREFIX = ROOT / "build/arm"
SYSROOT = PREFIX / "aarch64-conda-linux-gnu/sysroot"
CONSTRAINTS = ROOT / "constraints.txt"
PYTHON = "3.11"
CONDA_PACKAGES = f"python={PYTHON}", "sysroot_linux-aarch64=2.28", "libstdcxx"
# One core in /proc/cpuinfo. Its instruction sets are read from the auxiliary vector instead.
CORE = "processor: {}\nCPU implementer: 0x41\nCPU architecture: 8\nCPU part: 0xd08\n\n"


def install(dist, folder):
    """Install the two wheels of `dist` in `folder`. What they need is kept between sessions."""
    for command, cure in ("qemu-aarch64", "Debian's qemu-user"), ("micromamba", "micromamba"):
        if not shutil.which(command):
            pytest.fail(f"{command} is missing: install {cure}", pytrace=False)
    [seqport] = dist.glob("seqport-*.whl")
    [kernels] = dist.glob("seqport_kernels-*manylinux_2_28_aarch64.whl")
    _create_environment(seqport)
    _describe_cores()
    _pip_install(folder, "--no-deps", "--no-index", seqport, kernels)
    return folder


def python(processor, installed):
    """The command that starts Python on a processor of qemu's, with what `install` returned."""
    return [
        *("qemu-aarch64", "-cpu", processor, "-L", SYSROOT, "-U", "SEQPORT_KERNELS"),
        *("-E", f"LD_LIBRARY_PATH={PREFIX / 'lib'}"),
        *("-E", f"PYTHONPATH={installed}:{PREFIX / 'dependencies'}"),
        *(PREFIX / "bin/python", "-s", "-P"),
    ]


def _create_environment(seqport):
    pins = CONSTRAINTS, ROOT / "pyproject.toml"
    recipe = "\n".join([*CONDA_PACKAGES, *(path.read_text(encoding="utf-8") for path in pins)])
    stamp = PREFIX / "recipe.txt"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == recipe:
        return
    shutil.rmtree(PREFIX, ignore_errors=True)
    output(
        *("micromamba", "create", "--yes", "--prefix", PREFIX, "--platform", "linux-aarch64"),
        *("--override-channels", "--channel", "conda-forge", *CONDA_PACKAGES),
    )
    _pip_install(PREFIX / "dependencies", "--constraint", CONSTRAINTS, f"{seqport}[cpu]")
    for stale in list(PREFIX.glob("dependencies/seqport*")):
        shutil.rmtree(stale)
    stamp.write_text(recipe, encoding="utf-8")


def _describe_cores():
    """ONNX Runtime crashes on import if it reads an x86 /proc/cpuinfo, which qemu 7 passes on."""
    (SYSROOT / "proc").mkdir(exist_ok=True)
    (SYSROOT / "proc/cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count()))))


def _pip_install(folder, *arguments):
    output(
        *(sys.executable, "-m", "pip", "install", "--target", folder, "--only-binary=:all:"),
        *("--platform", "manylinux_2_28_aarch64", "--platform", "manylinux2014_aarch64"),
        *("--python-version", PYTHON, *arguments),
    )
