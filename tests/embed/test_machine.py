"""What libseqport makes of the machine that it runs on."""

import pytest

from seqport.runtime import available_cores
from tests.support import cgroups
from tests.support.embedding import TOOL, output, run
from tests.support.paths import ROOT

pytestmark = pytest.mark.embed


@cgroups.each_layout
def test_a_cgroup_quota_limits_the_cores(tmp_path, layout):
    root, membership, quota = cgroups.write(layout, tmp_path)
    found = output(ROOT / "build/embed-sanitized/cores", root, membership)
    assert found == f"{quota or 0} {available_cores(root, membership)}"


def test_int8_says_no_word_of_cuda_unless_it_was_asked_for(bundles):
    bundle = bundles("en-zh", "int8")
    for flags in [], ["--check"]:
        done = run(TOOL, bundle, *flags, text="Go.\n")
        assert (done.returncode, done.stderr) == (0, b"device: cpu (int8 runs on the CPU only)\n")
    done = run(TOOL, bundle, "--device", "cuda")
    assert (done.returncode, b"--precision fp16" in done.stderr) == (2, True)
