import pytest

from tests.support.paths import ROOT


@pytest.fixture(scope="session")
def dist():
    assert (ROOT / "dist/SHA256SUMS").exists(), "run make dist first"
    return ROOT / "dist"
