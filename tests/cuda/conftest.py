import pytest

from tests.support.double import faults, without_self_test  # noqa: F401


@pytest.fixture(scope="session")
def bundles(once, exported_bundles):
    """The double computes nothing, so a bundle opens on it only if it has no self-test."""

    def made(name, precision="fp32"):
        bundle = exported_bundles(name, precision)
        return once(f"untested-{name}-{precision}", lambda to: without_self_test(bundle, to))

    return made


@pytest.fixture(scope="session")
def bundle(bundles):
    return bundles("en-zh")
