"""Python for Windows under Wine. It is kept in build/wine; delete that to make it anew."""

import hashlib
import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest

from tests.support.paths import ROOT

FOLDER = ROOT / "build/wine"
PYTHON = FOLDER / "python"
VERSION = "3.11"  # 3.12 does not start under Wine 8
# The empty overrides stop Wine from downloading Mono and Gecko. NumPy and ONNX Runtime need
# Microsoft's C runtime, which comes with Python, in place of Wine's.
_OVERRIDES = "mscoree,mshtml=;ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b"
_SETTINGS = {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": _OVERRIDES,
    "LC_ALL": "C.UTF-8",  # for file names; the code page is still 1252
}
# Rust's standard library, and so pydantic and tokenizers, take random bytes from a library that
# Wine 8 lacks. This one forwards the call to an older function with the same arguments.
_RANDOM_BYTES = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
_PROGRAMS = {"wine": "wine and wine64", "micromamba": "micromamba", "ld": "binutils"}


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def environment(packages):
    """The variables to run Wine with, where `packages` is a folder that `install` filled."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return inherited | _SETTINGS | {"PYTHONPATH": windows_path(packages)}


def prepare():
    """Make Wine's drive, and Python with the dependencies of seqport[cpu,serve]."""
    for program, package in _PROGRAMS.items():
        if not shutil.which(program):
            pytest.fail(f"{program} is not on the path; install {package}", pytrace=False)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    # pip evaluates markers for this system, so it would leave colorama out.
    needed = [*project["dependencies"], *extras["cpu"], *extras["serve"], "colorama"]
    pins = ROOT / "constraints.txt"
    recipe = VERSION, _RANDOM_BYTES, needed, pins.read_bytes()
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()
    if (stamp := FOLDER / f"{digest}.made").exists():
        return
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    source = "--platform", "win-64", "--override-channels", "-c", "conda-forge"
    _run("micromamba", "create", "-qy", "-p", PYTHON, *source, f"python={VERSION}")
    install(PYTHON / "Lib/site-packages", "-c", pins, *needed)
    (exports := FOLDER / "random.def").write_text(_RANDOM_BYTES)
    _run("ld", "-mi386pep", "--shared", "-e0", exports, "-o", PYTHON / "bcryptprimitives.dll")
    _run("wine", "winecfg", "-v", "win10")
    stamp.touch()


@contextmanager
def running():
    """Start Wine's services and desktop, and keep them until the block ends.

    They inherit the streams of whichever program starts them. If that were one under test, reading
    its output to the end would wait for them.
    """
    code = "import ctypes, sys; print(ctypes.windll.user32.GetDesktopWindow()); sys.stdin.read()"
    command = ["wine", PYTHON / "python.exe", "-uc", code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=os.environ | _SETTINGS, **pipes) as keeper:
        keeper.stdout.readline()
        yield


def install(folder, *arguments):
    target = "--only-binary=:all:", "--platform=win_amd64", f"--python-version={VERSION}"
    _run(sys.executable, "-m", "pip", "install", "-q", *target, "--target", folder, *arguments)


def _run(*command):
    subprocess.run(command, env=os.environ | _SETTINGS, stdin=subprocess.DEVNULL, check=True)
