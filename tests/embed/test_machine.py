"""What libseqport makes of the machine that it runs on."""

import pytest

from seqport.runtime import available_cores
from tests.support import cgroups
from tests.support.embedding import output
from tests.support.paths import ROOT

pytestmark = pytest.mark.embed


@cgroups.each_layout
def test_a_cgroup_quota_limits_the_cores(tmp_path, layout):
    root, membership, quota = cgroups.write(layout, tmp_path)
    found = output(ROOT / "build/embed-sanitized/cores", root, membership)
    assert found == f"{quota or 0} {available_cores(root, membership)}"
