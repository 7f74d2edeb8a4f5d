"""Layouts of cgroups, whose CPU quota Python and C must both find."""

import pytest


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


# The content of /proc/self/cgroup, the files under /sys/fs/cgroup, and the quota in cores.
LAYOUTS = {
    "v1 container": ("4:cpu,cpuacct:/docker/abc", v1("cpu", 50000), 1),
    "v1 without the cpu link": ("4:cpu,cpuacct:/docker/abc", v1("cpu,cpuacct", 250000), 3),
    "v1 without /proc": (None, v1("cpu", 200000), 2),
    "v1 unlimited": ("4:cpu:/", v1("cpu", -1), None),
    "v1 nested": (
        "5:cpuset:/other\n4:cpuacct,cpu:/pod/app\n0::/other",
        v1("cpu", -1) | v1("cpu/pod", 400000) | v1("cpu/pod/app", 600000) | v1("cpu/other", 1000),
        4,
    ),
    "v1 with no period": ("4:cpu:/", {"cpu/cpu.cfs_quota_us": 50000}, None),
    "v2 container": ("0::/", {"cpu.max": "50000 100000"}, 1),
    "v2 unlimited": ("0::/", {"cpu.max": "max 100000"}, None),
    "v2 nested": ("0::/a/b:c", {"a/cpu.max": "max 100000", "a/b:c/cpu.max": "150000 100000"}, 2),
    "v2 damaged": ("nonsense", {"cpu.max": "50000 0"}, None),
    "none": (None, {}, None),
}
each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def write(layout, folder):
    """Return the root, the membership file and the quota."""
    membership, files, quota = LAYOUTS[layout]
    if membership:
        (folder / "membership").write_text(f"{membership}\n")
    for name, content in files.items():
        path = folder / "root" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    return folder / "root", folder / "membership", quota
