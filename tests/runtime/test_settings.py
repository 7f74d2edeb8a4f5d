from seqport.runtime.settings import available_cores, cpu_quota
from tests.support import cgroups


@cgroups.each_layout
def test_a_cgroup_quota_limits_the_cores(tmp_path, layout):
    root, membership, quota = cgroups.write(layout, tmp_path)
    unlimited = available_cores(tmp_path / "absent", tmp_path / "absent")
    assert cpu_quota(root, membership) == quota
    assert available_cores(root, membership) == min(unlimited, quota or unlimited)
