"""The aarch64 wheel inside ONNX Runtime, under qemu. Expected values are computed on this host."""

import pickle
import subprocess
from pathlib import Path

import onnx
import pytest

from tests.kernels.test_operators import *  # noqa: F403 (every case there runs here too)
from tests.support import arm
from tests.support.embedding import output, run
from tests.support.paths import SAMPLE

pytestmark = pytest.mark.full

PROCESSORS = {"neon": "cortex-a72", "neon-dotprod": "neoverse-n1"}


@pytest.fixture(scope="module", params=PROCESSORS)
def instruction_set(request):
    return request.param


@pytest.fixture(scope="module")
def python(instruction_set, dist, once):
    installed = once("arm", lambda folder: arm.install(dist, folder))
    return arm.python(PROCESSORS[instruction_set], installed)


@pytest.fixture(scope="module")
def runner(python, instruction_set, tmp_path_factory):
    """One process serves all cases, since Python takes seconds to start under qemu."""
    command = [*python, Path(__file__).with_name("kernel_runner.py")]
    profiles, pipe = tmp_path_factory.mktemp("profiles"), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=profiles) as process:
        assert pickle.load(process.stdout) == instruction_set
        yield process
    assert process.returncode == 0


@pytest.fixture
def run_kernel(runner):
    def run_on_arm(model, feed):
        pickle.dump((model, feed), runner.stdin)
        runner.stdin.flush()
        answer = pickle.load(runner.stdout)
        if isinstance(answer, str):
            raise RuntimeError(answer)
        outputs, executed = answer
        [node] = onnx.load_from_string(model).graph.node
        assert executed == [node.op_type], "the function's body ran, and not the kernel"
        return outputs

    return run_on_arm


def test_a_bundle_passes_its_check(python, instruction_set, bundles):
    report = output(*python, "-m", "seqport", "check", bundles("en-zh", "int8"))
    assert f"kernels    {instruction_set}" in report.splitlines()
    assert "cases pass on cpu" in report


@pytest.mark.parametrize("beams", [1, 4])
def test_a_bundle_translates_as_it_does_here(python, bundles, cli, beams):
    lines = SAMPLE[:8]
    text = "".join(f"{line}\n" for line in lines).encode()
    command = "translate", bundles("en-zh", "int8"), "--beams", beams, "--threads", 2, "--quiet"
    expected = cli(*command, stdin=text).out
    assert len(expected.splitlines()) == len(lines)
    done = run(*python, "-m", "seqport", *command, text=text)
    # Kernels that fail as the bundle opens are dropped, with a warning.
    assert (done.returncode, done.stderr.decode(), done.stdout.decode()) == (0, "", expected)
