"""What `make dist` wrote, as a user without a compiler gets it."""

import platform
import re
import sys
import venv

import pytest

import seqport
from tests.support.embedding import output
from tests.support.paths import ROOT, SAMPLE

pytestmark = pytest.mark.full

VERSION, MACHINE = seqport.__version__, platform.machine()
ARCHIVE = f"seqport-{VERSION}-linux-{MACHINE}.tar.gz"
LINES = "".join(f"{line}\n" for line in SAMPLE[:20])


def kernel_wheel(tag):
    return f"seqport_kernels-{VERSION}-py3-none-{tag}.whl"


@pytest.fixture(scope="module")
def expected(bundles):
    """From this machine's own build of the kernels."""
    return output(
        sys.executable, "-m", "seqport", "translate", bundles("en-zh", "int8"), text=LINES
    )


def test_every_file_is_there_with_its_checksum(dist):
    verified = re.findall(r"(.*): OK", output("sha256sum", "--check", "SHA256SUMS", cwd=dist))
    assert {*verified, "SHA256SUMS"} == {path.name for path in dist.iterdir()}
    assert set(verified) == {
        *(f"seqport-{VERSION}{end}" for end in ("-py3-none-any.whl", ".tar.gz", ".tgz", ".jar")),
        *map(kernel_wheel, ["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"]),
        f"seqport_kernels-{VERSION}.tar.gz",
        ARCHIVE,
    }


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_kernel_wheel_needs_only_glibc_2_28(dist, machine):
    wheel = dist / kernel_wheel(f"manylinux_2_28_{machine}")
    said = output(sys.executable, "-m", "auditwheel", "show", wheel)
    [minor] = re.findall(rf'platform\s+tag:\s+"manylinux_2_(\d+)_{machine}"', said)
    assert int(minor) <= 28


def test_the_c_archive_needs_only_glibc_2_28_and_translates(dist, bundles, expected, tmp_path):
    output("tar", "-xf", dist / ARCHIVE, "--strip-components", 1, cwd=tmp_path)
    tool = tmp_path / "bin/seqport-translate"
    [library], [runtime] = tmp_path.rglob("libseqport.so"), tmp_path.rglob("libonnxruntime.so.1")
    for binary in tool, library, runtime:
        symbols = output("objdump", "-T", binary)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))) <= 28, binary
        # RHEL 8, which has that glibc, has version 25 of libstdc++.
        assert all(int(n) <= 25 for n in re.findall(r"GLIBCXX_3\.4\.(\d+)", symbols)), binary
    assert output("env", "-i", tool, bundles("en-zh", "int8"), text=LINES) == expected


def test_the_wheels_translate_on_the_kernels_with_no_compiler(dist, bundles, expected, tmp_path):
    venv.create(tmp_path, with_pip=True)
    bare = {"PATH": tmp_path / "bin", "PYTHONPATH": "", "cwd": tmp_path}
    wheels = (
        f"{dist}/seqport-{VERSION}-py3-none-any.whl[cpu]",
        dist / kernel_wheel(f"manylinux_2_28_{MACHINE}"),
    )
    output("pip", "install", "-c", ROOT / "constraints.txt", *wheels, **bare)
    bundle = bundles("en-zh", "int8")
    output("python", ROOT / "kernels/tests/check_wheel.py", bundle, **bare)
    assert output("seqport", "translate", bundle, text=LINES, **bare) == expected
