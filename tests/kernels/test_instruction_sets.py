"""The inner loops on every instruction set, and which one each processor is given.

`simd_test` checks the loops, and then prints the name of the instruction set that ran them.
"""

import platform
import re
import shutil
from pathlib import Path

import pytest

from tests.kernels.bochs import machine
from tests.support.embedding import output, run
from tests.support.paths import ROOT

pytestmark = pytest.mark.kernels
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 compiler")

PASSED, NO_INSTRUCTION_SET = 0, 77  # simd_test's exit statuses
BUILDS = {
    "sanitized": {
        "BUILD_TYPE": "None",
        "CXX_FLAGS": "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all",
    },
    "x86": {"EXE_LINKER_FLAGS": "-static -no-pie"},
    "arm": {
        "SYSTEM_NAME": "Linux",
        "CXX_COMPILER": "aarch64-linux-gnu-g++",
        "EXE_LINKER_FLAGS": "-static",
    },
}


@pytest.fixture
def built(once):
    """`built(build, target)` compiles a test program once a session."""

    def program(build, target="simd_test"):
        def make(folder):
            flags = [f"-DCMAKE_{name}={value}" for name, value in BUILDS[build].items()]
            dependencies = f"-DSEQPORT_DEPENDENCIES={ROOT / 'build/embed-dependencies/prefix'}"
            output("cmake", "-S", ROOT / "kernels", "-B", folder, dependencies, *flags)
            targets = ["simd_test", "dispatch_test"] if build == "x86" else ["simd_test"]
            output("cmake", "--build", folder, "--target", *targets)
            return folder

        return once(f"simd-{build}", make) / target

    return program


def require(command, packages):
    """A missing emulator fails the test, since a skip would leave an instruction set untested."""
    if not shutil.which(command):
        pytest.fail(f"{command} is missing: on Debian, install {packages}", pytrace=False)


def outcome(*command, asked):
    done = run(*command, SEQPORT_KERNELS=asked)
    return done.returncode, (done.stdout + done.stderr).decode()


def expected_outcome(chosen):
    return (PASSED, f"{chosen}\n") if chosen else (NO_INSTRUCTION_SET, "")


@pytest.mark.parametrize(
    ("name", "flag"), [("avx2", "avx2"), ("avx512", "avx512bw"), ("avx512-vnni", "avx512_vnni")]
)
@needs_x86
def test_natively_under_the_sanitizers(built, name, flag):
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {name}")
    assert outcome(built("sanitized"), asked=name) == expected_outcome(name)


@pytest.mark.parametrize(
    ("model", "asked", "chosen"),
    [
        ("corei7_haswell_4770", "", "avx2"),
        ("corei7_skylake_x", "", "avx512"),
        ("corei7_skylake_x", "avx512-vnni", None),
        ("corei7_icelake_u", "", "avx512-vnni"),
    ],
)
@needs_x86
def test_x86_under_bochs(built, model, asked, chosen):
    require("bochs", "bochs, bochs-term, bochsbios and vgabios")
    assert machine.run(built("x86"), model, f"SEQPORT_KERNELS={asked}") == expected_outcome(chosen)


@pytest.mark.parametrize(
    ("model", "asked", "chosen"),
    [
        ("cortex-a53", "", "neon"),
        ("cortex-a72", "", "neon"),
        ("cortex-a72", "neon-dotprod", None),
        ("a64fx", "", "neon"),  # Armv8.2 and SVE, without the dot product
        ("neoverse-n1", "", "neon-dotprod"),
        ("neoverse-n1", "neon", "neon"),
        ("max", "neon-dotprod", "neon-dotprod"),
    ],
)
def test_arm_under_qemu(built, model, asked, chosen):
    require("qemu-aarch64", "qemu-user")
    require("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")
    got = outcome("qemu-aarch64", "-cpu", model, built("arm"), asked=asked)
    assert got == expected_outcome(chosen)


@pytest.mark.parametrize(
    ("model", "asked", "chosen"),
    [
        ("sandybridge", "", "none"),
        ("znver3", "", "avx2"),
        ("skylake-avx512", "", "avx512"),
        ("cannonlake", "", "avx512"),  # some of Ice Lake's features, without VNNI
        ("cascadelake", "", "avx512-vnni"),
        ("cascadelake", "avx512-vnni", "avx512-vnni"),
        ("cascadelake", "avx512", "avx512"),
        ("cascadelake", "avx2", "avx2"),
        ("cascadelake", "off", "none"),
    ],
)
@needs_x86
def test_the_choice_from_x86_features(built, model, asked, chosen):
    """Bochs has no Cascade Lake, so dispatch is given the features that the compiler lists."""
    macros = output("c++", f"-march={model}", "-dM", "-E", "-x", "c++", "-")
    features = re.findall(r"#define __(\w+)__ 1$", macros.lower(), re.MULTILINE)
    program = built("x86", "dispatch_test")
    assert output(program, *features, SEQPORT_KERNELS=asked) == f"{chosen}\n"
