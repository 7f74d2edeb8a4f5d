"""Kernels built with a planted fault are caught as a bundle opens, in C and in Python."""

import shutil
import sys

import pytest

from tests.support.embedding import TOOL, output, run
from tests.support.paths import ROOT, SAMPLE

pytestmark = pytest.mark.embed

TEXT = "\n".join(SAMPLE[:20])


@pytest.fixture(scope="module")
def wrong_build(once):
    """libseqport and seqport-kernels, whose `Linear` loses its residual."""

    def build(folder):
        for name in "embed", "kernels":
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("node_*"))
        source = (linear := folder / "kernels/src/linear.cpp").read_text()
        assert "all.residual = residual.data;" in source
        linear.write_text(source.replace("all.residual = residual.data;", ""))
        (folder / "embed-dependencies").symlink_to(ROOT / "build/embed-dependencies")
        output(folder / "embed/build.sh", folder / "build", "-DCMAKE_BUILD_TYPE=None")
        output("cmake", "--build", folder / "build", "--target", "seqport_kernels")
        shutil.copy(
            folder / "build/kernels/libseqport_kernels.so", folder / "kernels/seqport_kernels"
        )
        return folder

    return once("wrong-kernels", build)


def test_c_warns_and_uses_stock_operators(wrong_build, bundles):
    bundle = bundles("en-zh", "int8")
    done = run(wrong_build / "build/seqport-translate", bundle, text=TEXT)
    assert b"the kernels are wrong here (self-test case 1 fails on cpu" in done.stderr
    assert done.stdout.decode() == output(TOOL, bundle, text=TEXT, SEQPORT_KERNELS="off")
    assert b"kernels" not in run(TOOL, bundle, text=TEXT).stderr
    assert run(wrong_build / "build/seqport-translate", bundle, "--check").returncode == 1


def test_python_warns_and_uses_stock_operators(wrong_build, bundles):
    command = sys.executable, "-m", "seqport", "translate", bundles("en-zh", "int8")
    done = run(*command, text=TEXT, PYTHONPATH=wrong_build / "kernels")
    assert b"kernels are wrong here (self-test case 1 fails on cpu" in done.stderr
    assert done.stdout.decode() == output(*command, "--no-kernels", text=TEXT)
    assert b"kernels" not in run(*command, text=TEXT).stderr
    check = *command[:3], "check", command[-1]
    assert run(*check, PYTHONPATH=wrong_build / "kernels").returncode == 1
