"""The inner loops on each instruction set that can run here: natively, or under an emulator."""

import shutil

import pytest

from tests.support.embedding import output, run
from tests.support.paths import ROOT

pytestmark = pytest.mark.kernels


def built(folder, *flags):
    dependencies = f"-DSEQPORT_DEPENDENCIES={ROOT / 'build/embed-dependencies'}"
    output("cmake", "-S", ROOT / "kernels", "-B", folder, dependencies, *flags)
    output("cmake", "--build", folder, "--target", "simd_test")
    return folder / "simd_test"


@pytest.mark.parametrize("name", ["avx2", "avx512", "avx512-vnni"])
def test_under_the_sanitizers(once, name):
    flags = (
        "-DCMAKE_BUILD_TYPE=None",
        "-DCMAKE_CXX_FLAGS=-O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
    )
    done = run(once("simd-sanitized", lambda folder: built(folder, *flags)), SEQPORT_KERNELS=name)
    if done.returncode == 77:
        pytest.skip(f"this processor lacks {name}")
    assert (done.returncode, done.stdout.decode().strip()) == (0, name), done.stderr.decode()


@pytest.mark.skipif(
    not (shutil.which("qemu-aarch64") and shutil.which("aarch64-linux-gnu-g++")),
    reason="needs qemu-user and g++-aarch64-linux-gnu",
)
def test_on_arm(tmp_path):
    target = "SYSTEM_NAME=Linux", "CXX_COMPILER=aarch64-linux-gnu-g++", "EXE_LINKER_FLAGS=-static"
    program = built(tmp_path, *(f"-DCMAKE_{each}" for each in target))
    assert output("qemu-aarch64", program).startswith("neon")
