import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.full


def test_two_replicas_agree_and_one_may_die(bundle):
    isolated = ["unshare", "--net", *["--map-root-user"] * bool(os.geteuid())]
    isolated += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run(["env", *isolated, "true"], capture_output=True).returncode:
        pytest.skip(
            "Ray is started only in a network namespace with loopback alone, and none can be made"
        )
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "PYTHONPATH": f"{ROOT}/src:{ROOT}"}
    environment["RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S"] = "60"  # other tests share the cores
    command = [*isolated, sys.executable, "-m", "tests.full.ray_replicas", bundle]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert "served before and after" in done.stdout, done.stderr[-3000:]
