from tests.support.double import faults  # noqa: F401
