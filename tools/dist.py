"""Write what a release would publish into dist/, with its checksums. It runs on Linux.

Zig compiles the native code, so that it needs glibc 2.28 and not this machine's.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST, WORK = ROOT / "dist", ROOT / "build/dist"

# Zig's name for each target, and its wheel's platform tag.
KERNEL_WHEELS = {
    "x86_64-linux-gnu.2.28": "manylinux_2_28_x86_64",
    "aarch64-linux-gnu.2.28": "manylinux_2_28_aarch64",
    "x86_64-windows-gnu": "win_amd64",
}


def main() -> None:
    shutil.rmtree(DIST, ignore_errors=True)
    build(ROOT)
    build(ROOT / "kernels", "--sdist")
    for target, tag in KERNEL_WHEELS.items():
        kernel_wheel(target, tag)
    c_archive()
    run("npm", "pack", "--silent", "--pack-destination", DIST, ROOT / "embed/js")
    run(ROOT / "embed/java/build.sh", DIST)
    checksums = "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n"
        for path in sorted(DIST.iterdir())
    )
    (DIST / "SHA256SUMS").write_text(checksums, encoding="utf-8")
    print(checksums, end="")


def kernel_wheel(target: str, tag: str) -> None:
    settings = {
        "wheel.tags": f"py3-none-{tag}",
        "cmake.define.SEQPORT_DEPENDENCIES": ROOT / "build/embed-dependencies/prefix",
    }
    flags = (f"--config-setting={name}={value}" for name, value in settings.items())
    # In a new environment, Zig would compile its C++ library again each time.
    build(ROOT / "kernels", "--wheel", "--no-isolation", *flags, SEQPORT_TARGET=target)


def c_archive() -> None:
    """It has its own folder of dependencies, since Zig must compile SentencePiece too."""
    run(
        ROOT / "embed/build.sh",
        WORK / "embed",
        CMAKE_TOOLCHAIN_FILE=str(ROOT / "kernels/zig.cmake"),
        SEQPORT_TARGET=f"{platform.machine()}-linux-gnu.2.28",
    )
    shutil.move(run(ROOT / "embed/package.sh", WORK / "embed").strip(), DIST)


def build(project: Path, *flags: str, **variables: str) -> None:
    run(sys.executable, "-m", "build", "--outdir", DIST, *flags, project, **variables)


def run(*command: object, **variables: str) -> str:
    """Return what a command prints. This environment's tools come first on its path."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    words = list(map(str, command))
    done = subprocess.run(
        words, env=os.environ | {"PATH": path} | variables, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}{' '.join(words)} failed")
    return done.stdout


if __name__ == "__main__":
    main()
